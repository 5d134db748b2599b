"""Compare the convolution with sums written out in fp32, for every type, width and layout."""

from __future__ import annotations

import itertools
import sys
from pathlib import Path

import torch
from causal_conv1d import causal_conv1d_fn, causal_conv1d_update

# The error that is allowed, as a share of the largest value.
TOLERANCES = {torch.float32: 1e-3, torch.float16: 4e-3, torch.bfloat16: 2e-2}
DEVICE = "cuda"
BATCH, CHANNELS = 2, 64


def written_out(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    width = weight.shape[1]
    windows = torch.nn.functional.pad(x, (width - 1, 0)).unfold(2, width, 1)
    return torch.nn.functional.silu((windows * weight[:, None]).sum(3) + bias[:, None])


def compare(case: str, got: torch.Tensor, wanted: torch.Tensor, tolerance: float) -> None:
    error = (got.float() - wanted).abs().max() / wanted.abs().max()
    if not error <= tolerance:
        sys.exit(f"{case} is off by {error:.3g} of its largest value")


def check(x_type: torch.dtype, weight_type: torch.dtype, width: int, length: int) -> None:
    x = torch.randn(BATCH, CHANNELS, length, device=DEVICE).to(x_type)
    weight = torch.randn(CHANNELS, width, device=DEVICE).to(weight_type)
    bias, slope = torch.randn_like(weight[:, 0]).contiguous(), torch.randn_like(x)
    exact = [one.detach().float().requires_grad_() for one in (x, weight, bias)]
    output = written_out(*exact)
    wanted = [output.detach(), *torch.autograd.grad(output, exact, slope.float())]
    case = f"{x_type} with {weight_type} weights, width {width}, length {length}"
    tolerance = max(TOLERANCES[x_type], TOLERANCES[weight_type])
    channels_last = x.transpose(1, 2).contiguous().transpose(1, 2)
    for layout, values in (("channels first", x), ("channels last", channels_last)):
        inputs = [one.detach().requires_grad_() for one in (values, weight, bias)]
        output = causal_conv1d_fn(*inputs, activation="silu")
        got = [output, *torch.autograd.grad(output, inputs, slope)]
        for name, ours, theirs in zip(("output", "dx", "dweight", "dbias"), got, wanted):
            compare(f"{case}, {layout}: the {name}", ours, theirs, tolerance)
    state, last = x[:, :, -width - 1 : -1].contiguous(), x[:, :, -1].contiguous()
    step = causal_conv1d_update(last, state, weight, bias, activation="silu")
    compare(f"{case}: one step", step, wanted[0][:, :, -1], tolerance)
    compare(f"{case}: the state", state, x[:, :, -width:].float(), 0)


def main() -> None:
    torch.manual_seed(0)
    for case in itertools.product(TOLERANCES, TOLERANCES, (2, 3, 4), (128, 301)):
        check(*case)
    Path("summary.txt").write_text(
        "9 pairs of types, 3 widths and both layouts match fp32 forward, backward and step by step "
        f"on {torch.cuda.get_device_name()}; seq_idx and initial states are only loaded"
    )


if __name__ == "__main__":
    main()
