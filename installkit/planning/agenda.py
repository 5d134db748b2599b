"""The steps to plan: a recipe's own, and those that its resolutions add. No recipe is changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING

from installkit.core.records import dataclass
from installkit.index.options import IndexOptions
from installkit.planning.resolution import RecipeBuild, Resolution, Resolutions, TorchWheel
from installkit.recipe import steps
from installkit.recipe.recipe import Recipe
from installkit.recipe.steps import BuildStep, PipStep, RunStep, Step

if TYPE_CHECKING:
    from installkit.index.index_file import Package

TOOLCHAIN_STEPS = (
    steps.FrameworksStep,
    steps.TorchStep,
    steps.CudaStep,
    steps.CompilerStep,
    steps.NcclStep,
    steps.MpiStep,
)


@dataclass(frozen=True)
class Task:
    """One step, with where it comes from."""

    step: Step  # under a name that no other task has
    recipe: Recipe  # that states it
    build: RecipeBuild | None = None  # for a build step
    resolution: Resolution | None = None  # for a pip step, once it is resolved
    index_options: IndexOptions = field(default_factory=IndexOptions)

    @property
    def name(self) -> str:
        return self.step.name


@dataclass(frozen=True)
class Agenda:
    recipe: Recipe
    resolutions: Resolutions
    tasks: Sequence[Task]
    # All builds share one toolchain, so its steps read the variables of every recipe.
    toolchain_variables: Mapping[str, str]

    @property
    def builds(self) -> list[RecipeBuild]:
        return [task.build for task in self.tasks if task.build]

    @property
    def torch(self) -> TorchWheel | None:
        """The torch that a resolution has chosen."""
        chosen = [one.torch for one in self.resolutions.values() if one.torch]
        return chosen[-1] if chosen else None

    @property
    def locked_packages(self) -> list[str]:
        """Those that a lock names. They are taken as they are, whatever else requires of them."""
        locks = [one for one in self.resolutions.values() if one.is_exact]
        return [line.partition("==")[0] for lock in locks for line in lock.requirements]

    @property
    def overrides(self) -> dict[str, bool]:
        return {k: kept for one in self.resolutions.values() for k, kept in one.overrides.items()}

    @property
    def incoming(self) -> dict[str, str]:
        """The version of each wheel that the resolutions install."""
        return {name: wheel.version for name, wheel in self.incoming_wheels.items()}

    @property
    def incoming_wheels(self) -> dict[str, Package]:
        return {wheel.name: wheel for one in self.resolutions.values() for wheel in one.wheels}


def make_agenda(recipe: Recipe, resolutions: Resolutions | None = None) -> Agenda:
    """Put before each resolved pip step its frameworks, its toolchain and its builds."""
    resolutions = resolutions or {}
    names = {step.name for step in recipe.steps}
    kinds = {type(step) for step in recipe.steps}
    tasks = []
    for step in recipe.steps:
        resolution = resolutions.get(step.name)
        if not resolution:
            build = RecipeBuild(recipe, step) if isinstance(step, BuildStep) else None
            tasks.append(Task(step, recipe, build))
            continue
        own = Task(step, recipe, resolution=resolution, index_options=resolution.index_options)
        added = [*_wheels_first(own), *_toolchain(resolution, kinds), *_builds(resolution)]
        for task in added:
            tasks.append(_named_apart(replace(task, index_options=own.index_options), names))
        tasks.append(own)
    return Agenda(recipe, resolutions, tasks, _toolchain_variables(recipe, resolutions))


def _named_apart(task: Task, taken: set[str]) -> Task:
    name = task.name
    while name in taken:
        name += "[pip]"
    taken.add(name)
    return task if name == task.name else replace(task, step=replace(task.step, name=name))


def _wheels_first(own: Task) -> Iterator[Task]:
    """Yield a step for the wheels that must be there before anything is built."""
    resolution = own.resolution
    assert resolution
    recipes = (build.recipe for build in resolution.builds)
    if any(isinstance(step, PipStep) for recipe in recipes for step in recipe.steps):
        # The lock has what that recipe's own pip steps installed.
        label, wheels = "wheels", list(resolution.wheels)
    else:
        label = "frameworks"
        wheels = [one for one in resolution.wheels if one.name in resolution.frameworks]
    if wheels:
        part = Resolution([one.name for one in wheels], wheels=wheels, is_exact=True)
        yield replace(own, step=replace(own.step, name=f"{own.name}[{label}]"), resolution=part)


def _toolchain(resolution: Resolution, kinds: set[type[Step]]) -> list[Task]:
    """Return the first step of each kind that is not among `kinds` yet, and add it to those."""
    stated = [(build.recipe, step) for build in resolution.builds for step in build.recipe.steps]
    if recipe := resolution.torch_recipe:
        stated += [(recipe, step) for step in recipe.steps if isinstance(step, steps.TorchStep)]
    tasks = []
    for kind in TOOLCHAIN_STEPS:
        for owner, step in stated:
            if type(step) is kind and kind not in kinds:
                kinds.add(kind)
                tasks.append(Task(step, owner))
    return tasks


def _builds(resolution: Resolution) -> list[Task]:
    """Return the builds, each with its recipe's commands and the builds that it is against."""
    tasks: list[Task] = []
    seen = {(build.recipe.path, build.step.name) for build in resolution.builds}
    last_of_recipe = {build.recipe.path: build for build in resolution.builds}
    for build in resolution.builds:
        recipe, is_after = build.recipe, False
        for step in recipe.steps:
            if step.name == build.step.name or (build.is_generic and isinstance(step, BuildStep)):
                tasks.append(Task(build.step, recipe, build))
                if last_of_recipe[recipe.path] is not build:
                    break
                is_after = True
            elif (recipe.path, step.name) not in seen:
                is_needed = step.name in build.step.against_builds and not is_after
                if isinstance(step, RunStep) or is_needed:
                    seen.add((recipe.path, step.name))
                    own = RecipeBuild(recipe, step) if isinstance(step, BuildStep) else None
                    tasks.append(Task(step, recipe, own))
    return tasks


def _toolchain_variables(recipe: Recipe, resolutions: Resolutions) -> dict[str, str]:
    """A value that one recipe has changed wins over another's default."""
    values = dict(recipe.vars)
    for resolution in resolutions.values():
        others = [build.recipe for build in resolution.builds]
        others += [resolution.torch_recipe] if resolution.torch_recipe else []
        for other in others:
            for name, value in other.vars.items():
                is_default = name in other.declared and value == other.declared[name].default
                if name not in values or not is_default:
                    values[name] = value
    return values
