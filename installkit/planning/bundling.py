"""Plan what a bundle holds for each step. The other host may have none of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from installkit.core.errors import PrerequisiteError, StepError, TransientError
from installkit.core.versions import release
from installkit.diagnose.findings import warning
from installkit.environment.snapshot import Snapshot
from installkit.index.index_file import Package
from installkit.index.resolver import Constraint, resolve
from installkit.planning import build_request, builds, provisions
from installkit.planning.build_spec import BuildSpec
from installkit.planning.dependencies import torch_requirements
from installkit.planning.inputs import Options, Services
from installkit.planning.model import PlannedStep
from installkit.planning.parts import MpiPart, TorchPart
from installkit.planning.prebuilt import prebuilt_wheel
from installkit.planning.stack import Stack
from installkit.proofs.companions import torch_extra_requirements
from installkit.recipe.steps import CudaStep


def wheels_to_bundle(
    requirements: Sequence[str],
    step: str,
    options: Options,
    services: Services,
    *,
    ignored: Sequence[str] = (),
    limits: Sequence[str] = (),
    extra_index: str = "",
) -> list[Package]:
    """Return every package that these need in an empty environment."""
    return resolve(
        services.index,
        requirements,
        {},
        services.reporter(step),
        constraints=[Constraint(line, f"the constraints allow {line}") for line in limits],
        ignored=[*ignored, *options.skip],
        protect=False,
        extra_index=extra_index,
    )


def bundled_part(
    planned: PlannedStep, stack: Stack, built: Sequence[str], options: Options, services: Services
) -> PlannedStep:
    """Plan a step that builds nothing. `built` are the packages of those that do."""
    name, step, part = planned.name, planned.step, stack.parts.get(planned.name)
    snapshot, packages = stack.inputs.snapshot, []
    if isinstance(part, TorchPart) and (wheel := part.wheel.result()):
        requires = torch_requirements(wheel, options, services, name)
        wanted = [*requires, *torch_extra_requirements(wheel.torch.version)]
        packages = wheels_to_bundle(
            wanted, name, options, services, ignored=["torch"], extra_index=wheel.index_url
        )
        packages.append(Package("torch", wheel.file.version, wheel.file, tuple(requires)))
    elif resolution := planned.resolution:
        has_torch = snapshot.torch or stack.torch.wanted.version
        ours = [*built, "torch"] if has_torch else built
        lines = [*resolution.requirements, *resolution.named_files]
        packages = wheels_to_bundle(
            lines, name, options, services, ignored=ours, limits=resolution.constraints
        )
    elif isinstance(step, CudaStep) and not options.bundles_builds:
        torch, provides = stack.torch.torch.get(), stack.scope.switch(step.provide) == "yes"
        provision = provisions.cuda_provision(torch, snapshot) if torch and torch.cuda else None
        if provides and provision and provision.requirement:
            packages = wheels_to_bundle([provision.requirement], name, options, services)
    elif isinstance(part, MpiPart) and part.wanted.needs.cuda_aware:
        summary = "A bundle holds no CUDA-aware MPI, so the host that uses it must have one"
        remedy = "If it has none, first apply the recipe there once with a network."
        services.reporter(name).note(warning("mpi-not-cuda-aware", summary, remedy=remedy))
    elif (
        isinstance(part, MpiPart) and part.wanted.use == "required" and part.wanted.provider != "no"
    ):
        packages = wheels_to_bundle([part.wanted.provider], name, options, services)
    return replace(planned, packages=packages)


def bundled_build(planned: PlannedStep, spec: BuildSpec, options: Options) -> PlannedStep:
    """Plan a build's source, tools and dependencies. Those of a wheel to compile come later."""
    name, services = planned.name, spec.services
    ignored = [*spec.not_dependencies, *(other.package for other in spec.against_builds)]
    files: list[Path] = []
    requirements = list(spec.dependencies)
    if spec.step.prebuilt_when is not None and (file := prebuilt_wheel(spec, services)):
        files.append(services.index.fetch(file, services.reporter(name)))
        requirements += builds.requirements_of(files[0], spec)
    packages = _newer_pip(name, spec.snapshot, options, services)
    lists = [requirements]
    if not planned.drift:
        source = build_request.fetch_source(spec, services)
        if source.project.dependencies is None:
            services.reporter(name).note(builds.unknown_requirements(spec))
        if not spec.location:
            files.append(source.path)
        declared = [*requirements, *(source.project.dependencies or ())]
        declared_tools = build_request.declared_tools(spec, source)
        tools = build_request.tool_requirements(spec, declared_tools, None)[1]
        lists = [builds.with_dependencies(declared, spec), tools]
    elif spec.stated.is_required and not spec.location and not spec.stated.locked:
        files.append(build_request.fetch_source(spec, services).path)  # pip resolves from it
    for wanted in lists:  # apart, as they may need different versions
        packages += wheels_to_bundle(wanted, name, options, services, ignored=ignored)
    return replace(planned, packages=packages, bundled=files)


def _newer_pip(
    step: str, snapshot: Snapshot, options: Options, services: Services
) -> list[Package]:
    """Return a pip, if any is on offer, for an older Python whose own may be too old."""
    if release(snapshot.target.version) >= (3, 10):
        return []
    try:
        return wheels_to_bundle(["pip>=22.2"], step, options, services)
    except TransientError:
        raise
    except (PrerequisiteError, StepError) as failure:
        services.reporter(step).notice(f"pip is not bundled: {failure}")
        return []
