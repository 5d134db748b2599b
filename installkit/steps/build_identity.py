"""Two lists for a build: what makes an install invalid (`inputs`), and what picks a cached wheel (`cache_key`).

A new gcc is in the second alone, and a path is in neither.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from installkit.build.edits import Edit
from installkit.build.environment import keyed
from installkit.build.ops import WantedOps, wanted_ops
from installkit.build.toolset import Toolset
from installkit.build.wheel_cache import BUILD_LOGIC, BuiltWheel
from installkit.host.elf import read_linkage
from installkit.model import digest
from installkit.model.secrets import differing, hidden, is_secret_name, storable
from installkit.model.versions import release
from installkit.recipe.conditions import Condition
from installkit.recipe.facts import FACTS, Role
from installkit.recipe.shapes import yes_or_no
from installkit.recipe.spec import StepSpec
from installkit.recipe.template import expand, references
from installkit.steps.context import Context
from installkit.steps.frameworks import FrameworksStep
from installkit.steps.mpi import MpiStep
from installkit.steps.torch import torch_of
from installkit.target.distributions import canonical
from installkit.target.places import cache_root

_OPAQUE = {
    "torch build": "torch's libraries changed",
    "edits": "the recipe's edits changed",
    "source": "the source changed",
}
_OPAQUE |= {"cpu features": "the CPU is another kind"}


def package_of(context: Context, spec: StepSpec) -> tuple[str, str]:
    name, _, version = context.expand(spec.options["package"]).partition("==")
    return canonical(name.strip()), version.strip()


def _hidden_by_name(name: str, value: str) -> str:
    """A value for a digest. Unlike `storable`, this does not depend on the secrets in the shell."""
    return hidden(value) if is_secret_name(name) else value


class Identity:
    def __init__(self, context: Context, spec: StepSpec) -> None:
        self._context, self._spec = context, spec
        self.package, self.version = package_of(context, spec)
        if self.version == "auto":
            present = [
                distribution.version.partition("+")[0]
                for distribution in context.installed.get(self.package, ())
            ]
            recorded = [
                receipt.version
                for name, receipt in context.receipts.items()
                if name == self.package
            ]
            self.version = (
                *present,
                *recorded,
                context.expand(spec.options.get("default", "auto")),
            )[0]
        earlier = context.recipe.steps[: context.recipe.steps.index(spec)]
        self.against = set(spec.options.get("against", [step.kind for step in earlier]))
        self.frameworks = context.active(FrameworksStep) if "frameworks" in self.against else None
        if self.frameworks and not self.frameworks.has_pytorch():
            self.against.discard("torch")

    def look_up(self, name: str) -> str:
        return self.version if name == "package.version" else self._context.look_up(name)

    def holds(self, conditions: Iterable[Condition]) -> bool:
        return all(condition.holds(self.look_up) for condition in conditions)

    def expand(self, text: str) -> str:
        return expand(text, self.look_up)

    def listed(self, entries: Iterable[Any]) -> list[str]:
        """Of a list whose entries may have conditions, those that apply."""
        entries = [{"name": entry} if isinstance(entry, str) else entry for entry in entries]
        return [
            self.expand(entry["name"]) for entry in entries if self.holds(entry.get("when", ()))
        ]

    def requires(self) -> list[str]:
        return self.listed(self._spec.options.get("requires", ()))

    def limits(self) -> list[Mapping[str, Any]]:
        return [
            limit
            for limit in self._spec.options.get("compatibility", ())
            if self.holds(limit.get("when", ()))
        ]

    def dependencies(self) -> list[str]:
        limits = [self.expand(limit["needs"]) for limit in self.limits()]
        return [*self.listed(self._spec.options.get("dependencies", ())), *limits]

    def prefers_prebuilt(self) -> bool:
        return "prebuilt_when" in self._spec.options and self.holds(
            self._spec.options["prebuilt_when"]
        )

    def ops(self) -> WantedOps | None:
        stated = self._spec.options.get("ops")
        if stated is None:
            return None
        receipt = self._context.receipts.get(self.package)
        return wanted_ops(
            self.expand(stated.get("names", "auto")),
            self.listed(stated.get("default", ())),
            self.listed(stated.get("always", ())),
            receipt.inputs.get("ops", "") if receipt else "",
        )

    def exports(self, facts: Mapping[str, str]) -> dict[str, str]:
        """From the facts that the receipt keeps, so that no toolchain is needed. The cache may be gone any time."""

        def look_up(name: str) -> str:
            recorded = name not in self._context.recipe.vars and name in facts
            return facts[name] if recorded else self.look_up(name)

        blocks = [
            block
            for block in self._spec.export
            if all(condition.holds(look_up) for condition in block.when)
        ]
        values = {
            str(name): expand(text, look_up)
            for block in blocks
            for name, text in block.values.items()
        }
        return {
            name: value
            for name, value in values.items()
            if not value.startswith(f"{cache_root()}/")
        }

    def warnings(self) -> list[str]:
        return [
            block.warning for block in self._spec.env if block.warning and self.holds(block.when)
        ]

    @property
    def sha256(self) -> str:
        stated = self._spec.options.get("sha256", "")
        return str(stated.get(self.version, "") if isinstance(stated, dict) else stated).lower()

    @property
    def local_source(self) -> Path | None:
        stated = self._spec.options.get("source")
        return (
            Path(self._spec.where.file).parent.absolute() / os.path.expanduser(self.expand(stated))
            if stated
            else None
        )

    @property
    def debug(self) -> bool:
        return yes_or_no(self.expand(self._spec.options.get("debug", "no"))) == "yes"

    @property
    def unity(self) -> bool:
        return yes_or_no(self.expand(self._spec.options.get("unity", "no"))) == "yes"

    def edits(self) -> list[Edit]:
        return [edit for when, edit in self._spec.edits if self.holds(when)]

    def env(self, jobs: int) -> dict[str, str]:
        chosen = {
            name: text
            for block in self._spec.env
            if self.holds(block.when)
            for name, text in block.values.items()
        }
        return {
            str(name): expand(
                text,
                lambda used: (
                    str(jobs)
                    if used == "jobs" and used not in self._context.recipe.vars
                    else self.look_up(used)
                ),
            )
            for name, text in chosen.items()
        }

    def names_used(self) -> set[str]:
        blocks = self._spec.env
        conditions = [
            *(c for block in blocks for c in block.when),
            *(c for when, _ in self._spec.edits for c in when),
        ]
        names = {name for condition in conditions for name in condition.names}
        return names | {
            name for block in blocks for text in block.values.values() for name in references(text)
        }

    def uses_cpu_target(self) -> bool:
        return any(name.startswith("cpu.") for name in self.names_used())

    def variables(self) -> dict[str, str]:
        used = self.names_used()
        return {
            name: storable(name, value)
            for name, value in self._context.recipe.vars.items()
            if name in used
        }

    def _shaping(self, roles: Sequence[Role], form: Callable[[str, str], str]) -> dict[str, str]:
        """The edits and variables, with only the facts of these roles filled in."""

        def is_known(name: str) -> bool:
            return name in self._context.recipe.vars or FACTS[name] in roles

        def undecided(when: Sequence[Condition]) -> list[str] | None:
            """None when a condition fails; else those that cannot be judged."""
            judged = [condition for condition in when if all(map(is_known, condition.names))]
            return (
                [str(condition) for condition in when if condition not in judged]
                if self.holds(judged)
                else None
            )

        parts: dict[str, str] = {}
        for block in self._spec.env:
            if (open_conditions := undecided(block.when)) is not None:
                for name, text in block.values.items():
                    value = expand(
                        text, lambda used: self.look_up(used) if is_known(used) else f"${{{used}}}"
                    )
                    parts[" when ".join([f"${name}", *open_conditions])] = form(name, value)
        edits = [
            (undecided(when), edit.file, edit.old, edit.new) for when, edit in self._spec.edits
        ]
        return {**parts, "edits": digest.of_data([edit for edit in edits if edit[0] is not None])}

    def inputs(self) -> dict[str, str]:
        """In the form that is stored, so compare them with `differences`."""
        return self._inputs(storable)

    def _inputs(self, form: Callable[[str, str], str]) -> dict[str, str]:
        context = self._context
        parts = {"package": self.package, "version": self.version, "python": context.target.abi}
        parts["machine"] = os.uname().machine
        if "torch" in self.against and (torch := torch_of(context)):
            parts |= {"torch": torch.version, "torch build": torch.signature}
        parts |= self.frameworks.others() if self.frameworks else {}
        for kind, label, fact in (("cuda", "cuda_archs", "cuda.archs"), ("mpi", "mpi", "mpi")):
            if kind in self.against and (value := context.look_up(fact)) != "none":
                parts[label] = value
        if "cpu.flags" in self.names_used() and "native" in context.look_up("cpu.flags"):
            parts["cpu features"] = digest.of_data(context.host.cpu.features)
        if (local := self.local_source) and local.exists():
            from installkit.build.sources import source_digest

            parts["source"] = source_digest(local)
        elif self.sha256:
            parts["source"] = self.sha256
        if self.debug:
            parts["debug"] = "yes"
        if ops := self.ops():
            parts["ops"] = str(ops)
        return {**parts, **self._shaping([Role.IDENTITY], form)}

    def _platform(self) -> dict[str, str]:
        """What a wheel needs of the host that runs it, beyond its inputs."""
        context = self._context
        parts = {"glibc": context.host.system.glibc}
        if not self.uses_cpu_target():  # then the build may pick its own instructions
            parts["cpu features"] = digest.of_data(context.host.cpu.features)
        step = context.active(MpiStep) if "mpi" in self.against else None
        if step and (mpi := step.running()) and mpi.library:
            linkage, folder = read_linkage(mpi.library), mpi.library.parent
            parts["mpi abi"] = f"{mpi.version} {linkage.soname if linkage else ''}"
            # The one path that shapes a binary: a library outside the loader's folders is found through the RUNPATH.
            if folder.is_relative_to(context.target.prefix.resolve()):
                parts["mpi place"] = "target"
            elif folder not in [path.resolve() for path in context.host.search.library_dirs()]:
                parts["mpi place"] = str(folder)
        return parts

    def portable_key(self) -> str:
        return digest.of_data({**self._inputs(_hidden_by_name), **self._platform()})

    def suits(self, wheel: BuiltWheel) -> bool:
        """Whether a wheel that was built elsewhere is the install that is wanted here."""
        if differing(wheel.inputs, self.inputs()) or not wheel.has_version(self.version):
            return False
        if not all(map(os.path.isdir, wheel.host_dirs)):
            return False
        here = self._platform()
        old_enough = release(wheel.key["glibc"]) <= release(here.pop("glibc"))
        return old_enough and all(wheel.key.get(name) == value for name, value in here.items())

    def cache_key(
        self, tools: Toolset, source_sha256: str, build_tools: Mapping[str, str]
    ) -> dict[str, str]:
        """The key is stored, so whatever might hold a secret is always hidden in it."""
        key = {**self._inputs(lambda _, value: hidden(value)), **self._platform()}
        key["archive"] = source_sha256
        key["requires"] = hidden(" ".join(self.requires()))
        key["with tools"] = digest.of_data(
            self._shaping([Role.IDENTITY, Role.TOOL], _hidden_by_name)
        )
        if tools.archs:
            key["gpu code"] = ";".join(tools.archs)
        key["build logic"] = BUILD_LOGIC
        key["unity"] = "yes" if self.unity else "no"
        key["build tools"] = " ".join(
            f"{name}=={build_tools[name]}" for name in sorted(build_tools)
        )
        key["search paths"] = digest.of_data(keyed(self._context.env))
        for name, tool in (
            ("compiler", tools.compiler),
            ("cuda", tools.toolkit),
            ("nccl", tools.nccl),
        ):
            if tool:
                key[name] = tool.version
        if tools.needs_static_libstdcxx():
            key["libstdc++"] = "static"
        return key

    def as_masked(self, key: Mapping[str, str]) -> dict[str, str]:
        """The key with the digest that the first release took, after it had hidden the secrets."""
        shaping = self._shaping([Role.IDENTITY, Role.TOOL], storable)
        return {**key, "with tools": digest.of_data(shaping)}


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    changed = differing(new, old)
    # A new torch or version brings other changes with it, which would only bury the cause.
    changed = [
        name for name in changed if name in ("version", "torch", "tensorflow", "mxnet", "python")
    ] or changed
    return [
        _OPAQUE.get(name)
        or f"{name.lstrip('$')} {old.get(name, 'none')} -> {new.get(name, 'none')}"
        for name in changed
    ]
