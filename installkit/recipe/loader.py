"""Read a recipe and all that it includes, and check it against the variables in force."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from installkit.build.edits import Edit
from installkit.recipe import grammar, shipped
from installkit.recipe.conditions import Condition
from installkit.recipe.document import Fields, Text, Value, read_document
from installkit.recipe.names import Uses, bind_variables, check_uses
from installkit.recipe.problems import Problems, Where
from installkit.recipe.shapes import Reading
from installkit.recipe.spec import ProofSpec, Recipe, Settings, StepSpec, Variable

MOST_INCLUDE_DEPTH = 16
_ONLY_FOR = {
    "env": ("run", "build"),
    "verify": ("run", "build"),
    "timeout": ("run", "build"),
    "export": ("build",),
    "with": ("include",),
}


def load(reference: str | os.PathLike[str], settings: Mapping[str, object] | None = None) -> Recipe:
    path, notice = shipped.locate(os.fspath(reference))
    if not path:
        raise shipped.not_found(os.fspath(reference))
    loader = _Loader()
    top = loader.include(path, [], ())
    declared = {name: variable for name, variable in loader.declared.items() if name not in loader.fixed}
    if not loader.whole:  # the names that a missing part would have declared are not mistakes
        loader.problems.raise_any()
    values = {**bind_variables(declared, settings or {}, loader.problems), **loader.fixed}
    check_uses(loader.uses, loader.steps, values, settings or {}, loader.problems)
    loader.problems.raise_any()
    notices = [*filter(None, [notice]), *loader.notices]
    name, description = str(top.get("name", path.stem)), str(top.get("description", ""))
    return Recipe(name, description, path.absolute(), values, loader.steps, declared, notices, loader.files)


class _Loader:
    def __init__(self) -> None:
        self.problems = Problems()
        self.uses = Uses()
        self.declared: dict[str, Variable] = {}
        self.fixed: dict[str, str] = {}
        self.steps: list[StepSpec] = []
        self.notices: list[str] = []
        self.files: list[Path] = []
        self.whole = True
        self._reading = Reading(self.problems, self.uses.templates, self.uses.conditions)
        self._included: set[tuple[str, tuple[Condition, ...]]] = set()
        self._named: dict[str, Where] = {}

    def include(self, path: Path, chain: list[str], when: tuple[Condition, ...]) -> dict[str, Any]:
        """A file that several recipes include contributes its steps once."""
        if (os.path.realpath(path), when) in self._included:
            return {}
        self._included.add((os.path.realpath(path), when))
        document = self._read(path)
        stated = document.get(Text("format")) if isinstance(document, Fields) else None
        if isinstance(stated, Text) and stated.isdecimal() and stated.lstrip("0") not in ("", "1"):
            self.problems.add(stated.where, f"has format {stated}, and this installkit reads format 1", "Upgrade it.")
            document = None
        top: dict[str, Any] | None = None
        if document is not None:
            top = grammar.RECIPE.read(document, "the recipe", self._reading)
        if top is None:
            self.whole = False
            return {}
        for name, entry in top.get("vars", {}).items():
            self._declare(name, entry)
        for entry in top["steps"]:
            self._add(entry, [*chain, os.path.realpath(path)], when)
        return top

    def _read(self, path: Path) -> Value | None:
        self.files.append(Path(os.path.abspath(path)))
        return read_document(path, self.problems, trusted=self.files[-1].is_relative_to(shipped.FOLDER))

    def _declare(self, name: Text, entry: Any) -> None:
        """The including recipe's default wins; what it leaves unsaid comes from the included one."""
        if name == "python":
            self.problems.add(name.where, "${python} is the target's interpreter", "Give this variable another name.")
        entry = {"default": entry} if isinstance(entry, str) else entry
        outer = self.declared.get(name, Variable(entry["default"]))
        description, choices = (
            outer.description or entry.get("description", ""),
            outer.choices or entry.get("choices", ()),
        )
        self.declared[name] = Variable(outer.default, description, choices)

    def _add(self, entry: dict[str, Any], chain: list[str], outer: tuple[Condition, ...]) -> None:
        where: Where = entry["@"]
        kind = next(key for key in (*grammar.STEPS, "include") if key in entry)
        for key, kinds in _ONLY_FOR.items():
            if key in entry and kind not in kinds:
                self.problems.add(
                    where, f"'{key}' has no meaning beside '{kind}'", f"It goes with: {', '.join(kinds)}."
                )
        when = (*outer, *entry.get("when", ()))
        if kind == "include":
            self._add_included(entry, chain, when)
            return
        name = str(entry.get("name", kind))
        if "name" not in entry and kind in ("run", "build"):
            self.problems.add(where, "this step has no name", "Add `name:`.")
        elif name in self._named:
            self.problems.add(where, f"a step named '{name}' is already at {self._named[name]}", "Rename one of them.")
        self._named.setdefault(name, where)
        proofs = [self._proof(proof) for proof in entry.get("verify", ())]
        edits = self._edits(entry[kind].get("edits", ())) if kind == "build" else []
        timeout, retries = entry.get("timeout", ""), entry.get("retries", "")
        env, export = (self._settings(entry.get(key, {})) for key in ("env", "export"))
        for path in (variable for block in export for variable in block.values if variable == "PATH"):
            self.problems.add(
                getattr(path, "where", where), "PATH cannot be exported", "Activation and `exec` manage it."
            )
        self.steps.append(StepSpec(name, kind, entry[kind], where, when, env, timeout, retries, proofs, edits, export))

    def _add_included(self, entry: dict[str, Any], chain: list[str], when: tuple[Condition, ...]) -> None:
        reference, path = entry["include"], self._locate(entry["include"])
        if path and os.path.realpath(path) in chain:
            cycle = " -> ".join(map(os.path.basename, [*chain, str(path)]))
            self.problems.add(reference.where, f"the includes form a cycle: {cycle}", "Remove one of them.")
        elif len(chain) > MOST_INCLUDE_DEPTH:
            self.problems.add(
                reference.where, f"includes nest deeper than the limit of {MOST_INCLUDE_DEPTH}", "Flatten them."
            )
            self.problems.raise_any()
        elif path:
            self.include(path, chain, when)
            for name, value in entry.get("with", {}).items():
                bound = bind_variables(self.declared, {name: value}, self.problems, name.where)
                self.fixed[name] = bound.get(name, value)

    def _locate(self, reference: Text) -> Path | None:
        beside = Path(reference.where.file).parent
        path, notice = shipped.locate(reference, beside)
        self.notices += filter(None, [notice])
        if not path:
            self.whole = False
            self.problems.add(
                reference.where, f"there is no file {beside / reference}", "Paths start at the file that names them."
            )
        return path

    def _settings(self, env: Any) -> list[Settings]:
        blocks: list[dict[str, Any]] = [{"set": env}] if isinstance(env, dict) else env
        self.uses.settings += [pair for block in blocks for pair in block["set"].items()]
        return [Settings(block["set"], block.get("when", ()), block.get("warning", "")) for block in blocks]

    def _proof(self, entry: dict[str, Any]) -> ProofSpec:
        kind = next(key for key in grammar.PROOFS if key in entry)
        name = str(entry.get("name", kind))
        return ProofSpec(
            name, kind, entry[kind], entry.get("when", ()), entry.get("timeout", ""), entry.get("gpu", "no")
        )

    def _edits(self, entries: Any) -> list[tuple[Sequence[Condition], Edit]]:
        if isinstance(entries, Text):
            path = self._locate(entries)
            document = self._read(path) if path else None
            entries = grammar.EDITS.read(document, "the edits", self._reading) if document is not None else ()
        return [
            (
                entry.get("when", ()),
                Edit(*(str(entry[key]) for key in ("file", "old", "new", "reason", "@"))),
            )
            for entry in entries or ()
        ]
