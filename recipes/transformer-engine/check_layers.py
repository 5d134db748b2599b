"""Load Transformer Engine and, on a GPU, compare two of its layers with torch's in fp32."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import torch

WIDTH = 256
# As a share of the largest value. Its fp32 products are made in TF32.
TOLERANCES = {torch.float32: 1e-2, torch.bfloat16: 4e-2}


def results(layer: torch.nn.Module, x: torch.Tensor, slope: torch.Tensor) -> list[torch.Tensor]:
    x = x.clone().requires_grad_()
    with torch.autocast("cuda", torch.bfloat16, enabled=x.dtype == torch.bfloat16):
        output = layer(x)
    slopes = torch.autograd.grad(output, [x, layer.weight, layer.bias], slope.to(output.dtype))
    return [one.detach().float() for one in (output, *slopes)]


def compare(name: str, layer: torch.nn.Module, reference: torch.nn.Module) -> None:
    with torch.no_grad():
        layer.weight.copy_(reference.weight.normal_())
        layer.bias.copy_(reference.bias.normal_())
    for dtype, tolerance in TOLERANCES.items():
        x, slope = torch.randn(2, 64, WIDTH, device="cuda").to(dtype)
        pairs = zip(results(layer, x, slope), results(reference, x.float(), slope))
        for part, (got, wanted) in zip(("output", "dx", "dweight", "dbias"), pairs):
            error = (got - wanted).abs().max() / wanted.abs().max()
            if not error <= tolerance:
                sys.exit(f"{name}, {dtype}: the {part} is off by {error:.3g} of its largest value")


def check() -> str:
    on_gpu = os.environ["PROOF_DEVICE"] == "cuda"
    try:
        import transformer_engine.pytorch as te
    except (ImportError, OSError) as error:
        if on_gpu or "libcuda.so" not in str(error):
            raise
        return "nothing is loaded, as its core library needs the NVIDIA driver"
    if not on_gpu:
        return f"it loads beside torch {torch.__version__}; only that is proven, not its results"
    torch.manual_seed(0)
    compare("Linear", te.Linear(WIDTH, WIDTH), torch.nn.Linear(WIDTH, WIDTH).cuda())
    compare("LayerNorm", te.LayerNorm(WIDTH), torch.nn.LayerNorm(WIDTH).cuda())
    return "Linear and LayerNorm match fp32 forward and backward; attention and FP8 are only loaded"


if __name__ == "__main__":
    Path("summary.txt").write_text(check())
