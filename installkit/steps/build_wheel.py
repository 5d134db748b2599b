"""Get a build step its wheel: check what the build needs, then take the wheel from the cache or compile it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.build import environment, wheel_cache
from installkit.build.backend import built_wheel, wheel_command
from installkit.build.portable import Relinker
from installkit.build.sources import (
    declared_requirements,
    fetch_source,
    find_source,
    source_digest,
    unpack_source,
)
from installkit.build.toolset import Toolset, ambient_settings
from installkit.build.wheel_cache import BuiltWheel
from installkit.diagnose.failures import diagnose_failure
from installkit.model import digest
from installkit.model.errors import PrerequisiteError, StepError, failure, refusal
from installkit.model.findings import Finding
from installkit.model.secrets import differing
from installkit.process.run import Outcome
from installkit.recipe.spelling import misspelling, upstream_prefixes
from installkit.steps.base import Undecided
from installkit.steps.build_ops import OpsSelection
from installkit.steps.build_workspace import BuildTools, Workspace
from installkit.steps.compiler import CompilerStep
from installkit.steps.cuda import CudaStep
from installkit.steps.mpi import MpiStep
from installkit.steps.nccl import NcclStep
from installkit.steps.supply import download_progress
from installkit.steps.torch import torch_of
from installkit.target import places
from installkit.target.index import Offer

if TYPE_CHECKING:
    from installkit.steps.build import BuildStep

_BUILD_BYTES = 500_000_000
_OUT_OF_MEMORY = "compiler-oom-killed"  # the catalogue has its signs


class WheelMaker:
    def __init__(self, step: BuildStep) -> None:
        self.step = step
        self.context = step.context
        self.identity = step.identity()
        self.jobs = step.context.jobs
        wanted = self.identity.ops()
        self.ops = OpsSelection(step, wanted) if wanted else None

    @cached_property
    def workspace(self) -> Workspace:
        context = self.context
        planning = context.options.command in ("plan", "doctor")
        return Workspace(
            self,
            context.cleanup.enter_context(
                places.scratch(context.scratch) if planning else places.big_scratch()
            ),
        )

    @cached_property
    def tools(self) -> BuildTools:
        return BuildTools(self.step)

    def check(self) -> None:
        """Every refusal is gathered; the toolchain's own are reported by its steps."""
        self.context.note(*self._ambient_findings())
        self.context.note(
            *(Finding("recipe-warning", "warning", text) for text in self.identity.warnings())
        )
        findings = places.cache_findings() + self._header_findings()
        checks = [self._check_source, self._check_room, self._check_ops]
        if findings and findings[0].id.startswith("cache-"):
            checks = []
        elif self.context.options.command == "doctor" and not self.context.options.offline:
            checks = [self._check_room]  # a doctor does not wait for the network
        for check in checks:
            try:
                check()
            except PrerequisiteError as error:
                findings += error.report.findings
            except Undecided:
                continue  # checked again when the earlier steps are done
        if findings:
            raise refusal(*findings)

    def _check_ops(self) -> None:
        """A plan downloads no source, so it can only check the ops when the source is at hand."""
        planning = self.context.options.command in ("plan", "doctor")
        if not self.ops or (planning and not self.offer.is_local):
            return
        self.ops.check_names(self.workspace.root)
        torch = self.toolset.torch
        lacks_tools = planning and self.workspace.must_fetch_tools()
        if (
            torch
            and torch.folder
            and not lacks_tools
            and (self.ops.wanted.everything or not self._is_cached())
        ):
            self.ops.select(self.workspace)

    def _ambient_findings(self) -> list[Finding]:
        env, package = self.context.env, self.identity.package
        findings = []
        ignored = self._ignored_settings()
        for name in ignored:
            if slip := misspelling(name, env[name]):
                findings.append(
                    Finding(
                        "variable-misspelt",
                        "warning",
                        f"In your environment, {slip[0]}",
                        (),
                        slip[1],
                    )
                )
        if ignored:
            summary = f"These variables are kept out of the build of {package}"
            findings.append(_kept_out(summary, ignored, env))
        if kept := [
            f"{name}={env[name]}" for name in (*environment.keyed(env), "MAX_JOBS") if env.get(name)
        ]:
            findings.append(
                Finding(
                    "ambient-variables",
                    "info",
                    f"The build of {package} inherits these variables",
                    kept,
                )
            )
        return findings

    def _ignored_settings(self) -> list[str]:
        """Of the many variables that a build does not inherit, those that look meant for it."""
        env = self.context.env
        names = {*ambient_settings(env, upstream_prefixes())}
        names.update(environment.likely_switches(env, self.identity.package))
        if not self.context.active(CompilerStep):  # which would take them as candidates
            names.update(name for name in ("CC", "CXX") if name in env)
        return sorted(names - environment.inherited(env).keys())

    def _note_variables_read(self, root: Path, build_env: Mapping[str, str]) -> None:
        """Only the source can show that a variable with an ordinary name was meant for it."""
        env = self.context.env
        unannounced = env.keys() - build_env.keys() - {*self._ignored_settings(), "PYTHONPATH"}
        if read := environment.read_by_source(root, list(unannounced)):
            summary = f"The source of {self.identity.package} reads variables that are kept out"
            self.context.note(_kept_out(summary, read, env))

    def _header_findings(self) -> list[Finding]:
        target = self.context.target
        if not self.context.active(CompilerStep) or (target.headers / "Python.h").is_file():
            return []
        remedy = "Install them, or use a Python that has them: conda's, pyenv's and uv's all do."
        commands = self.context.host.system.install_commands("python-headers", target.short_version)
        summary = f"Python {target.short_version} has no development headers"
        return [
            Finding(
                "python-headers-missing",
                "error",
                summary,
                [f"no Python.h in {target.headers}"],
                remedy,
                commands,
            )
        ]

    def _check_room(self) -> None:
        remedy = "Free some space, or set INSTALLKIT_CACHE to a folder on a larger disk."
        needed = _BUILD_BYTES if self.context.active(CompilerStep) else 0
        if findings := places.space_findings(places.cache_root(), needed, "The build", remedy):
            raise refusal(*findings)

    def _check_source(self) -> None:
        context, missing = self.context, []
        if self.identity.version == "auto":
            summary = f"{self.identity.package} is not installed, so there is no version to keep"
            raise refusal(
                Finding(
                    "version-not-found",
                    "error",
                    summary,
                    (),
                    "Name a version, or give the step a `default`.",
                )
            )
        if not context.options.offline:
            self.offer  # noqa: B018 - finding it is the check
            return
        supply = context.supply
        requirements = self.identity.dependencies()
        if not self._is_cached():
            missing += self.tools.missing()
        try:
            source = unpack_source(
                Path(self.offer.location),
                context.scratch / f"source-{context.epoch}-{self.identity.package}",
            )
            requirements += declared_requirements(source)
        except PrerequisiteError:
            if self.identity.local_source:
                raise
            missing.insert(0, f"{self.identity.package}-{self.identity.version}.tar.gz")
        if missing := missing + supply.shortfall(
            requirements, context.installed, self.step.fixed()
        ):
            raise supply.lacking(missing)

    def _is_cached(self) -> bool:
        with contextlib.suppress(PrerequisiteError, Undecided):
            if self.tools.missing():
                return bool(self._nearest())
            hold = self.context.supply.hold
            return not self.context.options.force and bool(wheel_cache.look_up(self.key(), hold))
        return False

    def _nearest(self) -> BuiltWheel | None:
        """The cached wheel that will do when the build's tools cannot be had."""
        if self.context.options.force:
            return None
        key, hold = self.key(), self.context.supply.hold
        return wheel_cache.nearest(key, hold) or wheel_cache.nearest(
            self.identity.as_masked(key), hold
        )

    def key(self) -> dict[str, str]:
        """It is complete once no tool is missing."""
        source = self.identity.sha256 or self.offer.sha256 or self.checksum
        key = self.identity.cache_key(self.toolset, source, self.tools.versions())
        if self.ops and self.ops.wanted.everything:  # which ops that means depends on the host
            key["ops built"] = ",".join(self.ops.select(self.workspace))
        return key

    @cached_property
    def offer(self) -> Offer:
        identity = self.identity
        if local := identity.local_source:
            if not local.exists():
                raise refusal(
                    Finding("source-missing", "error", f"The source {local} does not exist")
                )
            return Offer(local.name, str(local))
        if not identity.sha256:
            summary = f"The recipe has no SHA-256 for {identity.package} {identity.version}, so the index is trusted"
            self.context.note(
                Finding("source-unpinned", "warning", summary, (), "Add it to the step's `sha256`.")
            )
        supply = self.context.supply
        return find_source(
            identity.package, identity.version, identity.sha256, supply.index, supply.hold
        )

    @cached_property
    def source(self) -> Path:
        if Path(self.offer.location).is_dir() or self.context.options.command in ("plan", "doctor"):
            return Path(self.offer.location)
        supply, progress = self.context.supply, download_progress(self.step, self.offer)
        return fetch_source(self.offer, self.identity.sha256, supply.index, progress, supply.hold)

    @property
    def checksum(self) -> str:
        return source_digest(Path(self.offer.location) if self.offer.is_local else self.source)

    @cached_property
    def toolset(self) -> Toolset:
        context, against = self.context, self.identity.against
        compiler = context.active(CompilerStep)
        cuda = context.active(CudaStep) if "cuda" in against else None
        nccl = context.active(NcclStep) if "nccl" in against else None
        mpi = context.active(MpiStep) if "mpi" in against else None
        toolset = Toolset(
            context.target,
            context.host.search,
            compiler.chosen() if compiler else None,
            torch_of(context) if "torch" in against else None,
            cuda.chosen() if cuda else None,
            cuda.archs() if cuda else (),
            nccl.chosen() if nccl else None,
            mpi.chosen() if mpi else None,
        )
        # A toolchain that was provided once may since have been named, or put on PATH.
        if toolset.compiler:
            context.supply.hold(toolset.compiler.cxx)
        if toolset.toolkit:
            context.supply.hold(toolset.toolkit.home)
        return toolset

    def facts(self) -> dict[str, str]:
        """What the receipt keeps of the toolchain."""
        tools, context = self.toolset, self.context
        facts: dict[str, object] = {}
        if tools.compiler:
            facts |= {
                "compiler.cxx": tools.compiler.cxx,
                "compiler.version": tools.compiler.version,
            }
        if self.identity.uses_cpu_target():
            facts["cpu.level"] = context.look_up("cpu.level")
        if self.identity.frameworks:
            facts["frameworks"] = ",".join(self.identity.frameworks.names())
        if tools.toolkit:
            facts |= {
                "cuda.home": tools.toolkit.home,
                "cuda.version": tools.toolkit.version,
                "cuda.archs": ";".join(tools.archs),
            }
        if tools.nccl:
            facts |= {"nccl.home": tools.nccl.home, "nccl.version": tools.nccl.version}
        if "mpi" in self.identity.against and (mpi := context.active(MpiStep)):
            facts |= mpi.record()
        return {name: str(value) for name, value in facts.items()}

    def wheel(self) -> BuiltWheel:
        try:
            self.tools.fetch()
        except (PrerequisiteError, StepError):
            if not (cached := self._nearest()):
                raise
            summary = (
                f"The tools to build {self.identity.package} cannot be had; a cached wheel is used"
            )
            evidence = [f"it may differ in: {', '.join(differing(self.key(), cached.key))}"]
            self.context.note(Finding("cached-wheel-used", "info", summary, evidence))
            return self._reuse(cached)
        key = self.key()
        with wheel_cache.holding(key, self.step.announce):
            cached = wheel_cache.look_up(key, self.context.supply.hold)
            if cached and not self.context.options.force:
                return self._reuse(cached)
            return wheel_cache.store(self._compile(self.workspace, key))

    def _reuse(self, cached: BuiltWheel) -> BuiltWheel:
        self.step.say("using the cached wheel")
        self.step.log.write(f"using the cached wheel {cached.path}")
        return replace(cached, facts={**cached.facts, **self.facts()})

    def _compile(self, workspace: Workspace, key: dict[str, str]) -> BuiltWheel:
        step, context, output = self.step, self.context, workspace.folder / "built"
        # Whatever cannot be fetched should fail now, and not after the compile.
        requirements = [*declared_requirements(workspace.root), *self.identity.dependencies()]
        context.supply.gather(step, requirements, context.installed, fixed=step.fixed())
        output.mkdir(exist_ok=True)
        ops = self.ops.select(workspace) if self.ops else {}
        env = {**workspace.env(self.jobs), **dict.fromkeys(ops.values(), "1")}
        self._note_variables_read(workspace.root, env)
        facts = {**self.facts(), **({"ops": ",".join(ops)} if ops else {})}
        seconds = context.expand(step.spec.timeout)
        step.say(f"compiling with {self.jobs} job{'s' * (self.jobs > 1)}")
        command = wheel_command(workspace.python, workspace.root, output, unity=self.identity.unity)
        outcome = step.log.run(
            command,
            env=env,
            cwd=workspace.root,
            timeout=float(seconds) if seconds else None,
            on_output=self._report_progress,
        )
        if not outcome.ok:
            raise self._build_failure(outcome)
        wheel = built_wheel(output, self.identity.package, self.identity.version)
        relinker = Relinker(
            context.target, context.host.search, [places.cache_root(), places.temporary_root()]
        )
        portable = workspace.folder / wheel.name
        relinker.rewrite(wheel, portable)
        return BuiltWheel(
            portable,
            digest.of_file(portable),
            key,
            self.identity.inputs(),
            facts,
            sorted(relinker.host_dirs),
        )

    def _report_progress(self, text: str) -> None:
        for done, total in re.findall(r"(?m)^\[([0-9]+)/([0-9]{2,}|[2-9])\] ", text)[-1:]:
            self.step.say(f"compiling: {done} of {total}")

    def _build_failure(self, outcome: Outcome) -> StepError:
        summary = f"The build of {self.identity.package} " + (
            "timed out" if outcome.status is None else "failed"
        )
        # After a retry with fewer jobs, the log also holds the failure that led to it.
        log = self.step.log.path if self.jobs == self.context.jobs else None
        findings = diagnose_failure(summary, outcome, log=log)
        killed = next((finding for finding in findings if finding.id == _OUT_OF_MEMORY), None)
        if not killed:
            return StepError(summary, findings)
        summary = f"The compiler ran out of memory with {self.jobs} job{'s' * (self.jobs > 1)}"
        if self.jobs == 1:
            remedy = "One compiler needs about 2.5 GB: build where there is more."
            return failure(replace(killed, summary=summary, remedy=remedy, commands=()))
        self.jobs = max(1, self.jobs // 2)
        return failure(replace(killed, summary=summary), transient=True)


def _kept_out(summary: str, names: Sequence[str], env: Mapping[str, str]) -> Finding:
    remedy = "A location only counts as a candidate for the toolchain. To use another, put it in a recipe's `env`."
    evidence = [f"{name}={env[name]}" for name in names]
    return Finding("ambient-variables", "warning", summary, evidence, remedy)
