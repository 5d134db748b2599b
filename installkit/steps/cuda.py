"""The `cuda` step: the GPU architectures to build for, and the toolkit that suits them and torch."""

from __future__ import annotations

from installkit.build.toolset import Toolset, shell_safe_path
from installkit.host.cuda import Toolkit, inspect_toolkit
from installkit.host.torch import Torch
from installkit.model.errors import PrerequisiteError, refusal
from installkit.model.findings import Finding
from installkit.steps.base import Undecided, settled
from installkit.steps.choosing import ChoosingStep
from installkit.steps.torch import torch_of
from installkit.toolchain.archs import (
    base_arch,
    choose_archs,
    missing_ptx,
    parse_archs,
    runs_on,
    with_ptx,
    without_ptx,
)
from installkit.toolchain.choice import Choice, Objection
from installkit.toolchain.compiler import CompilerNeeds, choose_compiler
from installkit.toolchain.cuda import ToolkitNeeds, choose_toolkit, no_toolkit


class CudaStep(ChoosingStep):
    place_fact = "cuda.home"

    @settled
    def archs(self) -> list[str]:
        """What a build is told to compile, and its receipt then records."""
        gpus = self.context.host.gpus
        installed = parse_archs(";".join(self.context.recorded("cuda.archs")))
        chosen = choose_archs(self.option("archs", "auto"), installed, gpus.archs)
        if not chosen:
            raise refusal(self._no_archs())
        if (missing := missing_ptx(chosen, installed)) and not self.context.options.force:
            summary = f"The earlier build is not known to have the PTX of {', '.join(missing)}"
            remedy = "PTX alone causes no rebuild. The next build has it; --force makes one now."
            self.context.note(Finding("ptx-not-built", "warning", summary, (), remedy))
        archs = with_ptx(chosen)
        if left_out := [gpu for gpu in gpus.archs if not runs_on(archs, gpu)]:
            named = ";".join(chosen)
            summary = f"cuda_archs={named} leaves out this host's GPU ({', '.join(left_out)})"
            self.context.note(
                Finding(
                    "no-kernel-image",
                    "warning",
                    summary,
                    (),
                    "Add it, unless this build is for other hosts.",
                )
            )
        return archs

    def _machine_code(self) -> list[str]:
        """An install is identified by these, so that one without PTX stays valid."""
        return [without_ptx(arch) for arch in self.archs()]

    def _no_archs(self) -> Finding:
        return Finding(
            "no-gpu-visible-at-build",
            "error",
            "There is no GPU here to take the architecture from: set cuda_archs",
            (),
            "Name the GPUs that will run this, as in --set cuda_archs=9.0 (H100) or cuda_archs=8.0,8.6 (A100, A40). "
            "This command on a GPU node prints the number.",
            ["nvidia-smi --query-gpu=compute_cap --format=csv,noheader"],
        )

    def survey(self) -> None:
        self.archs()

    def torch(self) -> Torch:
        torch = torch_of(self.context)
        if torch and torch.cuda:
            return torch
        if any(step.spec.kind == "torch" for step in self.context.steps):
            raise Undecided("torch has no CUDA")  # that step reports it
        remedy = "Put a `torch: {cuda: required}` step before this one."
        raise refusal(
            Finding(
                "torch-cpu-only",
                "error",
                "The toolkit is chosen to suit a CUDA build of torch, and there is none",
                (),
                remedy,
            )
        )

    def needs(self) -> ToolkitNeeds:
        try:
            archs = self._machine_code()
        except PrerequisiteError:
            archs = []  # the survey has reported it; a missing toolkit is worth reporting too
        return ToolkitNeeds(self.torch(), archs, self.option("version"))

    @settled
    def choice(self) -> Choice[Toolkit]:
        from installkit.build.trial import missing_cuda_headers

        context, needs, home = self.context, self.needs(), self.named_place()
        toolkits = (
            [inspect_toolkit(home.resolve(), "cuda_home", context.host.search)]
            if home
            else context.host.toolkits
        )

        def has_compiler(toolkit: Toolkit) -> bool:
            return bool(
                choose_compiler(
                    context.host.compilers, CompilerNeeds("", needs.torch, toolkit)
                ).best
            )

        def is_partial(toolkit: Toolkit) -> Objection | None:
            return missing_cuda_headers(
                Toolset(context.target, context.host.search, torch=needs.torch, toolkit=toolkit)
            )

        return choose_toolkit(toolkits, needs, has_compiler).confirmed(is_partial)

    @settled
    def chosen(self) -> Toolkit:
        choice, needs, host = self.choice(), self.needs(), self.context.host
        toolkit = choice.best
        if not toolkit:
            from installkit.steps.provisions import cuda_provision, toolkit_in

            lack = no_toolkit(choice, needs, host.system)
            # A fetched toolkit would have dropped that architecture just the same.
            provision = None if lack.id == "cuda-arch-unsupported" else cuda_provision(self, needs)
            toolkit = inspect_toolkit(
                toolkit_in(self.provided(provision, lack)), "provided", host.search
            )
            if objection := needs.object_to(toolkit):
                raise refusal(
                    no_toolkit(
                        Choice([], [(toolkit, objection), *choice.rejected]), needs, host.system
                    )
                )
        self.note_choice(toolkit, choice.passed_over)
        return toolkit

    def describe(self) -> str:
        return f"{super().describe()}; architectures {', '.join(self.archs())}"

    def fact(self, name: str) -> str:
        if name == "cuda.archs":
            return ";".join(self._machine_code())
        if name == "cuda.arch_numbers":
            return ",".join(
                dict.fromkeys(base_arch(arch).replace(".", "") for arch in self.archs())
            )
        toolkit = self.chosen()
        return (
            toolkit.version
            if name == "cuda.version"
            else str(shell_safe_path(toolkit.home, self.context.scratch))
        )
