"""Choose the recipe that a remedy names: the one in use, or the one that installed the package."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from functools import partial

from installkit.diagnose.remedies import Destination, RecipeCall, retarget
from installkit.model.errors import RecipeError
from installkit.model.findings import ANY_PACKAGE, Finding, ranked
from installkit.recipe.loader import load
from installkit.recipe.shipped import FOLDER, shipped_names
from installkit.recipe.spec import Recipe
from installkit.recipe.template import expand
from installkit.steps.context import Options
from installkit.steps.origin import changed_settings, reference_to
from installkit.target.distributions import canonical, installed_in
from installkit.target.interpreter import Target
from installkit.target.receipts import load_receipts


def for_target(
    findings: Iterable[Finding],
    recipe: Recipe,
    target: Target,
    options: Options,
) -> list[Finding]:
    """Return the findings with commands that act on this target. A second call changes nothing."""
    flags = ["--wheelhouse", str(options.wheelhouse)] if options.wheelhouse else []
    if options.offline and options.command != "verify":  # verify is offline without being asked
        flags.append("--offline")
    destination = Destination(
        python=target.python,
        prefix=target.prefix,
        find_recipe=partial(_find_recipe, recipe, target),
        created_from=target.created_from,
        source_flags=flags,
    )
    return ranked(retarget(findings, destination))


def _find_recipe(current: Recipe, target: Target, named: str, package: str) -> RecipeCall | None:
    if not package and current.steps and named == current.name:
        return _call(current)
    if package == ANY_PACKAGE:
        if any(step.kind != "run" for step in current.steps):
            return _call(current)
        # Only what is there already: a remedy must not bring in a package that nobody asked for.
        installed = installed_in(target.site_dirs)
        candidates = dict.fromkeys([named, *load_receipts(target), *shipped_names()])
        present = [name for name in candidates if name in installed]
        calls = (_recipe_for(name, name, current, target) for name in present)
        return next(filter(None, calls), None)
    if package:
        return _recipe_for(package, package, current, target)
    shipped = _shipped(named)
    return _recipe_for(_packages(shipped)[-1], named, current, target) if shipped else None


def _recipe_for(package: str, fallback: str, current: Recipe, target: Target) -> RecipeCall | None:
    """Return a recipe that builds the package. `fallback` names a shipped one to try last."""
    if package in _packages(current):
        return _call(current)
    receipt = load_receipts(target).get(package)
    if receipt and receipt.recipe:
        with contextlib.suppress(RecipeError):  # it may have been moved or changed since
            recorded = _shipped(receipt.recipe, receipt.settings)
            recorded = recorded or load(receipt.recipe, receipt.settings)
            if package in _packages(recorded):
                return _call(recorded)
        return None  # any other recipe would replace the user's build by a different one
    shipped = _shipped(fallback)
    return _call(shipped) if shipped and package in _packages(shipped) else None


def _shipped(name: str, settings: dict[str, str] | None = None) -> Recipe | None:
    return load(FOLDER / f"{name}.yaml", settings) if name in shipped_names() else None


def _packages(recipe: Recipe) -> list[str]:
    stated = [step.options["package"] for step in recipe.steps if step.kind == "build"]
    expanded = [expand(text, recipe.vars.__getitem__) for text in stated]
    return [canonical(text.partition("==")[0].strip()) for text in expanded]


def _call(recipe: Recipe) -> RecipeCall:
    return RecipeCall(reference_to(recipe), changed_settings(recipe), list(recipe.declared))
