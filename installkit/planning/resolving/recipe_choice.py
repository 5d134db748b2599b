"""The recipe by which a package is built."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from installkit.cache.wheels import ANY_VERSION
from installkit.core.build_options import BuildOptions
from installkit.core.errors import RecipeError
from installkit.core.locations import Location
from installkit.core.records import dataclass
from installkit.environment.markers import readable
from installkit.environment.receipts import Receipt
from installkit.environment.snapshot import Snapshot
from installkit.index.graph import closure
from installkit.index.index_file import Package
from installkit.planning.agenda import Agenda, make_agenda
from installkit.planning.inputs import package_of
from installkit.planning.resolution import RecipeBuild, Resolution
from installkit.recipe.loader import load
from installkit.recipe.problems import Where
from installkit.recipe.recipe import Recipe
from installkit.recipe.scope import Scope
from installkit.recipe.shipped import FOLDER, shipped_names
from installkit.recipe.steps import BuildStep, FrameworksStep, Locked, PipStep
from installkit.recipe.template import literal, references

_NO_OPTIONS = BuildOptions()


@dataclass(frozen=True)
class SourceBuild:
    """A package that installkit builds itself."""

    package: str
    version: str  # empty when only the build can tell
    uses_torch: bool = True
    location: Location | None = None  # None for the index's source
    editable: bool = False
    sha256: str = ""
    requires: Sequence[str] = ()  # as its source states them
    locked: Locked | None = None
    stale: str = ""  # the stamp of an install to replace, even if nothing about it has changed

    @classmethod
    def of(cls, receipt: Receipt) -> SourceBuild:
        location = Location.parse(receipt.source) if is_direct(receipt) else None
        return cls(
            package=receipt.package,
            version=receipt.version,
            uses_torch="torch" in receipt.inputs,
            location=location,
            editable="editable" in receipt.inputs,
            sha256="" if location else receipt.source_sha256,
        )

    @property
    def requirement(self) -> str:
        """What `install` takes to build it again."""
        if self.editable:
            return f"-e {self.location}"
        if self.location:
            return f"{self.package} @ {self.location}"
        return f"{self.package}=={self.version}"


def is_direct(receipt: Receipt) -> bool:
    """Whether `install` was given a path or a URL for it."""
    return bool(receipt.requirement) and not receipt.requirement.startswith(f"{receipt.package}==")


def own_step(recipe: Recipe, package: str) -> BuildStep | None:
    builds = (step for step in recipe.steps if isinstance(step, BuildStep))
    return next((one for one in builds if package_of(one, Scope(recipe.vars))[0] == package), None)


@functools.cache
def _shipped(name: str) -> Recipe:
    return load(FOLDER / f"{name}.yaml")


def shipped_recipe(package: str) -> Recipe | None:
    """Return the shipped recipe of this name, if it builds a package of this name."""
    recipe = _shipped(package) if package in shipped_names() else None
    return recipe if recipe and own_step(recipe, package) else None


def buildable_releases(package: str, device: Callable[[], str]) -> str:
    """Return a specifier for the index's releases that are new enough for the recipe."""
    recipe = shipped_recipe(package)
    step = own_step(recipe, package) if recipe else None
    oldest = Scope({}).with_values({"package.source": "index", "package.version": "0"})
    oldest = oldest.with_facts({"torch.device": device})
    certain = [
        limit.needs
        for limit in (step.compatibility if step else ())
        if all(name in oldest.facts for condition in limit.when for name in condition.names)
        if oldest.holds(limit.when)
    ]
    return ",".join(str(one.specifier) for one in readable(certain) if one.name == package)


def _loaded(name: str, settings: Mapping[str, str]) -> Recipe:
    recipe = load(name) if os.path.isabs(name) else _shipped(name)
    changes = {
        variable: value
        for variable, value in settings.items()
        if variable in recipe.declared and value != recipe.vars[variable]
    }
    return load(recipe.path, changes) if changes else recipe


def torch_recipe(settings: Mapping[str, str]) -> Recipe:
    return _loaded("parts/torch", settings)


def is_ours(receipt: Receipt) -> bool:
    """Whether its recipe is one that `install` would use, and not the user's own."""
    return not receipt.recipe or receipt.recipe in shipped_names()


def recipe_build(
    build: SourceBuild,
    settings: Mapping[str, str],
    receipt: Receipt | None,
    given: BuildOptions = _NO_OPTIONS,
) -> RecipeBuild:
    """Return the recipe and the step that build this. It keeps the `receipt`'s choices."""
    earlier = build.locked or receipt
    if build.locked and build.locked.recipe:
        stated = _from_recipe_file(build.locked.recipe, build, settings, earlier)
    elif shipped_recipe(build.package):
        name = receipt.recipe if receipt and receipt.recipe in shipped_names() else build.package
        stated = _from_recipe_file(name, build, settings, earlier)
    else:
        stated = _generic(build, settings)
    return replace(
        stated,
        is_required=True,
        requires=build.requires,
        given=given.over(BuildOptions.from_inputs(earlier.inputs if earlier else {})),
        locked=build.locked,
        stale=build.stale,
    )


def _generic(build: SourceBuild, settings: Mapping[str, str]) -> RecipeBuild:
    """Return the build of a package that has no recipe."""
    if build.uses_torch:
        recipe = _loaded("parts/extension", settings)
    else:
        recipe = Recipe("", "", Path(), {}, [BuildStep("", Where(build.requirement))])
    template = recipe.steps[-1]
    assert isinstance(template, BuildStep)
    step = replace(
        template,
        name=build.package,
        package=f"{build.package}=={ANY_VERSION if build.location else build.version}",
        default=build.version,
        sha256={"": build.sha256} if build.sha256 else {},
        edits=() if build.editable else template.edits,
        source=literal(build.location.url) if build.location else "",
    )
    return RecipeBuild(
        recipe, step, is_generic=True, requirement=build.requirement, editable=build.editable
    )


def _from_recipe_file(
    name: str, build: SourceBuild, settings: Mapping[str, str], earlier: Receipt | Locked | None
) -> RecipeBuild:
    """Return the build by a shipped recipe's name, or by the path of one that a lock names."""
    stated_settings = earlier.settings if earlier else {}
    template = own_step(
        _loaded(name, stated_settings if os.path.isabs(name) else {}), build.package
    )
    if not template:
        raise RecipeError(f"{name} does not build {build.package}")
    # torch is the requirements' to choose, and a configuration file may have gone since.
    choices = [template.ops.config, *template.ops.config_args] if template.ops else []
    not_kept = {"torch", *references(" ".join(choices))}
    kept = {key: value for key, value in stated_settings.items() if key not in not_kept}
    version = dict.fromkeys(references(template.package.partition("==")[2]), build.version)
    recipe = _loaded(name, {**kept, **settings, **version})
    step = own_step(recipe, build.package)
    assert step
    if not build.location:
        if build.sha256 and not step.source:
            step = replace(step, sha256={**step.sha256, build.version: build.sha256})
        return RecipeBuild(recipe, step)
    source = literal(build.location.url)
    if step.source:  # a lock has the commit that the recipe's branch stood for
        return RecipeBuild(recipe, replace(step, source=source) if build.location.is_git else step)
    step = replace(step, source=source, sha256={}, prebuilt_when=None)
    return RecipeBuild(recipe, step, requirement=build.requirement)


def agenda_of(receipt: Receipt) -> Agenda | None:
    """Return the steps that made an install. It raises if the user's own recipe has gone."""
    if receipt.requirement:
        build = recipe_build(SourceBuild.of(receipt), receipt.settings, receipt)
        step = PipStep("", Where(receipt.requirement))
        parent = Recipe("", "", Path(), {}, [step])
        return make_agenda(parent, {step.name: Resolution(builds=[build])})
    if not receipt.recipe:  # version 0.1.0 did not record it
        recipe = shipped_recipe(receipt.package)
        return make_agenda(recipe) if recipe else None
    is_shipped = receipt.recipe in shipped_names()
    path = FOLDER / f"{receipt.recipe}.yaml" if is_shipped else receipt.recipe
    return make_agenda(load(path, receipt.settings))


def framework_wheels(
    builds: Sequence[RecipeBuild], wheels: Sequence[Package], snapshot: Snapshot
) -> list[str]:
    """Return the names of the frameworks among these wheels, and of all that those need."""
    steps = [step for build in builds for step in build.recipe.steps]
    frameworks = [one for step in steps if isinstance(step, FrameworksStep) for one in step.others]
    names = [
        f"{wheel.name}[{one.gpu_extra}]" if one.gpu_extra else wheel.name
        for wheel in wheels
        for one in frameworks
        if re.fullmatch(one.distributions, wheel.name)
    ]
    return list(closure(names, snapshot.target, snapshot.installed, wheels))
