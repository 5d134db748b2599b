"""What a build step asks for: the inputs that an install must match to be valid.

The compiler is not among them, so a new gcc rebuilds nothing. It is in the cache key alone.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.builder.ops import Configured, WantedOps, read_config, wanted_ops
from installkit.cache.folders import cache_root
from installkit.cache.wheels import ANY_VERSION, READS, TAGS, BuiltWheel, suits_any_cpu
from installkit.core import digest
from installkit.core.records import dataclass
from installkit.core.secrets import differing, hidden, is_secret_name, storable
from installkit.core.versions import release
from installkit.environment.distributions import canonical
from installkit.environment.snapshot import Snapshot
from installkit.host.elf import read_linkage
from installkit.host.mpi import Mpi, cuda_switches
from installkit.host.resources import COMPILER_BYTES
from installkit.planning.agenda import Agenda
from installkit.planning.inputs import Options, Services, package_of, version_of
from installkit.planning.resolution import RecipeBuild
from installkit.planning.stack import Stack
from installkit.recipe.facts import Role, role
from installkit.recipe.scope import Scope
from installkit.recipe.steps import BuildStep, Limit, When
from installkit.recipe.template import expand, references
from installkit.toolchain.archs import nearest_known, ordered, parse_archs, without_ptx

if TYPE_CHECKING:
    from installkit.core.locations import Location
    from installkit.planning.remote import RemoteSource

Form = Callable[[str, str], str]  # from a variable's name and value to what is stored of it


def hidden_by_name(name: str, value: str) -> str:
    """Unlike `storable`, this does not depend on which secrets are in the shell."""
    return hidden(value) if is_secret_name(name) else value


@dataclass(frozen=True)
class BuildSpec:
    """One build step, read against a stack. A property raises Undecided while a part is."""

    step: BuildStep
    stated: RecipeBuild
    package: str
    version: str
    scope: Scope
    stack: Stack
    snapshot: Snapshot
    services: Services
    against_builds: Sequence[BuildSpec] = ()

    @property
    def options(self) -> Options:
        return self.stack.inputs.options

    @property
    def must_build(self) -> bool:
        """Whether no cached wheel may serve."""
        stated = self.stated
        return self.options.force or stated.editable or bool(stated.stale and self.location)

    @property
    def not_dependencies(self) -> list[str]:
        """The packages that are never counted among its dependencies."""
        return [self.package, "torch"] if self.is_against("torch") else [self.package]

    @property
    def dropped_requirements(self) -> list[str]:
        return list(map(canonical, self.scope.listed(self.step.drop_requirements)))

    def is_against(self, kind: str) -> bool:
        chosen = self.stack.frameworks if "frameworks" in self.step.against else None
        if kind == "torch" and chosen and not chosen.pytorch:
            return False
        return kind in self.step.against

    @property
    def mpi(self) -> Mpi | None:
        return self.stack.mpi.running.get() if self.stack.mpi and self.is_against("mpi") else None

    @property
    def sha256(self) -> str:
        return (self.step.sha256.get(self.version) or self.step.sha256.get("", "")).lower()

    @cached_property
    def location(self) -> Location | None:
        """Where the source is, unless it is the index's."""
        if not (stated := self.scope.expand(self.step.source)):
            return None
        from installkit.core.locations import Location  # most builds have none

        return Location.parse(stated, self.step.source_base)

    @property
    def local_source(self) -> Path | None:
        return self.location.path if self.location else None

    @property
    def folder(self) -> Path | None:
        """The source, if it is a folder of the user's."""
        return self.local_source if self.local_source and self.local_source.is_dir() else None

    @property
    def is_reinstalled(self) -> bool:
        """Whether the install that must be replaced, whatever its state, is still there."""
        present = self.snapshot.installed.get(self.package)
        return bool(self.stated.stale and present and present[0].stamp == self.stated.stale)

    @property
    def remote(self) -> RemoteSource | None:
        if not self.location or self.location.path:
            return None
        from installkit.planning.remote import RemoteSource  # slow to import

        location = replace(self.location, sha256=self.location.sha256 or self.sha256)
        return RemoteSource(
            location,
            str(self.location),
            self.step.name,
            self.snapshot,
            self.options,
            self.services,
        )

    @cached_property
    def source_digest(self) -> str:
        """Identifies a source that is not the index's."""
        if self.remote:
            return self.remote.pin()
        if not self.local_source or not self.local_source.exists():
            return ""
        from installkit.builder.sources import SourceFolder, open_source

        if self.stated.editable:
            return SourceFolder(self.local_source).digest_of_build_inputs()
        found = self.services.once(self.local_source, open_source(self.local_source).digest)
        locked = self.stated.locked.inputs.get("source") if self.stated.locked else None
        if self.folder and locked and locked != found:
            is_older = SourceFolder(self.folder).digest_with_data() == locked
            return locked if is_older else found
        return found

    def changed_read(self, facts: Mapping[str, str]) -> str | None:
        """Say what has changed, of all that the build with these facts read."""
        if TAGS in facts and self.remote and self.remote.tags() not in (None, facts[TAGS]):
            return "its commit has other tags"
        if not self.folder or self.package in self.options.just_built:
            return None
        from installkit.builder import reads

        look = partial(reads.first_change, facts, self.folder)
        return self.services.once(["reads", self.folder, facts.get(READS)], look)

    @property
    def patches(self) -> list[Path]:
        return list(map(Path, self.scope.listed(self.step.patches)))

    @property
    def expected_version(self) -> str:
        """Empty when only the build can tell."""
        return self.step.default if self.version == ANY_VERSION else self.version

    @cached_property
    def configured(self) -> Configured:
        stated = self.step.ops
        if not stated or not stated.config_script:
            return Configured()
        name, others = self.scope.expand(stated.config), map(self.scope.expand, stated.config_args)
        path = "none" if name in ("none", "") else os.path.abspath(os.path.expanduser(name))
        if path == "none" and not stated.config_args:
            return Configured()
        read = partial(read_config, stated.config_script, path, *others)
        return self.services.once(read.args, read)

    @property
    def job_bytes(self) -> int:
        stated = self.scope.expand(self.step.memory)
        return int(float(stated) * 1e9) if stated else COMPILER_BYTES

    def own_archs(self, archs: Sequence[str]) -> list[str]:
        """Return what is compiled for these GPUs, where the source has only some architectures."""
        known = parse_archs(",".join(self.step.archs))
        if not known:
            return list(archs)
        return ordered(nearest_known(without_ptx(arch), known) for arch in archs)

    @property
    def limits(self) -> list[Limit]:
        return [limit for limit in self.step.compatibility if self.scope.holds(limit.when)]

    @property
    def dependencies(self) -> list[str]:
        """The requirements that the recipe adds to the wheel's own."""
        limits = [self.scope.expand(limit.needs) for limit in self.limits]
        return [*self.scope.listed(self.step.dependencies), *limits]

    @property
    def prefers_prebuilt(self) -> bool:
        return self.step.prebuilt_when is not None and self.scope.holds(self.step.prebuilt_when)

    @property
    def ops(self) -> WantedOps | None:
        stated = self.step.ops
        earlier = self.stated.locked or self.snapshot.receipts.get(self.package)
        if not stated:
            return None
        return wanted_ops(
            asked=self.scope.expand(stated.names),
            default=self.scope.listed(stated.default),
            always=self.scope.listed(stated.always),
            installed=earlier.inputs.get("ops", "") if earlier else "",
            configured=self.configured.ops,
        )

    @property
    def config_settings(self) -> dict[str, str]:
        stated = self.step.config_settings
        return {str(name): self.scope.expand(text) for name, text in stated.items()}

    def exports(self, facts: Mapping[str, str]) -> dict[str, str]:
        """Read from a receipt's facts, so no toolchain is needed. The cache may go at any time."""
        values = self.scope.with_values(facts).settings(self.step.export)
        needs_cuda = self.step.cuda_aware_mpi_when
        if needs_cuda is not None and self.scope.holds(needs_cuda):
            values = {**cuda_switches(facts.get("mpi", "")), **values}
        in_cache = f"{cache_root()}/"
        return {
            name: value
            for name, value in values.items()
            if not value.startswith(in_cache) and not (value == "none" and "none" in facts.values())
        }

    @cached_property
    def names_used(self) -> set[str]:
        """The variables and facts that shape the build."""
        conditions = [block.when for block in self.step.env] + [when for when, _ in self.step.edits]
        names = {name for when in conditions for condition in when for name in condition.names}
        texts = [text for block in self.step.env for text in block.values.values()]
        return names.union(*map(references, texts))

    @property
    def uses_cpu_target(self) -> bool:
        return any(name.startswith("cpu.") for name in self.names_used)

    def variables(self) -> dict[str, str]:
        values = self.scope.variables
        return {name: storable(name, values[name]) for name in values if name in self.names_used}

    def inputs(self, form: Form = storable) -> dict[str, str]:
        """Compare these with `secrets.differing`, as a value may be hidden."""
        scope, stack = self.scope, self.stack
        inputs = {"package": self.package, "version": self.version}
        inputs |= {"python": self.snapshot.target.abi, "machine": os.uname().machine}
        if self.is_against("torch") and (torch := stack.torch.torch.get()):
            inputs |= {"torch": torch.version, "torch build": torch.signature}
        if self.is_against("frameworks") and stack.frameworks:
            inputs |= stack.frameworks.frameworks.get().others
        for kind, name, fact in (("cuda", "cuda_archs", "cuda.archs"), ("mpi", "mpi", "mpi")):
            if self.is_against(kind) and (value := scope.look_up(fact)) != "none":
                inputs[name] = value
        inputs.update(other.as_input() for other in self.against_builds)
        if "cpu.flags" in self.names_used and "native" in scope.look_up("cpu.flags"):
            inputs["cpu features"] = digest.of_data(self.snapshot.host.cpu.features)
        if source := self.source_digest or self.sha256:
            inputs["source"] = source
        if self.location and self.location.subdirectory:
            inputs["subdirectory"] = self.location.subdirectory
        if self.stated.editable:
            inputs["editable"] = str(self.local_source)
        if self.patches:
            inputs["patches"] = digest.of_data(list(map(digest.of_file, self.patches)))
        if scope.switch(self.step.debug) == "yes":
            inputs["debug"] = "yes"
        if dropped := scope.listed(self.step.drop_flags):
            inputs["dropped flags"] = ", ".join(dropped)
        if self.ops:
            inputs["ops"] = str(self.ops)
        for name, value in self.config_settings.items():
            inputs[f"setting {name}"] = form(name, value)
        inputs |= self.stated.given.as_inputs(form)
        return {**inputs, **self.edits_and_env([Role.IDENTITY], form)}

    def as_input(self) -> tuple[str, str]:
        """Return the name and the value under which a build against this one records it."""
        identity = digest.of_data(self.inputs(hidden_by_name))[:8]
        return f"build of {self.package}", f"{self.version} ({identity})"

    def edits_and_env(self, roles: Sequence[Role], form: Form) -> dict[str, str]:
        """Return the edits and variables, with only the facts of these roles filled in."""

        def is_known(name: str) -> bool:
            return name in self.scope.variables or role(name) in roles

        def look_up(name: str) -> str:
            return self.scope.look_up(name) if is_known(name) else f"${{{name}}}"

        def undecided(when: When) -> list[str] | None:
            """Return the conditions that cannot be judged, or None when another fails."""
            judged = [condition for condition in when if all(map(is_known, condition.names))]
            rest = [str(condition) for condition in when if condition not in judged]
            return rest if self.scope.holds(judged) else None

        parts = {}
        for block in self.step.env:
            if (conditions := undecided(block.when)) is not None:
                for name, text in block.values.items():
                    label = " when ".join([f"${name}", *conditions])
                    parts[label] = form(name, expand(text, look_up))
        edits = [(undecided(when), edit.file, edit.old, edit.new) for when, edit in self.step.edits]
        return {**parts, "edits": digest.of_data([edit for edit in edits if edit[0] is not None])}

    def platform(self, *, any_cpu: bool = False) -> dict[str, str]:
        """Return what a wheel needs of the host that runs it, beyond its inputs.

        A build may pick its own instructions. `any_cpu` is for one that was seen to pick none.
        """
        host, mpi = self.snapshot.host, self.mpi
        needs = {"glibc": host.system.glibc}
        if not any_cpu and not self.uses_cpu_target:  # a CPU target is among the inputs
            needs["cpu features"] = digest.of_data(host.cpu.features)
        if mpi and mpi.library:
            linkage, folder = read_linkage(mpi.library), mpi.library.parent
            needs["mpi abi"] = f"{mpi.version} {linkage.soname if linkage else ''}"
            # The one path that shapes a binary: outside the loader's folders, it is in the RUNPATH.
            if folder.is_relative_to(self.snapshot.target.home.resolve()):
                needs["mpi place"] = "provided"
            elif folder.is_relative_to(self.snapshot.target.prefix.resolve()):
                needs["mpi place"] = "target"
            elif folder not in [path.resolve() for path in host.search.library_dirs()]:
                needs["mpi place"] = str(folder)
        return needs

    def portable_key(self, *, any_cpu: bool = False) -> str:
        return digest.of_data({**self.inputs(hidden_by_name), **self.platform(any_cpu=any_cpu)})

    def store_keys(self) -> list[str]:
        """Return the keys under which a store may have the wheel, in the order to ask for them."""
        return list(dict.fromkeys([self.portable_key(any_cpu=True), self.portable_key()]))

    def is_met_by(self, wheel: BuiltWheel) -> bool:
        """Whether a wheel that was built earlier or elsewhere is the one that is wanted here."""
        if differing(wheel.inputs, self.inputs()) or not wheel.has_version(self.version):
            return False
        here = self.platform(any_cpu=suits_any_cpu(wheel.facts))
        old_enough = release(wheel.key["glibc"]) <= release(here.pop("glibc"))
        same_platform = all(wheel.key.get(name) == value for name, value in here.items())
        can_run = old_enough and same_platform and all(map(os.path.isdir, wheel.host_dirs))
        return can_run and not self.changed_read(wheel.facts)


def build_specs(agenda: Agenda, stack: Stack) -> dict[str, BuildSpec]:
    """Return the spec of each build, by its task's name."""
    snapshot, specs = stack.inputs.snapshot, {}
    as_written: dict[tuple[Path, str], BuildSpec] = {}
    for task in agenda.tasks:
        step, stated = task.step, task.build
        if not stated or not isinstance(step, BuildStep):
            continue
        scope, services = stack.scope_of(task.recipe), stack.inputs.services
        package, version = package_of(step, scope)[0], version_of(step, scope, snapshot, services)
        own_facts = {
            "package.name": package,
            "package.version": version,
            "package.source": "named" if step.source else "index",
        }
        specs[task.name] = as_written[task.recipe.path, stated.step.name] = BuildSpec(
            step=step,
            stated=stated,
            package=package,
            version=version,
            scope=scope.with_values(own_facts),
            stack=stack,
            snapshot=snapshot,
            services=services.looking_in(task.index_options),
            against_builds=[as_written[task.recipe.path, name] for name in step.against_builds],
        )
    return specs
