"""Settle which ops a build compiles, and refuse beforehand those that it would skip or fail on."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.build.ops import PROBE, WantedOps, read_catalogue
from installkit.diagnose.failures import diagnose_failure
from installkit.model.errors import refusal
from installkit.model.findings import Finding
from installkit.model.wording import suggestion
from installkit.steps.torch import TorchStep, device_of, torch_of

if TYPE_CHECKING:
    from installkit.steps.build import BuildStep
    from installkit.steps.build_workspace import Workspace

_FOR_GPUS = "Build on a GPU host, or name the GPUs that will run it, as in --set cuda_archs=9.0."


class OpsSelection:
    def __init__(self, step: BuildStep, wanted: WantedOps) -> None:
        self._step, self._context = step, step.context
        self.wanted = wanted
        self._selected: dict[str, str] | None = None

    def check_names(self, root: Path) -> None:
        catalogue, identity = read_catalogue(root), self._step.identity()
        torch, on_cpu = torch_of(self._context), device_of(self._context) == "cpu"
        torch_step = self._context.active(TorchStep)
        cpu_by_default = (
            torch and torch.cuda and torch_step and torch_step.switch("cuda", "auto") == "auto"
        )
        findings = []
        for name in self.wanted.required:
            if name not in catalogue.names:
                summary = f"{identity.package} {identity.version} has no op '{name}'"
                findings.append(
                    Finding(
                        "op-unknown",
                        "error",
                        summary,
                        [", ".join(catalogue.names)],
                        suggestion(name, catalogue.names),
                    )
                )
            elif (
                on_cpu
                and name in catalogue.kernels
                and torch
                and not torch.cuda
                and name not in catalogue.on_cpu
            ):
                summary = f"{name} is a CUDA op, and {torch} has no CUDA support"
                findings.append(
                    Finding(
                        "torch-cpu-only",
                        "error",
                        summary,
                        (),
                        "Install a CUDA build of torch, or leave the op out.",
                    )
                )
            elif (
                on_cpu
                and name in catalogue.kernels
                and (cpu_by_default or name not in catalogue.on_cpu)
            ):
                # Its CPU namesake would build, and GPU nodes would then disregard it.
                summary = f"{name} is a CUDA op, and this build is for the CPU"
                findings.append(Finding("no-gpu-visible-at-build", "error", summary, (), _FOR_GPUS))
        if findings:
            raise refusal(*findings)

    def select(self, workspace: Workspace) -> dict[str, str]:
        """Each op to build, with the variable that asks for it."""
        if self._selected is None:
            self.check_names(workspace.root)
            self._selected = self._select(workspace)
        return self._selected

    def _select(self, workspace: Workspace) -> dict[str, str]:
        known = read_catalogue(workspace.root).names
        named = [name for name in (*self.wanted.required, *self.wanted.optional) if name in known]
        names = known if self.wanted.everything else sorted(set(named))
        self._step.say("checking the ops")
        argv = [str(workspace.python), str(PROBE), *names]
        outcome = self._step.log.run(
            argv, env=workspace.env(1), cwd=workspace.root, timeout=600, live=False
        )
        _, marker, answer = outcome.output.rpartition("installkit-ops:")
        if not outcome.ok or not marker:
            raise refusal(*diagnose_failure("The op builders cannot be loaded", outcome))
        offered = json.loads(answer.partition("\n")[0])
        elsewhere = f"DeepSpeed does not offer it on its {device_of(self._context)} accelerator"
        obstacles = {
            name: why
            for name in names
            if (why := offered[name][1] if name in offered else elsewhere)
        }
        if refused := [
            self._refusal(name, obstacles[name])
            for name in self.wanted.required
            if name in obstacles
        ]:
            raise refusal(*refused)
        if left_out := [
            f"{name}: {why}"
            for name, why in obstacles.items()
            if self.wanted.everything or why != elsewhere
        ]:
            self._context.note(
                Finding("ops-left-out", "info", "These ops cannot be built here", left_out)
            )
        return {name: offered[name][0] for name in names if name not in obstacles}

    def _refusal(self, name: str, why: str) -> Finding:
        summary = f"The op {name} cannot be built here"
        if "libaio" in why or "-laio" in why:
            remedy = "Install libaio's headers. Without root, get conda-forge's libaio and add it to CPATH and LIBRARY_PATH."
            return Finding(
                "libaio-missing",
                "error",
                summary,
                [why],
                remedy,
                self._context.host.system.install_commands("libaio"),
            )
        if "CUDAMismatch" in why or "does not match the version torch" in why:
            remedy = "Name a toolkit of torch's exact CUDA version with --set cuda_home=DIR, or use a newer DeepSpeed."
            return Finding("cuda-torch-mismatch", "error", summary, [why], remedy)
        return Finding(
            "op-needs-optional-dependency",
            "error",
            summary,
            [why],
            "Install what it needs, or leave it out of `ops`.",
        )
