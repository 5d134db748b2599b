"""What each command does with its arguments."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from installkit.engine import api
from installkit.model.events import Listener
from installkit.model.report import Report
from installkit.recipe.grammar import json_schema
from installkit.recipe.shipped import shipped_names


@dataclass
class Answer:
    report: Report
    text: str | None = None  # for a person, in place of the report's closing line
    data: dict[str, Any] = field(default_factory=dict)  # further keys of the JSON object


def _common(args: Namespace, on_event: Listener) -> dict[str, Any]:
    return {"python": args.python, "venv": args.venv, "vars": dict(args.set), "on_event": on_event}


def _sources(args: Namespace) -> dict[str, Any]:
    return {"offline": args.offline, "wheelhouse": args.wheelhouse}


def apply(args: Namespace, on_event: Listener) -> Answer:
    options = {"force": args.force, "require_proofs": args.require_proofs, **_sources(args)}
    return Answer(api.apply(args.recipe, **options, **_common(args, on_event)))


def plan(args: Namespace, on_event: Listener) -> Answer:
    return Answer(api.plan(args.recipe, force=args.force, **_sources(args), **_common(args, on_event)))


def verify(args: Namespace, on_event: Listener) -> Answer:
    return Answer(api.verify(args.recipe, require_proofs=args.require_proofs, **_common(args, on_event)))


def recipes(args: Namespace, _: Listener) -> Answer:
    lines, listed = [], []
    for recipe in map(api.load_recipe, [args.recipe] if args.recipe else shipped_names()):
        lines.append(f"{recipe.name}: {recipe.description}")
        for name, variable in recipe.declared.items():
            choices = f" ({', '.join(variable.choices)})" if variable.choices else ""
            lines.append(f"    {f'{name}={variable.default}':24} {variable.description}{choices}".rstrip())
        lines.append("")
        variables = {
            name: {**vars(variable), "choices": list(variable.choices)} for name, variable in recipe.declared.items()
        }
        listed.append(
            {"name": recipe.name, "description": recipe.description, "path": str(recipe.path), "vars": variables}
        )
    return Answer(Report("recipes"), "\n".join(lines).rstrip(), {"recipes": listed})


def schema(_: Namespace, __: Listener) -> Answer:
    return Answer(Report("schema"), json.dumps(json_schema(), indent=2), {"schema": json_schema()})


HANDLERS: dict[str, Callable[[Namespace, Listener], Answer]] = {
    handler.__name__: handler for handler in (apply, plan, verify, recipes, schema)
}
