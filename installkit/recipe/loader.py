"""Read a recipe and all that it includes, and check it against the variables in force."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from installkit.build.edits import Edit
from installkit.recipe import grammar, shipped
from installkit.recipe.conditions import Condition
from installkit.recipe.document import Fields, Text, Value, read_document, text_at
from installkit.recipe.includes import Include, Scopes
from installkit.recipe.names import Uses, bind_variables, check_uses
from installkit.recipe.problems import Problems, Where
from installkit.recipe.shapes import Reading
from installkit.recipe.spec import ProofSpec, Recipe, Settings, StepSpec, Variable
from installkit.recipe.template import references

MOST_INCLUDE_DEPTH = 16
MOST_REPEATS = 500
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
    problems, settings = loader.problems, settings or {}
    top = loader.include(path, Include(os.path.realpath(path)))
    if not loader.whole:  # the names that a missing part would have declared are not mistakes
        problems.raise_any()
    scopes = Scopes(loader.includes, loader.fixed, loader.uses, problems)
    steps = scopes.steps(loader.steps)
    declared = scopes.settable(loader.declared)
    values = {**bind_variables(declared, settings, problems), **scopes.internal()}
    for variable, value in scopes.shared().items():
        if variable in loader.declared:
            alone = {variable: loader.declared[variable]}
            values |= bind_variables(alone, {variable: value}, problems, value.where)
    _check_names(steps, problems)
    check_uses(scopes.uses(loader.uses), steps, values, settings, problems)
    scopes.check_clashes(values)
    problems.raise_any()
    notices = [*filter(None, [notice]), *dict.fromkeys(loader.notices)]
    name, description = str(top.get("name", path.stem)), str(top.get("description", ""))
    return Recipe(
        name=name,
        description=description,
        path=path.absolute(),
        vars=values,
        steps=steps,
        declared=declared,
        notices=notices,
        files=loader.files,
    )


def _check_names(steps: Sequence[StepSpec], problems: Problems) -> None:
    named: dict[str, Where] = {}
    for step in steps:
        if step.name in named:
            cause = f"a step named '{step.name}' is already at {named[step.name]}"
            problems.add(step.where, cause, "Rename one of them.")
        elif step.name:
            named[step.name] = step.where


def _merged(outer: Variable | None, inner: Variable) -> Variable:
    """The including recipe's default wins; what it leaves unsaid comes from the included one."""
    outer = outer or inner
    description = outer.description or inner.description
    return Variable(outer.default, description, outer.choices or inner.choices)


@dataclass
class _File:
    """A recipe file, which is read once however often it is included."""

    top: dict[str, Any]
    variables: dict[str, Variable] = field(default_factory=dict)  # with those of its includes
    steps: dict[int, StepSpec] = field(default_factory=dict)  # by position


class _Loader:
    def __init__(self) -> None:
        self.problems = Problems()
        self.uses = Uses()
        self.declared: dict[str, Variable] = {}
        self.fixed: dict[int, str] = {}  # the checked form of each `with` value, by its id
        self.includes: list[Include] = []
        self.steps: list[tuple[StepSpec, Include]] = []
        self.notices: list[str] = []
        self.files: list[Path] = []
        self.whole = True
        self._reading = Reading(self.problems, self.uses.templates, self.uses.conditions)
        self._parsed: dict[str, _File] = {}
        self._included: set[object] = set()

    def include(self, path: Path, include: Include) -> dict[str, Any]:
        """Add a file's steps, unless it was included with the same conditions and values."""
        if include.file not in self._parsed:
            self._parsed[include.file] = self._parse(path)
        file = self._parsed[include.file]
        include.declares = list(file.top.get("vars", ()))
        self.includes.append(include)
        key = (include.file, include.when, frozenset(include.bindings().items()))
        if key in self._included:
            return file.top
        self._included.add(key)
        for position, entry in enumerate(file.top.get("steps", ())):
            kind = self._kind(entry)
            if kind == "include":
                self._add_included(entry, include)
                continue
            if position not in file.steps:
                file.steps[position] = self._step(entry, kind)
            self.steps.append((file.steps[position], include))
        return file.top

    def _parse(self, path: Path) -> _File:
        document = self._read(path)
        stated = document.get(Text("format")) if isinstance(document, Fields) else None
        if isinstance(stated, Text) and stated.isdecimal() and stated.lstrip("0") not in ("", "1"):
            self.problems.add(
                stated.where,
                f"has format {stated}, and this installkit reads format 1",
                "Upgrade it.",
            )
            document = None
        top: dict[str, Any] | None = None
        if document is not None:
            top = grammar.RECIPE.read(document, "the recipe", self._reading)
        if top is None:
            self.whole = False
            return _File({})
        declarations = top.get("vars", {}).items()
        return _File(top, {name: self._declare(name, entry) for name, entry in declarations})

    def _read(self, path: Path) -> Value | None:
        self.files.append(Path(os.path.abspath(path)))
        return read_document(
            path, self.problems, trusted=self.files[-1].is_relative_to(shipped.FOLDER)
        )

    def _declare(self, name: Text, entry: Any) -> Variable:
        if name == "python":
            self.problems.add(
                name.where,
                "${python} is the target's interpreter",
                "Give this variable another name.",
            )
        entry = {"default": entry} if isinstance(entry, str) else entry
        description, choices = entry.get("description", ""), entry.get("choices", ())
        variable = Variable(entry["default"], description, choices)
        self.declared[name] = _merged(self.declared.get(name), variable)
        return variable

    def _kind(self, entry: dict[str, Any]) -> str:
        kind = next(key for key in (*grammar.STEPS, "include") if key in entry)
        for key, kinds in _ONLY_FOR.items():
            if key in entry and kind not in kinds:
                self.problems.add(
                    entry["@"],
                    f"'{key}' has no meaning beside '{kind}'",
                    f"It goes with: {', '.join(kinds)}.",
                )
        return kind

    def _step(self, entry: dict[str, Any], kind: str) -> StepSpec:
        where: Where = entry["@"]
        when = tuple(entry.get("when", ()))
        name = str(entry.get("name", "" if kind in ("run", "build") else kind))
        if not name:
            self.problems.add(where, "this step has no name", "Add `name:`.")
        proofs = [self._proof(proof) for proof in entry.get("verify", ())]
        edits = self._edits(entry[kind].get("edits", ())) if kind == "build" else []
        timeout, retries = entry.get("timeout", ""), entry.get("retries", "")
        env, export = (self._settings(entry.get(key, {})) for key in ("env", "export"))
        for path in (
            variable for block in export for variable in block.values if variable == "PATH"
        ):
            self.problems.add(
                getattr(path, "where", where),
                "PATH cannot be exported",
                "Activation and `exec` manage it.",
            )
        return StepSpec(
            name=name,
            kind=kind,
            options=entry[kind],
            where=where,
            when=when,
            env=env,
            timeout=timeout,
            retries=retries,
            verify=proofs,
            edits=edits,
            export=export,
        )

    def _add_included(self, entry: dict[str, Any], parent: Include) -> None:
        reference, path = entry["include"], self._locate(entry["include"])
        chain = [outer.file for outer in parent.lineage()]
        if path and os.path.realpath(path) in chain:
            cycle = " -> ".join(map(os.path.basename, [*chain, str(path)]))
            self.problems.add(
                reference.where, f"the includes form a cycle: {cycle}", "Remove one of them."
            )
        elif len(chain) > MOST_INCLUDE_DEPTH:
            self.problems.add(
                reference.where,
                f"includes nest deeper than the limit of {MOST_INCLUDE_DEPTH}",
                "Flatten them.",
            )
            self.problems.raise_any()
        elif len(self._included) - len(self._parsed) > MOST_REPEATS:
            cause = f"files are included again more than the limit of {MOST_REPEATS} times"
            self.problems.add(reference.where, cause, "Split the recipe.")
            self.problems.raise_any()
        elif path:
            when = (*parent.when, *entry.get("when", ()))
            given = {
                name: self._passed_on(value, parent)
                for name, value in entry.get("with", {}).items()
            }
            include = Include(os.path.realpath(path), parent, when, given)
            self.include(path, include)
            own, outer = (self._parsed[one.file].variables for one in (include, parent))
            for name, variable in own.items():
                outer[name] = _merged(outer.get(name), variable)
            self._check_fixed(include)

    def _passed_on(self, value: Text, parent: Include) -> Text:
        """Fill in the variables that an outer `with` has fixed. Any other `${...}` is plain text."""
        fixed, passed = parent.bindings(), str(value)
        for name in references(value):
            if name in fixed:
                passed = passed.replace(f"${{{name}}}", fixed[name])
            elif name in self.declared:
                cause = f"`with` cannot pass on '{name}', as no outer `with` has fixed it"
                self.problems.add(
                    value.where, cause, "Give both variables one name, and leave out the `with`."
                )
        return value if passed == value else text_at(passed, value.where)

    def _check_fixed(self, include: Include) -> None:
        """Check each value by the included file's choices: another file's may differ."""
        declared = {**self.declared, **self._parsed[include.file].variables}
        outer = [self._parsed[one.file].top.get("vars", {}) for one in include.lineage()[:-1]]
        for name, value in include.given.items():
            if any(name in variables for variables in outer):  # an including file's choices win
                declared[name] = self.declared[name]
            known = {str(name): declared[name]} if name in declared else self.declared
            bound = bind_variables(known, {name: value}, self.problems, name.where)
            self.fixed[id(value)] = bound.get(name, value)

    def _locate(self, reference: Text) -> Path | None:
        beside = Path(reference.where.file).parent
        path, notice = shipped.locate(reference, beside)
        self.notices += filter(None, [notice])
        if not path:
            self.whole = False
            self.problems.add(
                reference.where,
                f"there is no file {beside / reference}",
                "Paths start at the file that names them.",
            )
        return path

    def _settings(self, env: Any) -> list[Settings]:
        blocks: list[dict[str, Any]] = [{"set": env}] if isinstance(env, dict) else env
        self.uses.settings += [pair for block in blocks for pair in block["set"].items()]
        return [
            Settings(block["set"], block.get("when", ()), block.get("warning", ""))
            for block in blocks
        ]

    def _proof(self, entry: dict[str, Any]) -> ProofSpec:
        kind = next(key for key in grammar.PROOFS if key in entry)
        name = str(entry.get("name", kind))
        return ProofSpec(
            name,
            kind,
            entry[kind],
            entry.get("when", ()),
            entry.get("timeout", ""),
            entry.get("gpu", "no"),
        )

    def _edits(self, entries: Any) -> list[tuple[Sequence[Condition], Edit]]:
        if isinstance(entries, Text):
            path = self._locate(entries)
            document = self._read(path) if path else None
            entries = (
                grammar.EDITS.read(document, "the edits", self._reading)
                if document is not None
                else ()
            )
        return [
            (
                entry.get("when", ()),
                Edit(*(str(entry[key]) for key in ("file", "old", "new", "reason", "@"))),
            )
            for entry in entries or ()
        ]
