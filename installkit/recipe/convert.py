"""Turn stated steps into typed ones."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from installkit.builder.edits import Edit
from installkit.core.wording import suggestion
from installkit.recipe import aliases, grammar, steps
from installkit.recipe.named_files import Files
from installkit.recipe.problems import Problems
from installkit.recipe.shapes import yes_or_no
from installkit.recipe.shipped import FOLDER
from installkit.recipe.stated import Keys, StatedStep
from installkit.recipe.template import expand, literal
from installkit.recipe.values import Text

_TOOLCHAIN = (steps.TorchStep, steps.CompilerStep, steps.CudaStep, steps.NcclStep, steps.MpiStep)
_SCRIPT_KEYS = ("args", "env", "ranks", "alone", "every_gpu", "hosts", "job", "launcher", "device")
_AGAINST = ("frameworks", "torch", "cuda", "nccl", "mpi")


def _only(keys: Keys, *names: str) -> Keys:
    return {name: keys[name] for name in names if name in keys}


def _fields(keys: Keys) -> Keys:
    """Return a record's keys, without its position."""
    return {name: value for name, value in keys.items() if name != "@"}


def _settings(blocks: Sequence[Keys]) -> list[steps.Settings]:
    return [steps.Settings(block["set"], **_only(block, "when", "warning")) for block in blocks]


def _entries(stated: Sequence[str | Keys]) -> list[steps.Entry]:
    records = [{"name": entry} if isinstance(entry, str) else entry for entry in stated]
    return [steps.Entry(record["name"], **_only(record, "when")) for record in records]


def _edit(keys: Keys) -> tuple[steps.When, Edit]:
    texts = {name: str(keys[name]) for name in ("file", "old", "new", "reason")}
    optional = yes_or_no(keys.get("optional", "no")) == "yes"
    return keys.get("when", ()), Edit(**texts, origin=str(keys["@"]), optional=optional)


class Converter:
    """Converts a recipe's steps, in their order."""

    def __init__(self, files: Files, values: Mapping[str, str], problems: Problems) -> None:
        self._files = files
        self._values = values
        self._problems = problems
        self._earlier: list[StatedStep] = []

    def step(self, stated: StatedStep) -> steps.Step:
        keys = stated.keys
        common: Keys = {"name": stated.name, "where": stated.where, "when": stated.when}
        common |= _only(keys, "retries")
        step: steps.Step
        if stated.kind == "run":
            step = steps.RunStep(argv=keys["run"], **self._work(keys), **common)
        elif stated.kind == "build":
            step = steps.BuildStep(**self._build(keys), **self._work(keys), **common)
        elif stated.kind == "pip":
            base = Path(stated.where.file).parent.absolute()
            step = steps.PipStep(**_fields(keys["pip"]), base=base, **common)
        elif stated.kind == "frameworks":
            step = steps.FrameworksStep(**self._frameworks(keys["frameworks"]), **common)
        else:
            kind = next(kind for kind in _TOOLCHAIN if kind.kind == stated.kind)
            step = kind(**_fields(keys[stated.kind]), **common)
        self._earlier.append(stated)
        return step

    def _value(self, text: str) -> str:
        """Expand text that may only use variables. An unknown one is reported elsewhere."""
        return expand(text, lambda name: self._values.get(name, ""))

    def _work(self, keys: Keys) -> Keys:
        proofs = [proof for stated in keys.get("verify", ()) for proof in self._proofs(stated)]
        return {"env": _settings(keys["env"]), "verify": proofs, **_only(keys, "timeout")}

    def _build(self, keys: Keys) -> Keys:
        fields = _fields(keys["build"])
        fields.pop("variables", None)
        fields |= self._against(fields.get("against"))
        fields["export"] = _settings(keys["export"])
        fields["edits"] = [_edit(edit) for edit in fields.get("edits", ())]
        limits = fields.get("compatibility", ())
        fields["compatibility"] = [steps.Limit(**_fields(limit)) for limit in limits]
        for name, kind in (("libraries", steps.Library), ("cuda_minors", steps.CudaMinors)):
            fields[name] = [kind(**_fields(record)) for record in fields.get(name, ())]
        for name in ("requires", "dependencies", "drop_requirements", "drop_flags"):
            fields[name] = _entries(fields.get(name, ()))
        fields["units"] = list(map(_fields, fields.get("units", ())))
        fields["patches"] = [
            replace(entry, text=literal(str(self._files.use(cast(Text, entry.text)))))
            for entry in _entries(fields.get("patches", ()))
        ]
        for name, reference in _only(fields, "probe", "causes", "adapter").items():
            fields[name] = self._files.use(reference)
        if isinstance(fields.get("sha256"), str):
            fields["sha256"] = {"": fields["sha256"]}
        if "source" in keys:  # an including recipe's, in place of all that the index has
            fields |= {"source": keys["source"], "sha256": {}, "prebuilt_when": None}
        named_at = fields["source"].where if "source" in fields else keys["@"]
        fields["source_base"] = Path(named_at.file).parent.absolute()
        if "ops" in fields:
            fields["ops"] = self._ops(fields["ops"])
        return fields

    def _against(self, names: Sequence[Any] | None) -> Keys:
        if names is None:
            return {"against": list(dict.fromkeys(step.kind for step in self._earlier))}
        builds = [step.name for step in self._earlier if step.kind == "build"]
        # `build` also stands for the latest of `build[pkg=a]` and `build[pkg=b]`.
        by_name = {key: name for name in builds for key in (name.partition("[")[0], name)}
        others = [name for name in names if name not in _AGAINST]
        for name in others:
            if name not in by_name:
                cause = f"against cannot be '{name}', which is no earlier build step"
                self._problems.add(name.where, cause, suggestion(name, [*_AGAINST, *builds]))
        return {
            "against": [str(name) for name in names if name in _AGAINST],
            "against_builds": [by_name[name] for name in others if name in by_name],
        }

    def _ops(self, keys: Keys) -> steps.Ops:
        script = FOLDER / aliases.OPS_SCRIPT
        if "script" in keys:
            script = self._files.use(keys["script"])
        return steps.Ops(
            script=script,
            default=_entries(keys.get("default", ())),
            always=_entries(keys.get("always", ())),
            config_script=self._files.use(keys["config_script"])
            if "config_script" in keys
            else None,
            **_only(keys, "names", "config", "config_args"),
        )

    def _frameworks(self, keys: Keys) -> Keys:
        supported = {**_only(keys, *aliases.FRAMEWORK_KEYS), **keys.get("supported", {})}
        others = [
            steps.Framework(**_fields(other), supported=supported.get(other["name"], ""))
            for other in keys["others"]
        ]
        known = ["auto", "pytorch", "torch", *(other.name for other in others)]
        for name in (*re.findall(r"\w+", self._value(keys.get("names", ""))), *supported):
            if name not in known:
                cause = f"frameworks cannot be '{name}'"
                self._problems.add(keys["@"], cause, suggestion(name, known))
        return {"others": others, **_only(keys, "names")}

    def _proofs(self, keys: Keys) -> Sequence[steps.Proof]:
        kind = next(key for key in grammar.PROOFS if key in keys)
        common = _only(keys, "when", "timeout", "gpu")
        if kind == "script":
            return [self._script(keys, common)]
        for key in _only(keys, *_SCRIPT_KEYS):
            cause = f"'{key}' has no meaning beside '{kind}'"
            self._problems.add(keys["@"], cause, "It goes with: script.")
        name, stated = str(keys.get("name", kind)), keys[kind]
        if kind == "run":
            return [steps.RunProof(name, argv=stated, **common)]
        if kind == "import":
            return [steps.ImportProof(name, module=stated, **common)]
        stated = {"args": stated} if isinstance(stated, list) else stated
        base = steps.ScriptProof(name, **_only(stated, "args", "device"), **common)
        choices = _only(stated, "controller", "framework")
        chosen = {key: self._value(text) for key, text in choices.items()}
        return [_shipped(proof) for proof in aliases.script_proofs(kind, base, chosen)]

    def _script(self, keys: Keys, common: Keys) -> steps.ScriptProof:
        script = self._files.use(keys["script"])
        fields = _only(keys, *_SCRIPT_KEYS)
        fields["env"] = _settings(fields.get("env", ()))
        launcher = fields.get("launcher", ())
        if launcher and launcher[0].endswith(".py"):
            fields |= {"launcher_script": self._files.use(launcher[0]), "launcher": launcher[1:]}
        if job := fields.get("job"):
            fields["hosts"] = "yes"
            fields["job"] = steps.Job(
                launcher=self._files.use(job["launcher"]),
                picks_interface=yes_or_no(job.get("picks_interface", "no")) == "yes",
                settings_file=str(job.get("settings_file", "")),
            )
        name = str(keys.get("name", script.stem))
        return steps.ScriptProof(name, script=script, **fields, **common)


def _shipped(proof: steps.ScriptProof) -> steps.ScriptProof:
    launcher = FOLDER / proof.launcher_script if proof.launcher_script else None
    return replace(proof, script=FOLDER / proof.script, launcher_script=launcher)
