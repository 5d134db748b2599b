"""Each part of the stack: its lazy choices, and the facts that it gives a recipe."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from installkit.builder.toolset import Toolset, shell_safe_path
from installkit.core.errors import refusal
from installkit.core.records import dataclass
from installkit.diagnose.findings import error
from installkit.environment.snapshot import Snapshot
from installkit.host.compilers import Compiler
from installkit.host.cuda import Toolkit
from installkit.host.mpi import Mpi
from installkit.host.nccl import Nccl
from installkit.host.torch import Torch
from installkit.planning import cuda, mpi
from installkit.planning.agenda import Agenda
from installkit.planning.compiler import named_compiler, pick_compiler
from installkit.planning.inputs import Mode, Options, Services, named_place
from installkit.planning.lazy import Lazy, Undecided, known
from installkit.planning.resolution import RecipeBuild, TorchWheel
from installkit.planning.torch import WantedTorch, torch_by_table
from installkit.recipe.scope import Facts, Scope
from installkit.recipe.steps import CompilerStep, CudaStep, MpiStep, NcclStep, TorchStep
from installkit.toolchain.archs import base_arch, parse_archs, without_ptx
from installkit.toolchain.choice import Objection
from installkit.toolchain.cpu import CpuTarget, choose_cpu_target
from installkit.toolchain.cuda import CudaUser, ToolkitNeeds


@dataclass(frozen=True)
class PlanInputs:
    """What every part is chosen from."""

    agenda: Agenda
    snapshot: Snapshot
    options: Options
    services: Services
    # The facts of how the recipe's packages were built before, here or for the wheelhouse.
    earlier_builds: Sequence[Mapping[str, str]] = ()

    def recorded(self, fact: str) -> list[str]:
        return [facts[fact] for facts in self.earlier_builds if fact in facts]


@dataclass(frozen=True)
class TorchPart:
    wanted: WantedTorch
    wheel: Lazy[TorchWheel | None]  # to install
    torch: Lazy[Torch | None]  # what builds will meet
    is_other_than_stated: bool = False  # the torch that is being looked at is not the recipe's

    def facts(self, snapshot: Snapshot) -> Facts:
        facts = torch_facts(lambda: self.torch.get() or Torch(""), snapshot)
        if not self.wanted.version and not self.torch.get():
            facts = dict.fromkeys(facts, lambda: None)
        return {**facts, "torch.device": lambda: self.wanted.device}


def torch_facts(torch: Callable[[], Torch], snapshot: Snapshot) -> Facts:
    future_folder = f"{snapshot.target.scheme['platlib']}/torch"
    return {
        "torch.version": lambda: torch().version,
        "torch.cuda": lambda: torch().cuda or None,
        "torch.cxx_standard": lambda: torch().cxx_standard,
        "torch.cxx11_abi": lambda: int(torch().cxx11_abi),
        "torch.dir": lambda: torch().folder or future_folder,
    }


def kept_torch(torch: Torch | None, snapshot: Snapshot) -> TorchPart:
    """Return the part for a recipe with no torch step."""
    on_gpu = torch and torch.cuda and snapshot.host.gpus.devices
    return TorchPart(WantedTorch(None, "cuda" if on_gpu else "cpu"), known(None), known(torch))


def torch_part(step: TorchStep, wanted: WantedTorch, scope: Scope, given: PlanInputs) -> TorchPart:
    snapshot, options, services = given.snapshot, given.options, given.services
    if not wanted.version or options.mode is Mode.INSPECT:
        kept = replace(wanted, version=None)
        return TorchPart(kept, known(None), known(snapshot.torch), bool(wanted.version))
    if not options.asks_indexes or "torch" in options.skip:
        expected = torch_by_table(wanted, snapshot.host.gpus)
        return TorchPart(wanted, known(None), known(expected))

    def find() -> TorchWheel:
        from installkit.planning.torch_wheel import TorchOffers

        root, reporter = scope.expand(step.index), services.reporter(step.name)
        return (
            given.agenda.torch
            or TorchOffers(wanted, root, snapshot, services.index, reporter).best()
        )

    wheel = Lazy(step.name, lambda: services.retrying(step.name, find))
    return TorchPart(wanted, wheel, Lazy(step.name, lambda: wheel.result().torch))


@dataclass(frozen=True)
class CudaPart:
    wanted_archs: Lazy[list[str]]  # these identify an install, and need no toolkit
    archs: Lazy[list[str]]  # what the toolkit compiles for them
    toolkit: Lazy[Toolkit]
    named: Path | None

    @property
    def tool(self) -> Lazy[Toolkit]:
        return self.toolkit

    def known_archs(self) -> list[str]:
        """Return the architectures to report, without looking for a toolkit."""
        return self.archs.result() if self.toolkit.is_known() else self.wanted_archs.result()

    def facts(self, services: Services) -> Facts:
        return {
            **self.arch_facts(self.wanted_archs),
            "cuda.version": lambda: self.toolkit.get().version,
            "cuda.home": lambda: shell_safe_path(self.toolkit.get().home, services.scratch()),
        }

    @staticmethod
    def arch_facts(archs: Lazy[list[str]]) -> Facts:
        """They leave PTX out, so that an install without it stays valid."""

        def numbers() -> str:
            found = (base_arch(arch).replace(".", "") for arch in archs.get())
            return ",".join(dict.fromkeys(found))

        return {
            "cuda.archs": lambda: ";".join(map(without_ptx, archs.get())),
            "cuda.arch_numbers": numbers,
            "gpu.oldest_arch": lambda: base_arch(archs.get()[0]),
            "gpu.newest_arch": lambda: base_arch(archs.get()[-1]),
        }


def cuda_part(
    step: CudaStep,
    scope: Scope,
    framework: Callable[[], CudaUser | None],
    given: PlanInputs,
    builds: Sequence[RecipeBuild],
    *,
    has_torch_step: bool,
) -> CudaPart:
    def pick_wanted_archs() -> list[str]:
        recorded = [
            facts.get("cuda.wanted_archs") or facts.get("cuda.archs", "")
            for facts in given.earlier_builds
        ]
        gpus, reporter = given.snapshot.host.gpus, given.services.reporter(step.name)
        asked, built = scope.expand(step.archs), parse_archs(";".join(recorded))
        return cuda.pick_archs(asked, built, gpus, reporter, force=given.options.force)

    def needs() -> ToolkitNeeds:
        found = framework()
        if not found or not found.cuda:
            if has_torch_step:
                raise Undecided("torch has no CUDA")  # that step reports it
            summary = "The toolkit is chosen to suit a CUDA build of torch, and there is none"
            remedy = "Put a `torch: {cuda: required}` step before this one."
            raise refusal(error("torch-cpu-only", summary, remedy=remedy))
        return ToolkitNeeds(
            framework=found,
            archs=wanted.or_none() or (),
            limits=scope.expand(step.version),
            takes_nearest_archs=scope.expand(step.archs) == "auto",
            mixable=cuda.mixable_minors(builds, scope, given.snapshot, given.services),
        )

    def pick_toolkit() -> Toolkit:
        return cuda.pick_toolkit(step, scope, needs(), given.snapshot, given.services)

    def pick_archs() -> list[str]:
        asked, chosen = wanted.result(), toolkit.or_none()
        return needs().archs_for(chosen) if chosen else asked

    wanted, toolkit = Lazy(step.name, pick_wanted_archs), Lazy(step.name, pick_toolkit)
    return CudaPart(
        wanted_archs=wanted,
        archs=Lazy(step.name, pick_archs),
        toolkit=toolkit,
        named=named_place(scope.expand(step.home)),
    )


@dataclass(frozen=True)
class CompilerPart:
    cpu: Lazy[CpuTarget]
    compiler: Lazy[Compiler]
    named: Path | None

    @property
    def tool(self) -> Lazy[Compiler]:
        return self.compiler

    def facts(self) -> Facts:
        return {
            "cpu.level": lambda: self.cpu.get().level,
            "cpu.flags": lambda: self.cpu.get().flags,
            "compiler.version": lambda: self.compiler.get().version,
            "compiler.cxx": lambda: self.compiler.get().cxx,
            "compiler.cc": lambda: self.compiler.get().cc,
        }


def compiler_part(
    step: CompilerStep,
    scope: Scope,
    torch: TorchPart | None,
    gpu: CudaPart | None,
    given: PlanInputs,
) -> CompilerPart:
    snapshot = given.snapshot

    def pick_cpu() -> CpuTarget:
        levels = list(map(int, given.recorded("cpu.level")))
        return choose_cpu_target(scope.expand(step.cpu_arch), snapshot.host.cpu, levels)

    def pick() -> Compiler:
        toolkit = gpu.toolkit.or_none() if gpu else None
        others = Toolset(
            target=snapshot.target,
            search=snapshot.host.search,
            torch=torch.torch.or_none() if torch else None,
            toolkit=toolkit,
            archs=(gpu.archs.or_none() or ()) if gpu and toolkit else (),
        )
        return pick_compiler(step, scope, others, snapshot, given.services)

    named = named_compiler(step, scope, snapshot.host.search)
    return CompilerPart(Lazy(step.name, pick_cpu), Lazy(step.name, pick), named)


@dataclass(frozen=True)
class NcclPart:
    nccl: Lazy[Nccl]
    view: Lazy[Path]
    named: Path | None

    @property
    def tool(self) -> Lazy[Nccl]:
        return self.nccl

    def facts(self) -> Facts:
        return {"nccl.version": lambda: self.nccl.get().version, "nccl.home": self.view.get}


def nccl_part(
    step: NcclStep,
    scope: Scope,
    framework: Callable[[], CudaUser | None],
    gpu: CudaPart | None,
    given: PlanInputs,
) -> NcclPart:
    def pick() -> Nccl:
        toolkit = gpu.toolkit.or_none() if gpu else None
        reporter = given.services.reporter(step.name)
        return cuda.pick_nccl(step, scope, framework(), toolkit, given.snapshot, reporter)

    nccl = Lazy(step.name, pick)
    view = Lazy(step.name, lambda: cuda.nccl_view(nccl.get(), given.services.scratch() / "nccl"))
    return NcclPart(nccl, view, named_place(scope.expand(step.home)))


@dataclass(frozen=True)
class MpiPart:
    wanted: mpi.WantedMpi
    running: Lazy[Mpi | None]
    building: Lazy[Mpi | None]

    def facts(self, snapshot: Snapshot) -> Facts:
        def running(name: str) -> object:
            return getattr(self.running.get(), name, None) or None

        return {
            "mpi": lambda: running("kind"),
            "mpi.major": lambda: str(running("version") or "").partition(".")[0] or None,
            "mpi.version": lambda: running("version"),
            "mpi.home": lambda: running("home"),
            "mpi.launcher": lambda: running("launcher"),
            "mpi.on_loader_path": lambda: mpi.is_on_loader_path(self.running.get(), snapshot),
            "mpi.cxx": lambda: getattr(self.building.get(), "cxx", None),
            "mpi.cc": lambda: getattr(self.building.get(), "cc", None),
        }


def mpi_part(
    step: MpiStep,
    wanted: mpi.WantedMpi,
    compiler: CompilerPart | None,
    given: PlanInputs,
    *,
    has_bundled: bool,
) -> MpiPart:
    snapshot, services = given.snapshot, given.services

    def try_out(candidate: Mpi) -> Objection | None:
        from installkit.builder.trial import Trial
        from installkit.proofs.launching import launch_env

        chosen = compiler.compiler.or_none() if compiler else None
        if not chosen:
            return None
        tools = Toolset(snapshot.target, snapshot.host.search, chosen, mpi=candidate)
        trial = Trial(tools, snapshot.env, services.scratch(), services.reporter(step.name).log)
        env = launch_env(snapshot, candidate, trial.folder)
        on_gpu = wanted.needs.cuda_aware and bool(snapshot.host.gpus.devices)
        key = [chosen, candidate.launcher, candidate.flags, on_gpu]
        return services.once(key, lambda: trial.mpi(env, on_gpu=on_gpu))

    chooser = mpi.MpiChooser(wanted, snapshot, services, step.name, try_out)

    def pick_running() -> Mpi | None:
        judged = [] if given.options.force else given.recorded("mpi.passed_over")
        passed_over = bool(judged) and (
            has_bundled or mpi.launchers_digest(snapshot.host.search) in judged
        )
        earlier = [*(one.facts for one in snapshot.receipts.values()), *given.earlier_builds]
        return chooser.running(earlier, passed_over=passed_over)

    running = Lazy(step.name, pick_running)
    return MpiPart(wanted, running, Lazy(step.name, lambda: chooser.building(running.result())))
