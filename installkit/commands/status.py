"""What installkit installed, how it was built, and whether it is intact and proven here."""

from __future__ import annotations

import contextlib

from installkit.commands.installed_build import plan_of
from installkit.commands.proofs import proofs_of, subject_of
from installkit.commands.session import Session, must_exist
from installkit.core.actions import Apply
from installkit.core.findings import Finding
from installkit.core.report import ProofResult
from installkit.core.wording import abbreviate
from installkit.diagnose.findings import warning
from installkit.environment import previous, recovery
from installkit.environment.health import DAMAGED, fault_in_install
from installkit.environment.receipts import Receipt
from installkit.environment.snapshot import Snapshot
from installkit.planning.lazy import Undecided
from installkit.proofs.prover import recorded
from installkit.requirements.uv_sync import sync_findings

# The receipt's facts that are shown, and their titles.
_SHOWN = {
    "ops": "ops",
    "frameworks": "frameworks",
    "cuda.version": "CUDA",
    "cuda.archs": "architectures",
    "nccl.version": "NCCL",
    "mpi": "MPI",
    "compiler.version": "gcc",
}


def show_status(session: Session) -> None:
    snapshot = session.snapshot(must_exist(session.target))
    session.report_on(sorted(snapshot.receipts))
    output = session.output
    if recovery.interrupted(snapshot.target):
        summary = "An apply is under way or was killed; the next one first undoes what it began"
        output.note(warning("apply-interrupted", summary))
    for package, receipt in sorted(snapshot.receipts.items()):
        output.report.facts[package] = _how_built(receipt, snapshot)
        if fault := fault_of(receipt, snapshot):
            output.note(fault)
            output.finish(package, "would-change", fault.summary)
            continue
        proofs = output.results[package].proofs = _proofs(receipt, snapshot, session)
        state = "has no proof"
        if proofs:
            passed = [proof.status for proof in proofs].count("ok")
            state = (
                "proven here"
                if passed == len(proofs)
                else f"{passed} of {len(proofs)} proofs passed here"
            )
        output.finish(package, "ok", f"{package} {receipt.version}, intact, {state}")
    output.note(*sync_findings(snapshot))
    wheels = [
        f"{name} {found.version}"
        for name, (found, *_) in sorted(snapshot.installed.items())
        if found.installer == "installkit" and name not in snapshot.receipts
    ]
    if wheels:
        output.report.facts["(wheels)"] = wheels


def fault_of(receipt: Receipt, snapshot: Snapshot) -> Finding | None:
    package, actions = receipt.package, [Apply(receipt.package)]
    if fault := fault_in_install(receipt, snapshot.target, snapshot.installed):
        if fault.id != DAMAGED:
            return warning(fault.id, fault.details[0], actions=actions)
        summary = f"{package} is damaged: {abbreviate(fault.details, 3, '; ')}"
        return warning(fault.id, summary, actions=actions, remedy="This repairs it.")
    if stale := stale_torch(receipt, snapshot):
        return warning("install-drifted", stale, actions=actions)
    return None


def stale_torch(receipt: Receipt, snapshot: Snapshot) -> str | None:
    """Say so if the build was made against another torch than the target has."""
    built_for, torch = receipt.inputs.get("torch"), snapshot.torch
    if not built_for or (torch and torch.signature == receipt.inputs.get("torch build")):
        return None
    now = "another build of it" if torch and torch.version == built_for else torch or "no torch"
    return f"{receipt.package} was built for torch {built_for}, and the target has {now}"


def _proofs(receipt: Receipt, snapshot: Snapshot, session: Session) -> list[ProofResult]:
    with contextlib.suppress(Undecided):
        if found := plan_of(receipt, snapshot, session):
            plan, planned = found
            return recorded(proofs_of(planned), subject_of(planned, plan, snapshot))
    reason = f"{receipt.recipe or 'its recipe'} cannot be read, or `plan` refuses it here"
    return [ProofResult("recipe", "deferred", reason)]


def _how_built(receipt: Receipt, snapshot: Snapshot) -> list[str]:
    settings = "".join(f" {name}={value}" for name, value in receipt.settings.items())
    lines = [f"recipe {receipt.recipe}{settings}"] if receipt.recipe else []
    if receipt.source:
        lines.append(f"from {receipt.source}" + (f" at {receipt.pin}" if receipt.pin else ""))
    used = [f"torch {receipt.inputs['torch']}"] if "torch" in receipt.inputs else []
    used += [
        f"{title} {receipt.facts[name]}" for name, title in _SHOWN.items() if name in receipt.facts
    ]
    if used:
        lines.append(f"with {'; '.join(used)}")
    if earlier := previous.load(snapshot.target, receipt.package, receipt.previous):
        lines.append(f"rollback returns to {earlier.version}")
    return lines
