"""One build's folder: the edited source, the overlay interpreter and the environment."""

from __future__ import annotations

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.build import tools
from installkit.build.backend import make_overlay
from installkit.build.edits import apply_edits
from installkit.build.sources import unpack_source
from installkit.build.toolset import link
from installkit.model import digest
from installkit.model.errors import failure
from installkit.model.findings import Finding
from installkit.model.versions import release
from installkit.target.dependencies import Closure, Installed, walk

if TYPE_CHECKING:
    from installkit.steps.build import BuildStep
    from installkit.steps.build_wheel import WheelMaker


def tool_requirements(
    step: BuildStep, *, bare_host: bool = False
) -> tuple[dict[str, Path], list[str]]:
    """The host's programs that will do, and the Python requirements that cover everything else."""
    context = step.context
    wanted = {
        str(name): context.expand(limits)
        for name, limits in step.spec.options.get("tools", {}).items()
    }
    found, from_pypi = tools.host_tools(wanted, None if bare_host else context.host.search)
    # setuptools builds wheels by itself from 70.1 on, which needs Python 3.8.
    basics = (
        ["setuptools>=70.1"]
        if release(context.target.version) >= (3, 8)
        else ["setuptools", "wheel"]
    )
    requires = step.identity().requires()
    if any(requirement.startswith("setuptools") for requirement in requires):
        basics = []
    return found, [*basics, *requires, *from_pypi]


class BuildTools:
    """A build's tools: the host's programs, the target's packages, and wheels for the rest."""

    def __init__(self, step: BuildStep) -> None:
        self._step, self._context = step, step.context
        self.programs, self.requirements = tool_requirements(step)
        wanted = step.spec.options.get("tools", {})
        self.programs_to_fetch = [name for name in wanted if name not in self.programs]
        self._fetched: Closure | None = None

    def _installed(self) -> Installed:
        present = self._context.installed
        return {name: present[name] for name in present if name not in self.programs_to_fetch}

    def fetch(self) -> Closure:
        """The wheels are chosen once, so that the key and the build agree on them."""
        if not self._fetched:
            self._fetched = self._context.supply.gather(
                self._step, self.requirements, self._installed(), fixed=self._step.fixed()
            )
        return self._fetched

    def _at_hand(self) -> Closure:
        supply, fixed = self._context.supply, self._step.fixed()
        return self._fetched or supply.at_hand(self.requirements, self._installed(), fixed)

    def missing(self) -> list[str]:
        """The requirements that only an index can meet."""
        return list(map(str, self._at_hand().unmet))

    def versions(self) -> dict[str, str]:
        """Each tool's version, bar those that are missing. Fetches nothing."""
        return {**self._at_hand().versions, **self._program_versions}

    @cached_property
    def _program_versions(self) -> dict[str, str]:
        return tools.program_versions(self.programs, self._context.host.search)


class Workspace:
    def __init__(self, maker: WheelMaker, folder: Path) -> None:
        self._maker = maker
        self._step = maker.step
        self.folder = folder

    @cached_property
    def root(self) -> Path:
        root = unpack_source(self._maker.source, self.folder / "source")
        edits = self._maker.identity.edits()
        apply_edits(root, edits)
        for edit in edits:
            self._step.log.write(f"edited {edit.file}: {edit.reason}")
        return root

    def must_fetch_tools(self) -> bool:
        context = self._step.context
        return bool(
            walk(self._maker.tools.requirements, context.target, context.installed, {}, ()).unmet
        )

    @cached_property
    def _tools(self) -> tuple[dict[str, Path], list[Path]]:
        """The programs by name, and the cache folders of the wheels that the target lacks."""
        step, context = self._step, self._step.context
        programs = dict(self._maker.tools.programs)
        folders = []
        for wheel in self._maker.tools.fetch().wheels.values():
            name = f"{'-'.join(wheel.name.split('-')[:2])}-{digest.of_file(wheel)[:8]}"
            fill = partial(tools.unpack_tools, [wheel], target=context.target)
            folders.append(tools.provide(name, fill, step.announce, context.supply.hold))
        for name in self._maker.tools.programs_to_fetch:
            if not (program := tools.program_in(folders, name)):
                raise failure(
                    Finding(
                        "tool-missing",
                        "error",
                        f"PyPI's {name} package has no program called {name}",
                    )
                )
            programs[name] = program
        return programs, folders

    @cached_property
    def python(self) -> Path:
        return make_overlay(
            self._step.context.target, [folder / "site" for folder in self._tools[1]], self.folder
        )

    def env(self, jobs: int) -> dict[str, str]:
        maker = self._maker
        for name, program in self._tools[0].items():
            link(self.folder / "bin", name, program)
        base = dict(self._step.context.env)
        base["PATH"] = f"{self.python.parent}:{base.get('PATH', '')}"
        # PYTHONPATH is not inherited: its folders are in the overlay, behind the build tools.
        env = {**maker.toolset.environment(base, self.folder), "PYTHONUNBUFFERED": "1"}
        (self.folder / "tmp").mkdir(exist_ok=True)
        env |= {"TMPDIR": str(self.folder / "tmp"), "GIT_CEILING_DIRECTORIES": str(self.folder)}
        env |= {
            "MAX_JOBS": str(jobs),
            "CMAKE_BUILD_PARALLEL_LEVEL": str(jobs),
            "MAKEFLAGS": f"-j{jobs}",
        }
        # CMake and torch use ccache when it is there; without these, each build's new folder would make it miss.
        env |= {"CCACHE_BASEDIR": str(self.folder), "CCACHE_NOHASHDIR": "1"}
        # CPPFLAGS, because newer setuptools lets CFLAGS replace Python's optimisation flags.
        env["CPPFLAGS"] = "-g" if maker.identity.debug else "-g0"
        stated = maker.identity.env(jobs)
        self._step.log.write(
            "\n".join(f"{name}={value}" for name, value in stated.items()) or "no variables"
        )
        joined: dict[str, str] = {
            name: f"{env[name]} {stated[name]}"
            for name in ("CPPFLAGS", "LDFLAGS")
            if name in stated
        }
        return {**env, **stated, **joined}
