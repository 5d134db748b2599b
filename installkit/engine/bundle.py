"""Collect, on a connected machine, what an offline apply needs."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from installkit.build import wheel_cache
from installkit.build.sources import declared_requirements, unpack_source
from installkit.engine.executor import Executor
from installkit.engine.retry import with_retries
from installkit.engine.session import Request, StrPath, session, wheelhouse_path
from installkit.model.errors import RecipeError, StepError, TransientError
from installkit.model.report import Report
from installkit.model.versions import release
from installkit.model.wording import abbreviate
from installkit.steps.base import Step
from installkit.steps.build import BuildStep
from installkit.steps.build_workspace import tool_requirements
from installkit.steps.context import Context, Options
from installkit.steps.cuda import CudaStep
from installkit.steps.mpi import MpiStep
from installkit.steps.provisions import toolkit_requirement
from installkit.steps.torch import TorchStep
from installkit.target.distributions import canonical, requirements_in
from installkit.target.wheels import wheel_metadata


@dataclass(frozen=True)
class Destination:
    python_version: str | None = None
    glibc: str | None = None
    has: Sequence[str] = ()


def make_bundle(
    request: Request,
    output: Path,
    there: Destination,
    *,
    built: bool,
    offline: bool,
    wheelhouse: StrPath | None,
) -> Report:
    report = Report("bundle")
    options = Options(
        "bundle",
        offline=offline,
        wheelhouse=wheelhouse_path(wheelhouse),
        skip=list(map(canonical, there.has)),
    )
    with session(request, options, report) as context:
        if there.python_version or there.glibc:
            if built:
                raise RecipeError(
                    "--built compiles for the target's Python and this host, so it takes no --python-version or --glibc"
                )
            _retarget(context, there)
        Executor(context, report)
        context.changing = True
        output.mkdir(parents=True, exist_ok=True)
        for step in context.steps:
            unmet = with_retries(step, step.unmet_condition)
            names = [] if unmet else with_retries(step, partial(_collect, step, output, built))
            step.result.status, step.result.reason = (
                "skipped" if unmet else "ok",
                abbreviate(names, 4) or "nothing to carry",
            )
            step.result.log = str(step.log.path) if step.log.path else None
            context.emit(step.result.status, step.spec.name, step.result.reason)
    return report


def _retarget(context: Context, there: Destination) -> None:
    """An empty environment of the stated Python stands in for the target; ours only runs pip."""
    context.options = replace(context.options, glibc=there.glibc or context.host.system.glibc)
    if there.python_version:
        major, minor, micro = (*release(there.python_version), 0)[:3]
        abi = f"cp{major}{minor}{'m' if minor < 8 else ''}"
        nowhere = context.scratch / "target"
        context.target = replace(
            context.target,
            version=f"{major}.{minor}.{micro}",
            abi=abi,
            prefix=nowhere,
            site_dirs=(),
        )
    context.refresh(ground_moved=True)


def _collect(step: Step, output: Path, built: bool) -> list[str]:
    context = step.context

    def wheels(requirements: Iterable[str], fixed: Sequence[str] = ()) -> list[Path]:
        return list(
            context.supply.gather(
                step, list(requirements), {}, fixed=[*fixed, *context.options.skip]
            ).wheels.values()
        )

    files: list[Path] = []
    if isinstance(step, TorchStep) and (offer := step.offer()):
        files = offer.fetch(step)
    elif isinstance(step, CudaStep) and not built and step.switch("provide", "yes") == "yes":
        cuda = step.torch().cuda
        files = wheels([toolkit_requirement(context, cuda)]) if release(cuda) >= (13,) else []
    elif (
        isinstance(step, MpiStep)
        and step.switch("use", "auto") == "required"
        and step.switch("provide", "no") != "no"
    ):
        files = wheels([step.switch("provide", "no")])
    elif isinstance(step, BuildStep):
        identity, maker = step.identity(), step.maker()
        needed = identity.dependencies()
        if "prebuilt_when" in step.spec.options:
            try:
                files += wheels([f"{identity.package}=={identity.version}"], step.fixed()[1:])
            except TransientError:
                raise
            except StepError:
                step.log.write("there is no prebuilt wheel; the source will do")
        if built and not identity.prefers_prebuilt():
            if "torch" in identity.against and context.active(TorchStep) and not context.torch:
                raise RecipeError(
                    "--built compiles against the target's torch: name a target that has one with --python"
                )
            maker.check()
            wheel = wheel_cache.store(maker.wheel(), output / wheel_cache.BUNDLED)
            files += wheels([*needed, *requirements_in(wheel_metadata(wheel.path))], step.fixed())
            return [wheel.path.name, *_copy(files, output)]
        root = unpack_source(
            maker.source, context.scratch / f"bundle-{step.result.attempts}-{identity.package}"
        )
        files += [] if identity.local_source else [maker.source]
        files += wheels([*needed, *declared_requirements(root)], step.fixed())
        files += wheels(tool_requirements(step, bare_host=True)[1], step.fixed())
    return _copy(files, output)


def _copy(files: Sequence[Path], output: Path) -> list[str]:
    for path in files:
        if path.parent.resolve() != output.resolve():
            shutil.copyfile(path, output / f".{path.name}")
            (output / f".{path.name}").replace(output / path.name)
    return list(dict.fromkeys(path.name for path in files))
