"""Make a Plan. Every check runs here, before any change, and each failure stays with its step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from installkit.cache.folders import space_findings
from installkit.core.errors import InstallkitError, RecipeError, refusal
from installkit.core.findings import Finding, errors
from installkit.core.process.parallel import run_parallel
from installkit.environment.obstacles import obstacles_to_replacing
from installkit.environment.snapshot import Snapshot
from installkit.planning import checks, imports
from installkit.planning.agenda import Agenda, Task
from installkit.planning.build_spec import BuildSpec, build_specs
from installkit.planning.drift import find_drift
from installkit.planning.inputs import Mode, Options, Services
from installkit.planning.lazy import Lazy, Undecided
from installkit.planning.model import Drift, Plan, PlannedStep, Problem
from installkit.planning.mpi import ToInstall
from installkit.planning.parts import CompilerPart, CudaPart, MpiPart, NcclPart, TorchPart
from installkit.planning.runs import plan_run
from installkit.planning.settling import settled
from installkit.planning.stack import FrameworksPart, resolve_stack
from installkit.planning.torch import rocm_findings, torch_findings, with_extra_requirements
from installkit.recipe.scope import Scope
from installkit.recipe.steps import BuildStep, PipStep, RunStep, TorchStep
from installkit.toolchain.driver import driver_runs

if TYPE_CHECKING:
    from installkit.index.index_file import PackageMetadata

_NOT_NEEDED = "not needed: nothing to build"
Stage = Callable[[PlannedStep], PlannedStep]


def make_plan(
    agenda: Agenda, snapshot: Snapshot, options: Options, services: Services, *, start: int = 0
) -> Plan:
    """Plan the tasks from number `start` on. The earlier ones are done."""
    planner = _Planner(agenda, snapshot.overriding(agenda.overrides), options, services)
    steps = [
        PlannedStep(task.step, "ok", resolution=task.resolution, index_options=task.index_options)
        for task in agenda.tasks
    ]
    done = [planner.settle(_guarded(step, planner.apply_conditions)) for step in steps[:start]]
    steps = [_guarded(step, planner.apply_conditions) for step in steps[start:]]
    if options.mode is Mode.BUNDLE:
        steps = planner.plan_bundle(steps)
    elif options.mode is Mode.INSPECT:
        steps = [planner.settle(_guarded(step, planner.survey)) for step in steps]
    else:
        steps = planner.plan_changes(steps)
    recipes = [task.recipe for task in agenda.tasks]
    return Plan(
        steps=[*done, *steps],
        resolutions=agenda.resolutions,
        device=planner.stack.torch.wanted.device,
        variable_files=list(dict.fromkeys(path for one in recipes for path in one.variable_files)),
        creates_target=bool(snapshot.target.created_from),
        start=start,
    )


def _guarded(planned: PlannedStep, stage: Stage) -> PlannedStep:
    """Run one stage of a step's planning, and keep a failure as a value."""
    if planned.status == "skipped":
        return planned
    try:
        return stage(planned)
    except InstallkitError as error:
        return _failed(planned, error)
    except Undecided as why:
        if planned.status != "ok":
            return planned
        return replace(planned, status="unknown", reason=str(why))


def _failed(planned: PlannedStep, error: InstallkitError) -> PlannedStep:
    reason = planned.reason if planned.problems else str(error)
    problems = [*planned.problems, Problem.of(error)]
    return replace(planned, status="failed", reason=reason, problems=problems)


def _changing(planned: PlannedStep, reason: str, requirements: Sequence[str] = ()) -> PlannedStep:
    return replace(planned, status="would-change", reason=reason, requirements=requirements)


def _may_run(planned: PlannedStep) -> bool:
    return isinstance(planned.step, RunStep) and planned.status not in ("ok", "skipped")


def _may_compile(planned: PlannedStep) -> bool:
    step = planned.step
    if not isinstance(step, BuildStep) or planned.status == "skipped":
        return False
    if planned.status in ("failed", "unknown"):
        return step.prebuilt_when is None
    return planned.lacks_wheel and not planned.origin.awaits_torch


def _refuse(findings: Sequence[Finding]) -> None:
    if errors(findings):
        raise refusal(*findings)


class _Planner:
    """The stages of planning. Each takes a step's plan so far, and returns a fuller one."""

    def __init__(
        self, agenda: Agenda, snapshot: Snapshot, options: Options, services: Services
    ) -> None:
        self._agenda, self._snapshot = agenda, snapshot
        self._options, self._services = options, services
        self._tasks: dict[str, Task] = {task.name: task for task in agenda.tasks}
        self.stack = resolve_stack(agenda, snapshot, options, services)
        self._specs = build_specs(agenda, self.stack)

    def plan_changes(self, steps: list[PlannedStep]) -> list[PlannedStep]:
        steps = [_guarded(step, self.survey) for step in steps]
        is_diagnosis = self._options.mode is Mode.DIAGNOSE
        if not self._specs or is_diagnosis or any(map(_may_compile, steps)):
            steps = self._check_all(steps)
        steps = self._add_packages(list(map(self.settle, steps)))
        if changing := [step for step in steps if step.status == "would-change"]:
            added = [package.name for step in changing for package in step.packages or ()]
            clashes = checks.clashing_cuda_wheels([*self._snapshot.installed, *added])
            self._services.reporter(changing[0].name).note(*clashes)
        return [_guarded(step, self._check_files) for step in steps]

    def plan_bundle(self, steps: list[PlannedStep]) -> list[PlannedStep]:
        from installkit.planning import bundling  # slow to import

        options = self._options
        if options.bundles_builds:
            if self.stack.torch.wanted.version:
                raise RecipeError(
                    "--built compiles against the target's torch: "
                    "name a target that has one with --python"
                )
            steps = [_guarded(step, self._with_wheel_to_bundle) for step in steps]
            if any(map(_may_compile, steps)):
                steps = self._check_all(steps)
            if any(step.provision or step.problems for step in steps):
                return steps
        built = [spec.package for spec in self._specs.values()]

        def collect(planned: PlannedStep) -> PlannedStep:
            services = self._services.looking_in(planned.index_options)
            if spec := self._specs.get(planned.name):
                work = partial(bundling.bundled_build, planned, spec, options)
            else:
                work = partial(bundling.bundled_part, planned, self.stack, built, options, services)
            return services.retrying(planned.name, work)

        return [self.settle(_guarded(step, collect)) for step in steps]

    def _with_wheel_to_bundle(self, planned: PlannedStep) -> PlannedStep:
        part = self.stack.parts.get(planned.name)
        if isinstance(part, MpiPart) and part.wanted.needs.cuda_aware:  # it may have to be fetched
            surveyed = self.survey(planned)
            return surveyed if surveyed.provision else planned
        spec = self._specs.get(planned.name)
        if not spec or spec.prefers_prebuilt:
            return planned
        planned = replace(_changing(planned, "it is bundled"), drift=Drift("it is bundled"))
        may_be_stored = self._options.store or spec.stated.locked
        return self._with_ready_wheel(planned, spec) if may_be_stored else planned

    def _scope(self, planned: PlannedStep) -> Scope:
        if spec := self._specs.get(planned.name):
            return spec.scope
        return self.stack.scope_of(self._tasks[planned.name].recipe)

    def apply_conditions(self, planned: PlannedStep) -> PlannedStep:
        if isinstance(planned.step, (RunStep, BuildStep, PipStep)):
            unmet: object = self._scope(planned).unmet(planned.step.when)
        else:
            unmet = self.stack.skipped.get(planned.name)
        return replace(planned, status="skipped", reason=f"not {unmet}") if unmet else planned

    def settle(self, planned: PlannedStep) -> PlannedStep:
        return settled(planned, self._scope(planned), self._specs.get(planned.name))

    def survey(self, planned: PlannedStep) -> PlannedStep:
        """Find whether the step must change the target. This is cheap when it need not."""
        step = planned.step
        if planned.status != "ok":  # its conditions could not be judged
            return planned
        if spec := self._specs.get(planned.name):
            return self._survey_build(planned, spec)
        if isinstance(step, RunStep):
            recipe, target = self._tasks[planned.name].recipe, self._snapshot.target
            return plan_run(
                planned, recipe, self._scope(planned), target, force=self._options.force
            )
        if isinstance(step, PipStep):
            from installkit.planning.wheels_left import plan_pip  # slow to import

            return plan_pip(planned, self._snapshot, self._to_be_installed())
        part = self.stack.parts[planned.name]
        if isinstance(part, TorchPart):
            return self._survey_torch(planned, part)
        if isinstance(part, FrameworksPart):
            return replace(planned, reason=str(part.frameworks.result()))
        if isinstance(part, CudaPart):
            return replace(planned, reason=_with_archs(_NOT_NEEDED, part))
        if not isinstance(part, MpiPart):
            return replace(planned, reason=_NOT_NEEDED)
        try:
            return replace(planned, reason=str(part.running.result() or "no MPI"))
        except ToInstall as promise:
            return _changing(planned, str(promise), [promise.package])
        except Undecided as promise:
            return _with_provision(planned, promise)

    def _to_be_installed(self) -> list[PackageMetadata]:
        """Return the packages that the torch and build steps will add, or give another version."""
        from installkit.index.index_file import PackageMetadata  # slow to import

        if self._options.mode is Mode.INSPECT:
            return []
        installed = {name: found[0].version for name, found in self._snapshot.installed.items()}
        packages = [
            PackageMetadata(spec.package, spec.expected_version, spec.stated.requires)
            for spec in self._specs.values()
            if installed.get(spec.package) != spec.expected_version
        ]
        if torch := self.stack.torch.wanted.version:
            packages.append(PackageMetadata("torch", torch, ()))
        return packages

    def _survey_torch(self, planned: PlannedStep, part: TorchPart) -> PlannedStep:
        step, snapshot = planned.step, self._snapshot
        assert isinstance(step, TorchStep)
        if self._options.mode is Mode.INSPECT:
            if part.is_other_than_stated:
                return _changing(planned, f"{snapshot.torch or 'no torch'} is installed")
            return replace(planned, reason=str(snapshot.torch))
        _refuse(rocm_findings(snapshot.torch))
        torch, wheel = part.torch.result(), part.wheel.result()
        if not torch:
            return planned
        limits = self.stack.scope.expand(step.supported)
        findings = torch_findings(torch, part.wanted, limits, snapshot.host.gpus)
        if wheel:
            needed, remedy = wheel.installed_bytes, "Free some space there."
            findings += space_findings(snapshot.target.prefix, needed, str(torch), remedy)
        _refuse(findings)
        self._services.reporter(planned.name).note(*findings)
        if not wheel:
            if self._is_driver_in_doubt(part):
                _refuse(imports.torch_failures(snapshot, "cuda", planned.name, self._services))
            return replace(planned, reason=str(torch))
        before = f"torch {snapshot.torch.version} ->" if snapshot.torch else "not installed;"
        requirements = with_extra_requirements(torch, snapshot.installed, self._agenda.incoming)
        return _changing(planned, f"{before} {wheel}", requirements)

    @property
    def _imports_torch(self) -> bool:
        return self._options.mode is not Mode.DIAGNOSE  # a doctor does that itself

    def _is_driver_in_doubt(self, part: TorchPart) -> bool:
        """Whether torch must be asked. With cuda-compat a driver runs more than the table says."""
        torch = self._snapshot.torch
        if not torch or not torch.cuda or part.wanted.device != "cuda":
            return False
        return self._imports_torch and not driver_runs(self._snapshot.host.gpus.driver, torch.cuda)

    def _survey_build(self, planned: PlannedStep, spec: BuildSpec) -> PlannedStep:
        only_looks, reporter = (
            self._options.mode is Mode.INSPECT,
            self._services.reporter(spec.step.name),
        )
        if not only_looks:
            if "torch" in spec.step.against:
                _refuse(rocm_findings(self._snapshot.torch))
            unsuitable = [*checks.incompatibilities(spec), *checks.unsupported_gpus(spec)]
            _refuse([*unsuitable, *checks.differences_from_lock(spec)])
            reporter.note(*spec.configured.notes)
        drift = find_drift(spec, force=self._options.force)
        if not drift:
            return replace(planned, reason=describe_build(spec.package, self._snapshot))
        planned = replace(_changing(planned, drift.reason), drift=drift)
        if only_looks:
            return planned
        if not drift.needs_wheel:
            from installkit.planning.builds import with_dependencies  # slow to import

            receipt = self._snapshot.receipts[spec.package]
            requirements = with_dependencies(receipt.requirements, spec)
            return replace(planned, origin=replace(planned.origin, requirements=requirements))
        if not spec.stated.is_required:  # or its resolution has said so already
            reporter.note(*checks.outside_stated_ranges(spec.package, spec.version, self._snapshot))
        return self._with_ready_wheel(planned, spec)

    def _with_ready_wheel(self, planned: PlannedStep, spec: BuildSpec) -> PlannedStep:
        from installkit.planning import builds  # slow to import

        try:
            origin = self._services.retrying(spec.step.name, partial(builds.ready_wheel, spec))
        except Undecided:
            if spec.step.prebuilt_when is None:
                return planned
            return replace(planned, drift=None, packages=None)
        return replace(planned, origin=origin)

    def _check_all(self, steps: list[PlannedStep]) -> list[PlannedStep]:
        """Pick the toolchain, and make each build's request. The steps are checked side by side."""
        checks = []
        for number, planned in enumerate(steps):
            check = partial(self._check, after_command=any(map(_may_run, steps[:number])))
            checks.append(partial(_guarded, planned, check))
        return run_parallel(checks)

    def _check(self, planned: PlannedStep, *, after_command: bool) -> PlannedStep:
        name, snapshot = planned.name, self._snapshot
        part, spec = self.stack.parts.get(name), self._specs.get(name)
        if spec and planned.lacks_wheel and not planned.origin.awaits_torch:
            return self._check_build(planned, spec, after_command)
        may_edit = planned.status == "unknown" and _may_compile(planned)
        if spec and may_edit and spec.step.edits and self._options.asks_indexes:
            from installkit.planning import builds

            builds.check_undecided(spec, after_command=after_command)
        if isinstance(part, (CudaPart, CompilerPart, NcclPart)):
            return _check_tool(planned, part)
        if planned.status != "ok" or self._options.mode is Mode.BUNDLE:
            return planned
        if isinstance(part, MpiPart):
            part.building.result()
        elif isinstance(part, FrameworksPart):
            incoming = part.frameworks.result().incoming
            for module, version in part.frameworks.result().others.items():
                if module not in incoming:
                    services = self._services
                    _refuse(imports.framework_failures(module, version, snapshot, name, services))
        elif isinstance(part, TorchPart) and snapshot.torch and self._imports_torch:
            _refuse(imports.torch_failures(snapshot, part.wanted.device, name, self._services))
        return planned

    def _check_build(
        self, planned: PlannedStep, spec: BuildSpec, after_command: bool
    ) -> PlannedStep:
        from installkit.planning import build_request, builds
        from installkit.planning.provisions import ToFetch

        services, name, origin = spec.services, planned.name, planned.origin
        fetch = partial(build_request.fetch_source, spec, services)
        source = Lazy(name, partial(services.retrying, name, fetch))
        try:
            notes = checks.notes_on_variables(spec, spec.stated.recipe.variable_files)
            services.reporter(name).note(*notes)
            origin = builds.wheel_from_source(spec, source, after_command=after_command)
        except ToFetch as promise:
            reason = f"{planned.reason}; {promise}"
            planned = replace(planned, reason=reason, provision=promise.provision)
        except Undecided:
            pass  # it is planned again when the earlier steps are done
        except InstallkitError as error:
            planned = _failed(planned, error)
        if not origin.source and self._options.asks_indexes and source.is_known():
            origin = builds.with_source(origin, spec, source.result())
        is_unknown = origin.requirements is None and not spec.stated.requires
        if origin.source and is_unknown and not self._options.writes_cache:
            services.reporter(name).note(builds.unknown_requirements(spec))
        return replace(planned, origin=origin)

    def _add_packages(self, steps: list[PlannedStep]) -> list[PlannedStep]:
        changing = [step for step in steps if step.requirements or step.drift]
        # Offline it costs little, and all that the wheelhouse lacks is named at once.
        is_pointless = any(step.problems for step in steps) and not self._options.offline
        if not changing or is_pointless or not self._options.asks_indexes:
            return steps
        from installkit.planning.packages import with_packages  # slow to import

        last = changing[-1]
        resolve = partial(
            with_packages,
            changing,
            list(self._agenda.resolutions.values()),
            self.stack.torch.wheel.or_none(),
            self._snapshot,
            self._options,
            self._services.looking_in(last.index_options),
        )
        try:
            resolved = self._services.retrying(last.name, resolve)
        except InstallkitError as error:
            if any(map(_may_run, steps[: steps.index(last)])):
                # That command may yet install or publish what is missing.
                resolved = [replace(step, packages=None) for step in changing]
            else:
                resolved = [_failed(last, error)]
        by_name = {step.name: step for step in resolved}
        joined, is_joining = [], False
        for step in steps:
            is_joining = by_name[step.name].joins_next if step.name in by_name else is_joining
            joined.append(replace(by_name.get(step.name, step), joins_next=is_joining))
        return joined

    def _check_files(self, planned: PlannedStep) -> PlannedStep:
        """Find out whether the files that the step replaces may be changed."""
        snapshot = self._snapshot
        replaced = [package.name for package in planned.packages or ()]
        if planned.build and planned.drift and planned.drift.needs_wheel:
            replaced.append(planned.build.package)
        if replaced and snapshot.target.writable:
            _refuse(obstacles_to_replacing(snapshot.target, snapshot.installed, replaced))
        return planned


def _with_provision(planned: PlannedStep, why: Undecided) -> PlannedStep:
    """Plan to fetch an MPI into the target, if that is what the step waits for."""
    from installkit.planning.provisions import ToFetch

    if not isinstance(why, ToFetch):
        raise why
    return replace(_changing(planned, str(why)), provision=why.provision)


def _check_tool(planned: PlannedStep, part: CudaPart | CompilerPart | NcclPart) -> PlannedStep:
    from installkit.planning.provisions import ToFetch

    try:
        text, provision = str(part.tool.result()), None
    except ToFetch as promise:
        text, provision = str(promise), promise.provision
    if planned.problems:
        return planned
    reason = _with_archs(text, part) if isinstance(part, CudaPart) else text
    return replace(planned, reason=reason, provision=provision)


def _with_archs(text: str, part: CudaPart) -> str:
    return f"{text}; architectures {', '.join(part.known_archs())}"


def describe_build(package: str, snapshot: Snapshot) -> str:
    present, receipt = snapshot.installed.get(package), snapshot.receipts.get(package)
    text = f"{package} {present[0].version if present else 'is not installed'}"
    ops = receipt.facts.get("ops") if receipt else None
    return f"{text} with {ops.replace(',', ', ')}" if ops else text
