"""The `nccl` step."""

from __future__ import annotations

from pathlib import Path

from installkit.build.toolset import link
from installkit.host.nccl import Nccl, find_nccls, inspect_nccl
from installkit.model.errors import PrerequisiteError, refusal
from installkit.steps.base import Undecided, settled
from installkit.steps.choosing import ChoosingStep
from installkit.steps.cuda import CudaStep
from installkit.steps.torch import torch_of
from installkit.toolchain.nccl import choose_nccl, no_nccl


class NcclStep(ChoosingStep):
    place_fact = "nccl.home"

    def _cuda_home(self) -> Path | None:
        try:
            cuda = self.context.active(CudaStep)
            return cuda.chosen().home if cuda else None
        except (PrerequisiteError, Undecided):
            return None

    @settled
    def chosen(self) -> Nccl:
        context, home, torch = self.context, self.named_place(), torch_of(self.context)
        if not torch or not torch.cuda or not (torch.folder or home):
            raise Undecided("a CUDA build of torch brings its own NCCL")
        found = (
            [inspect_nccl(home, "nccl_home")]
            if home
            else find_nccls(context.host.search, self._cuda_home())
        )
        choice = choose_nccl(found, self.option("version"), torch.cuda)
        if not choice.best:
            raise refusal(no_nccl(choice, torch.cuda, str(context.target.python)))
        self.note_choice(choice.best, choice.passed_over)
        return choice.best

    @settled
    def _view(self) -> Path:
        """One include/ and one lib/ with a libnccl.so, whatever the real layout; a wheel has only libnccl.so.2."""
        nccl, view = self.chosen(), self.context.scratch / "nccl"
        assert nccl.header and nccl.library
        link(view, "include", nccl.header.parent)
        for name in ("libnccl.so", "libnccl.so.2"):
            link(view / "lib", name, nccl.library)
        return view

    def fact(self, name: str) -> str:
        return self.chosen().version if name == "nccl.version" else str(self._view())
