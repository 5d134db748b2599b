"""The `compiler` step: a gcc that suits the recipe, torch and nvcc, confirmed by a trial build."""

from __future__ import annotations

from pathlib import Path

from installkit.build.toolset import Toolset
from installkit.host.compilers import Compiler, inspect_compiler, locate_compiler
from installkit.host.cuda import Toolkit
from installkit.host.torch import Torch
from installkit.model.errors import PrerequisiteError, refusal
from installkit.steps.base import Undecided, settled
from installkit.steps.choosing import ChoosingStep
from installkit.steps.cuda import CudaStep
from installkit.steps.torch import TorchStep, torch_of
from installkit.toolchain.choice import Choice, Objection
from installkit.toolchain.compiler import CompilerNeeds, choose_compiler, no_compiler
from installkit.toolchain.cpu import CpuTarget, choose_cpu_target


class CompilerStep(ChoosingStep):
    place_fact = "compiler.cxx"
    place_option = "cxx"

    def named_place(self) -> Path | None:
        named = self.option("cxx", "auto")
        return (
            None
            if named == "auto"
            else locate_compiler(str(Path(named).expanduser()), self.context.host.search)
        )

    @settled
    def cpu(self) -> CpuTarget:
        installed = list(map(int, self.context.recorded("cpu.level")))
        return choose_cpu_target(self.option("cpu_arch", "auto"), self.context.host.cpu, installed)

    def _torch(self) -> Torch | None:
        try:
            return torch_of(self.context) if self.context.active(TorchStep) else None
        except PrerequisiteError:
            return None

    def _toolkit(self) -> tuple[Toolkit | None, list[str]]:
        """Without a toolkit the compiler is still checked, so that both faults are reported together."""
        try:
            cuda = self.context.active(CudaStep)
            return (cuda.chosen(), list(cuda.needs().archs)) if cuda else (None, [])
        except (PrerequisiteError, Undecided):
            return None, []

    @settled
    def chosen(self) -> Compiler:
        from installkit.build.trial import Trial

        context, named, torch = self.context, self.named_place(), self._torch()
        toolkit, archs = self._toolkit()
        needs = CompilerNeeds(self.option("gcc"), torch, toolkit)

        def try_out(compiler: Compiler) -> Objection | None:
            toolset = Toolset(context.target, context.host.search, compiler, torch, toolkit, archs)
            return (
                None
                if context.doomed
                else Trial(toolset, context.clean_env, context.scratch, self.log).compiler()
            )

        compilers = (
            [inspect_compiler(named, "cxx", context.host.search)]
            if named
            else context.host.compilers
        )
        choice = choose_compiler(compilers, needs).confirmed(try_out)
        passed_over = choice.passed_over
        if not choice.best:
            from installkit.steps.provisions import compiler_provision

            folder = self.provided(
                compiler_provision(self, needs), no_compiler(choice, needs, context.host.system)
            )
            fetched = choose_compiler(
                [inspect_compiler(folder / "bin/g++", "provided", context.host.search)], needs
            ).confirmed(try_out)
            choice = Choice(fetched.suitable, [*choice.rejected, *fetched.rejected])
        if not choice.best:
            raise refusal(no_compiler(choice, needs, context.host.system))
        self.note_choice(choice.best, passed_over)
        return choice.best

    def fact(self, name: str) -> str:
        if name.startswith("cpu."):
            return str(getattr(self.cpu(), name.partition(".")[2]))
        return str(getattr(self.chosen(), name.partition(".")[2]))
