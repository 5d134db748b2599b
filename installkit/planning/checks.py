"""What would make a build fail, other than its toolchain, and what the user should know of it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.builder import environment
from installkit.builder.toolset import ambient_settings
from installkit.cache import folders
from installkit.core.actions import Apply, PipInstall, Shell
from installkit.core.findings import Finding
from installkit.core.secrets import differing
from installkit.core.versions import meets
from installkit.diagnose.findings import error, info, warning
from installkit.environment.distributions import canonical
from installkit.environment.ranges import ranges_on, version_within
from installkit.environment.snapshot import Snapshot
from installkit.planning.build_spec import BuildSpec
from installkit.recipe.spelling import misspelling, upstream_prefixes
from installkit.recipe.steps import Limit
from installkit.toolchain.archs import base_arch, parse_archs
from installkit.toolchain.cpu import LEVELS

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_FOR_CUDA = re.compile(r"NVCC_\w+|CUDA(FLAGS|ARCHS|CXX|HOSTCXX)|TORCH_CUDA_ARCH_LIST|PYTORCH_NVCC")
_BUILD_BYTES = 500_000_000


def incompatibilities(spec: BuildSpec) -> list[Finding]:
    """An installed package is the user's, and is never changed to meet a recipe's limit."""
    asked = spec.stack.torch.wanted.version
    if asked and not spec.stack.torch.torch.or_none():
        # No index has this torch. Its limits still tell the user which one to ask for.
        spec = replace(spec, scope=spec.scope.with_values({"torch.version": asked}))
    broken = broken_limits(spec, partial(_version, spec))
    return [limit_finding(spec, *one) for one in broken]


def limit_finding(spec: BuildSpec, limit: Limit, needed: Requirement, version: str) -> Finding:
    built = f"{spec.package} {spec.version}"
    summary = f"{built} does not work with {needed.name} {version}"
    actions = [PipInstall((f"{needed.name}{needed.specifier}",))]
    if canonical(needed.name) == spec.package:
        summary, actions = f"The recipe needs {needed}, and this is {built}", []
    found = error(limit.id, summary, [limit.reason], remedy=limit.remedy, actions=actions)
    return found.blaming(spec.package, canonical(needed.name))


def broken_limits(
    spec: BuildSpec, version_of: Callable[[str], str | None]
) -> Iterator[tuple[Limit, Requirement, str]]:
    """Yield each of the recipe's limits that a package's version does not meet."""
    for limit in spec.limits:
        from installkit.environment.markers import applicable  # slow to import

        for needed in applicable([spec.scope.expand(limit.needs)], spec.snapshot.target):
            name = canonical(needed.name)
            version = version_of(name)
            if version and not meets(name, version, needed.specifier):
                yield limit, needed, version


def unsupported_gpus(spec: BuildSpec) -> list[Finding]:
    cuda = spec.stack.cuda if spec.step.archs and spec.is_against("cuda") else None
    wanted = list(map(base_arch, cuda.wanted_archs.or_none() or ())) if cuda else []
    known = parse_archs(",".join(spec.step.archs))
    lacking = [arch for arch in wanted if spec.own_archs([arch])[0] not in known]
    if not lacking:
        return []
    summary = f"{spec.package} has no kernels for GPUs of architecture {', '.join(lacking)}"
    others = ",".join(arch for arch in wanted if arch not in lacking)
    actions = [Apply(settings={"cuda_archs": others})] if others else []
    return [error("gpu-unsupported", summary, [f"it has {', '.join(known)}"], actions=actions)]


def _version(spec: BuildSpec, package: str) -> str | None:
    if package == spec.package:
        return spec.version
    if package == "torch":
        torch = spec.stack.torch.torch.or_none()
        return torch.version if torch else spec.stack.torch.wanted.version
    if incoming := spec.stack.inputs.agenda.incoming.get(package):
        return incoming
    return next((found.version for found in spec.snapshot.installed.get(package, ())), None)


def outside_stated_ranges(package: str, version: str, snapshot: Snapshot) -> list[Finding]:
    """Warn where an installed package says that it does not work with this version."""
    ranges = ranges_on(package, snapshot.requirements)
    fitting = version_within(ranges, version, ())
    actions = [Apply(package, {package: fitting})] if fitting != version else []
    return [
        warning("outside-stated-range", f"{one}, and this is {version}", actions=actions)
        for one in ranges
        if not one.admits(version)
    ]


def clashing_cuda_wheels(names: Iterable[str]) -> list[Finding]:
    """NVIDIA's wheels for two major versions of CUDA put their libraries at the same paths."""
    twins: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        if found := re.fullmatch(r"(nvidia-.+)-cu[0-9]+", name):
            twins.setdefault(found[1], []).append(name)
    evidence = [" and ".join(group) for group in twins.values() if len(group) > 1]
    summary = "The environment gets NVIDIA's wheels for two CUDAs, which overwrite each other"
    return [warning("cuda-wheels-clash", summary, evidence[:4])] if evidence else []


def without_path(text: str) -> str:
    """Return an input as a lock has it, which holds no path of the host that wrote it."""
    return "(a path)" if re.search(r"(^|[\s:=]|-[IL])/\w", text) else text


def differences_from_lock(spec: BuildSpec) -> list[Finding]:
    """Refuse where this host would not make the build that the lock describes."""
    if not (locked := spec.stated.locked):
        return []
    inputs = {name: without_path(text) for name, text in spec.inputs().items()}
    names = differing(inputs, locked.inputs)
    if "torch" in inputs and not inputs["torch build"]:  # what follows from torch is not known yet
        names = [name for name in names if not name.startswith(("$", "torch", "edits", "build of"))]
    evidence = [
        f"{name}: {locked.inputs.get(name, 'none')} in the lock, {inputs.get(name, 'none')} here"
        for name in names
    ]
    level = int(locked.facts.get("cpu.level", 0))
    if level > spec.snapshot.host.cpu.level:
        evidence = [f"it is built for {LEVELS[level - 1]}, which this CPU cannot run"]
    summary = f"{spec.package} would not be built here as the lock says"
    if "source" in names and spec.location and spec.location.path:
        evidence.append(
            "Every file of a folder counts, a stray .egg-info too, unless git ignores it."
        )
    return [error("lock-mismatch", summary, evidence)] if evidence else []


def host_obstacles(spec: BuildSpec) -> list[Finding]:
    """Return what keeps this host from compiling, the toolchain aside."""
    target, findings = spec.snapshot.target, folders.cache_findings()
    if findings or not spec.stack.compiler:
        return findings
    if not (target.headers / "Python.h").is_file():
        summary = f"Python {target.short_version} has no development headers"
        commands = spec.snapshot.host.system.install_commands(
            "python-headers", target.short_version
        )
        evidence, actions = [f"no Python.h in {target.headers}"], list(map(Shell, commands))
        findings.append(error("python-headers-missing", summary, evidence, actions=actions))
    remedy = "Free some space, or set INSTALLKIT_CACHE to a folder on a larger disk."
    return findings + folders.space_findings(
        folders.cache_root(), _BUILD_BYTES, "The build", remedy
    )


def notes_on_variables(spec: BuildSpec, variable_files: Sequence[Path]) -> list[Finding]:
    """Return the recipe's own warnings, and what the shell has that was or is meant for a build."""
    shell, package = spec.snapshot.env, spec.package
    blocks = [block for block in spec.step.env if block.warning and spec.scope.holds(block.when)]
    findings = [warning("recipe-warning", block.warning) for block in blocks]
    meant = {*ambient_settings(shell, upstream_prefixes(variable_files))}
    meant.update(environment.likely_switches(shell, package))
    if not spec.stack.compiler:  # which would take them as candidates
        meant.update(shell.keys() & {"CC", "CXX"})
    kept_out = filter(shell.get, meant - environment.inherited(shell).keys())
    ignored = sorted(name for name in kept_out if not _changes_nothing(name, shell[name], spec))
    for name in ignored:
        if slip := misspelling(name, shell[name], variable_files):
            summary = f"In your environment, {slip[0]}"
            findings.append(warning("variable-misspelt", summary, remedy=slip[1]))
    if ignored:
        summary = f"These variables are kept out of the build of {package}"
        findings.append(environment.kept_out(summary, ignored, shell))
    inherited = [name for name in (*environment.keyed(shell), "MAX_JOBS") if shell.get(name)]
    if inherited:
        summary, evidence = (
            f"The build of {package} inherits these variables",
            [f"{name}={shell[name]}" for name in inherited],
        )
        findings.append(replace(info("ambient-variables", summary, evidence), remedy=""))
    return findings


def _changes_nothing(name: str, value: str, spec: BuildSpec) -> bool:
    """Whether the build would be the same with this variable, as an image sets many for all."""
    stack, given = spec.stack, spec.stated.given.env
    cuda = stack.cuda if spec.is_against("cuda") else None
    toolkit = cuda.toolkit.or_none() if cuda else None
    if _FOR_CUDA.fullmatch(name) and not (cuda and spec.scope.look_up("cuda.archs") != "none"):
        return True
    if name == "TORCH_CUDA_ARCH_LIST" and cuda:
        wanted = map(base_arch, cuda.wanted_archs.or_none() or ())
        return set(re.findall(r"[0-9]+\.[0-9]", value)) == set(wanted)
    compiler = stack.compiler.compiler.or_none() if stack.compiler else None
    chosen = {
        "CUDAHOSTCXX": compiler and compiler.cxx,
        "CUDACXX": toolkit and toolkit.home / "bin/nvcc",
    }
    if program := chosen.get(name):
        return os.path.realpath(value) == os.path.realpath(str(program))
    blocks = [block for block in spec.step.env if spec.scope.holds(block.when)]
    return value == given.get(name) or any(block.values.get(name) == value for block in blocks)
