"""Compare the selective scan with the package's own reference in fp32, real and complex."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn, selective_scan_ref

# The error that is allowed, as a share of the largest value.
TOLERANCES = {torch.float32: 2e-3, torch.float16: 1e-2, torch.bfloat16: 5e-2}
NAMES = ("output", "du", "ddelta", "dA", "dB", "dC", "dD", "dz", "dbias")
DEVICE = "cuda"
BATCH, CHANNELS, STATES = 2, 8, 8


def random_inputs(dtype: torch.dtype, is_complex: bool, length: int) -> list[torch.Tensor]:
    u, z, delta = torch.randn(3, BATCH, CHANNELS, length, device=DEVICE).to(dtype)
    # A complex B or C has its two parts side by side.
    values = 2 * length if is_complex else length
    b, c = torch.randn(2, BATCH, STATES, values, device=DEVICE).to(dtype)
    a_type = torch.complex64 if is_complex else torch.float32
    a = -0.1 - 0.5 * torch.rand(CHANNELS, STATES, device=DEVICE, dtype=a_type)
    d, bias = torch.randn(2, CHANNELS, device=DEVICE)
    return [u, delta, a, b, c, d, z, bias]


def results(
    scan: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor], slope: torch.Tensor
) -> list[torch.Tensor]:
    leaves = [one.clone().requires_grad_() for one in inputs]
    output = scan(*leaves, delta_softplus=True)
    return [output.detach(), *torch.autograd.grad(output, leaves, slope.to(output.dtype))]


def check(dtype: torch.dtype, is_complex: bool, length: int) -> None:
    inputs = random_inputs(dtype, is_complex, length)
    slope = torch.randn_like(inputs[0])
    exact = [one if one.is_complex() else one.float() for one in inputs]
    got = results(selective_scan_fn, inputs, slope)
    for name, ours, wanted in zip(NAMES, got, results(selective_scan_ref, exact, slope)):
        error = (ours - wanted).abs().max() / wanted.abs().max()
        if not error <= TOLERANCES[dtype]:
            case = f"{dtype}, {'complex' if is_complex else 'real'}, length {length}"
            sys.exit(f"{case}: the {name} is off by {error:.3g} of its largest value")


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    for case in itertools.product(TOLERANCES, (False, True), (128, 301)):
        check(*case)
    Path("summary.txt").write_text(
        "3 types, real and complex, match fp32 forward and backward on "
        f"{torch.cuda.get_device_name()}; the kernels of Mamba-2 and 3 compile at first use, "
        "and are only loaded"
    )


if __name__ == "__main__":
    main()
