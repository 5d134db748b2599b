"""The environment under examination."""

from __future__ import annotations

import json
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from installkit.diagnose.causes import causes
from installkit.engine.doctor.modules import top_level_modules
from installkit.host.compilers import Compiler, inspect_compiler, locate_compiler
from installkit.host.cuda import Toolkit, inspect_toolkit
from installkit.host.mpi import Mpi, find_mpis, parse_launcher
from installkit.host.search import glob, text_of
from installkit.model.findings import Finding, Severity
from installkit.process.parallel import run_parallel
from installkit.process.run import Outcome, run
from installkit.steps.context import Context
from installkit.steps.verify.launching import script
from installkit.target import activation

PACKAGES = ("torch", "horovod", "deepspeed", "mpi4py")


@dataclass(frozen=True)
class Probe:
    """What a package said about itself when it was imported, and how the import ended."""

    outcome: Outcome
    facts: dict[str, Any] = field(default_factory=dict)


class Patient:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.host, self.target, self.torch = context.host, context.target, context.torch
        self.search = context.host.search
        self.env = {
            **self.search.env,
            **activation.run_time_variables(self.target, self.search.env),
        }

    def version(self, package: str) -> str:
        if package == "torch":
            return self.torch.version if self.torch else ""
        return next((found.version for found in self.context.installed.get(package, ())), "")

    def will_build(self, package: str) -> bool:
        """Whether the recipe under examination builds it."""
        builds = [
            step.options["package"] for step in self.context.recipe.steps if step.kind == "build"
        ]
        return any(stated.partition("==")[0].strip() == package for stated in builds)

    def on_path(self, name: str) -> Path | None:
        """As it is with the environment activated."""
        own = self.target.scripts / name
        return own if os.access(own, os.X_OK) else next(iter(self.search.on_path(name)), None)

    def finding(
        self, cause: str, severity: Severity, evidence: Sequence[str], **values: object
    ) -> Finding:
        return causes()[cause].finding(severity, evidence, python=self.target.python, **values)

    @cached_property
    def build_record(self) -> str:
        """DeepSpeed's own record of its build."""
        paths = [
            path
            for site in self.target.site_dirs
            for path in glob(site, "deepspeed/git_version_info_installed.py")
        ]
        return text_of(paths[0]) if paths else ""

    @cached_property
    def build_severity(self) -> Severity:
        """A fault of the default toolchain hurts a DeepSpeed that builds its ops at run time; apply steps round it."""
        builds_at_run_time = self.version("deepspeed") and "deepspeed" not in self.context.receipts
        return "warning" if builds_at_run_time else "info"

    @cached_property
    def toolchain_severity(self) -> Severity:
        """What has been applied needs no toolchain, so a compute node without one is healthy."""
        return self.build_severity if self.context.receipts else "warning"

    @cached_property
    def compiler(self) -> Compiler:
        """The one that torch's builder would run."""
        named = self.env.get("CXX", "").strip()
        return inspect_compiler(
            locate_compiler(named or "c++", self.search), "$CXX" if named else "PATH", self.search
        )

    @cached_property
    def toolkit(self) -> Toolkit | None:
        """The one that torch's builder would take."""
        places = [
            (Path(self.env[name]), f"${name}")
            for name in ("CUDA_HOME", "CUDA_PATH")
            if self.env.get(name)
        ]
        places += [(nvcc.parent.parent, "PATH") for nvcc in self.search.on_path("nvcc")]
        places += [(home, "the default") for home in self.search.matching("usr/local/cuda")]
        return inspect_toolkit(*places[0], self.search) if places else None

    @cached_property
    def mpis(self) -> list[Mpi]:
        return find_mpis(self.search)

    @cached_property
    def launcher(self) -> Mpi | None:
        """What `mpirun` starts, through a relay too."""
        program = self.on_path("mpirun") or self.on_path("mpiexec")
        if not program:
            return None
        kind, version = parse_launcher(run([program, "--version"], env=self.env).output)
        return Mpi(program, "PATH", kind, version)

    @property
    def packages(self) -> list[str]:
        """Those that have a probe of their own, and all that installkit installed."""
        return list(dict.fromkeys([*PACKAGES, *self.context.receipts]))

    def _modules(self, package: str) -> list[str]:
        receipt = self.context.receipts.get(package)
        if not receipt:
            return []
        if receipt.modules or package in PACKAGES:
            return receipt.modules
        files = receipt.files or self.context.installed[package][0].checksums()
        # A bare extension only finds torch's libraries once torch is loaded.
        first = ["torch"] if "torch" in receipt.inputs else []
        return [*first, *top_level_modules(files)]

    @cached_property
    def probes(self) -> dict[str, Probe]:
        present = [package for package in self.packages if self.version(package)]
        folder = self.context.scratch
        return dict(
            zip(
                present,
                run_parallel([partial(self._probe, package, folder) for package in present]),
            )
        )

    def _probe(self, package: str, folder: Path) -> Probe:
        env = {
            **self.env,
            "PYTHONDONTWRITEBYTECODE": "1",
            "TRITON_CACHE_DIR": str(folder),
            "TMPDIR": str(folder),
        }
        if "accelerator_name='cuda'" in self.build_record and not self.host.gpus.present:
            env["DS_ACCELERATOR"] = "cuda"  # a login node looks at what was built for the GPU nodes
        device = "cuda" if self.host.gpus.devices else "cpu"
        arguments = [str(script("self_report")), package, device, *self._modules(package)]
        outcome = run([self.target.python, *arguments], env=env, cwd=folder, timeout=120)
        if outcome.status == 128 + signal.SIGILL:
            outcome = Outcome(
                outcome.status, f"{outcome.output}\nIllegal instruction (core dumped)"
            )
        said = [
            line.partition(":")[2]
            for line in outcome.output.splitlines()
            if line.startswith("installkit-facts:")
        ]
        return Probe(
            outcome, {name: value for line in said for name, value in json.loads(line).items()}
        )

    def reported(self, package: str, name: str) -> Any:
        return self.probes[package].facts.get(name) if package in self.probes else None
