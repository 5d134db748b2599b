"""The GPU architectures to build for, and the toolkit and NCCL that suit them and torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from installkit.builder.toolset import Toolset, link
from installkit.core.actions import Shell
from installkit.core.errors import refusal
from installkit.core.process.reporter import Reporter
from installkit.diagnose.findings import error, warning
from installkit.environment.snapshot import Snapshot
from installkit.host.cuda import Toolkit, inspect_toolkit
from installkit.host.gpu import Gpus
from installkit.host.nccl import TORCH_OWN, Nccl, find_nccls, inspect_nccl
from installkit.host.torch import Torch
from installkit.planning.inputs import Services, named_place, note_choice, package_of, version_of
from installkit.planning.lazy import Undecided
from installkit.planning.resolution import RecipeBuild
from installkit.recipe.scope import Scope
from installkit.recipe.steps import CudaStep, NcclStep
from installkit.toolchain.archs import choose_archs, missing_ptx, runs_on, with_ptx
from installkit.toolchain.choice import Choice, Objection
from installkit.toolchain.compiler import CompilerNeeds, choose_compiler
from installkit.toolchain.cuda import (
    CudaUser,
    GpuFramework,
    ToolkitNeeds,
    choose_toolkit,
    no_toolkit,
)
from installkit.toolchain.nccl import choose_nccl, no_nccl


def pick_archs(
    asked: str, built: Sequence[str], gpus: Gpus, reporter: Reporter, *, force: bool
) -> list[str]:
    """Return what a build is for, whichever toolkit makes it. `built` is the earlier builds'."""
    chosen = choose_archs(asked, built, gpus.archs)
    if not chosen:
        summary = "There is no GPU here to take the architecture from: set cuda_archs"
        remedy = (
            "Name the GPUs that will run this, as in --set cuda_archs=9.0 (H100) or "
            "cuda_archs=8.0,8.6 (A100, A40). This command on a GPU node prints the number."
        )
        query = Shell("nvidia-smi --query-gpu=compute_cap --format=csv,noheader")
        raise refusal(error("no-gpu-visible-at-build", summary, remedy=remedy, actions=[query]))
    if (missing := missing_ptx(chosen, built)) and not force:
        summary = f"The earlier build is not known to have the PTX of {', '.join(missing)}"
        reporter.note(warning("ptx-not-built", summary))
    archs = with_ptx(chosen)
    if left_out := ", ".join(gpu for gpu in gpus.archs if not runs_on(archs, gpu)):
        summary = f"cuda_archs={';'.join(chosen)} leaves out this host's GPU ({left_out})"
        remedy = "Add it, unless this build is for other hosts."
        reporter.note(warning("no-kernel-image", summary, remedy=remedy))
    return archs


def mixable_minors(
    builds: Sequence[RecipeBuild], scope: Scope, snapshot: Snapshot, services: Services
) -> list[tuple[str, str]]:
    """Return each package that is particular about the toolkit's minor, with its limits."""
    found = []
    for build in (build for build in builds if "cuda" in build.step.against):
        step, scope = build.step, scope.with_variables(build.recipe.vars)
        name, version = package_of(step, scope)[0], version_of(step, scope, snapshot, services)
        own = scope.with_values({"package.version": version})
        for minors in step.cuda_minors:
            if own.holds([*step.when, *minors.when]):
                found.append((f"{name} {version}", own.expand(minors.versions)))
    return found


def pick_toolkit(
    step: CudaStep, scope: Scope, needs: ToolkitNeeds, snapshot: Snapshot, services: Services
) -> Toolkit:
    from installkit.builder.trial import missing_cuda_headers
    from installkit.planning.provisions import cuda_provision, provided_folder, toolkit_in

    host, reporter = snapshot.host, services.reporter(step.name)
    home = named_place(scope.expand(step.home))

    torch = needs.framework if isinstance(needs.framework, Torch) else None

    def has_compiler(toolkit: Toolkit) -> bool:
        return bool(choose_compiler(host.compilers, CompilerNeeds("", torch, toolkit)).best)

    def is_partial(toolkit: Toolkit) -> Objection | None:
        tools = Toolset(snapshot.target, host.search, torch=torch, toolkit=toolkit)
        return missing_cuda_headers(tools)

    found = [inspect_toolkit(home.resolve(), "cuda_home", host.search)] if home else host.toolkits
    choice = choose_toolkit(found, needs, has_compiler).confirmed(is_partial)
    toolkit = choice.best
    if not toolkit:
        lack = no_toolkit(choice, needs, host.system)
        # A fetched toolkit would have dropped an old architecture just the same.
        if home or scope.switch(step.provide) == "no" or lack.id == "cuda-arch-unsupported":
            raise refusal(lack)
        provision = cuda_provision(needs.framework, snapshot)
        folder = provided_folder(provision, lack, snapshot, services, reporter)
        toolkit = inspect_toolkit(toolkit_in(folder), "provided", host.search)
        if objection := needs.object_to(toolkit):
            rejected = [(toolkit, objection), *choice.rejected]
            raise refusal(no_toolkit(Choice([], rejected), needs, host.system))
    services.hold(toolkit.home)  # one that was provided may since have been named, or put on PATH
    note_choice(reporter, toolkit, choice.passed_over)
    return toolkit


def pick_nccl(
    step: NcclStep,
    scope: Scope,
    framework: CudaUser | None,
    toolkit: Toolkit | None,
    snapshot: Snapshot,
    reporter: Reporter,
) -> Nccl:
    home = named_place(scope.expand(step.home))
    if not framework or not framework.cuda or not (framework.folder or home):
        raise Undecided(
            f"a CUDA build of {getattr(framework, 'name', 'torch')} brings its own NCCL"
        )
    if home:
        found = [inspect_nccl(home, "nccl_home")]
    else:
        found = find_nccls(snapshot.host.search, toolkit.home if toolkit else None)
    if isinstance(framework, GpuFramework):
        own = f"{framework.name}'s own"
        found = [replace(one, origin=own) if one.origin == TORCH_OWN else one for one in found]
    choice = choose_nccl(found, scope.expand(step.version), framework.cuda)
    if not choice.best:
        raise refusal(no_nccl(choice, framework.cuda))
    note_choice(reporter, choice.best, choice.passed_over)
    return choice.best


def nccl_view(nccl: Nccl, folder: Path) -> Path:
    """Link one include/ and one lib/ with a libnccl.so, as a wheel has only libnccl.so.2."""
    assert nccl.header and nccl.library
    link(folder, "include", nccl.header.parent)
    for name in ("libnccl.so", "libnccl.so.2"):
        link(folder / "lib", name, nccl.library)
    return folder
