"""One of PROOF_RANKS ranks: known collectives, then training that must match one process.

Usage: torch_ranks.py gloo|mpi
"""

from __future__ import annotations

import copy
import importlib
import itertools
import os
import runpy
import sys
import types
from pathlib import Path
from typing import Any

import horovod.torch as hvd
import torch

STEPS = 5
SIZES = [1, 4913, 8193, 100001]  # odd, so that a kernel's last block is a partial one
TYPES = ("float16", "float32", "float64")  # Horovod has no bfloat16
REDUCTIONS = ("allreduce", "grouped_allreduce", "reducescatter")


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise RuntimeError(complaint)


def ranks_in_words(*counts: int) -> str:
    return "1 rank" if counts == (1,) else f"{' and '.join(map(str, counts))} ranks"


def do_without_the_compiler() -> None:
    """Put a stand-in in the place of torch's compiler until something really uses it.

    torch's optimizers import its compiler only to opt out of it, which is very slow.
    """
    if "torch._dynamo" in sys.modules:
        return

    def from_the_real_one(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        del sys.modules["torch._dynamo"], torch._dynamo
        return getattr(importlib.import_module("torch._dynamo"), name)

    stand_in: Any = types.ModuleType("torch._dynamo")
    stand_in.disable, stand_in.graph_break = lambda function, *_, **__: function, lambda: None
    stand_in.__getattr__ = from_the_real_one
    sys.modules["torch._dynamo"] = torch._dynamo = stand_in


def choose_device(kind: str) -> Any:
    if kind == "cpu":
        return torch.device("cpu")
    if torch.cuda.device_count() < hvd.local_size():
        # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
        os.environ.update(NCCL_HOSTID=f"rank-{hvd.rank()}", NCCL_IB_DISABLE="1")
    index = hvd.local_rank() % max(torch.cuda.device_count(), 1)
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def check_collectives(device: Any) -> None:
    base = torch.arange(257, device=device)
    numbers = list(range(1, hvd.size() + 1))
    total = hvd.allreduce(base * (hvd.rank() + 1), op=hvd.Sum)
    require(torch.equal(total, base * sum(numbers)), "the sum of integers is wrong")
    mine = torch.full((1,), float(hvd.rank() + 1), device=device)
    average = hvd.allreduce(mine, prescale_factor=4.0).item()
    require(abs(average - 4 * sum(numbers) / hvd.size()) < 1e-3, "a scaled average is wrong")
    require(hvd.allgather(mine).tolist() == numbers, "allgather is wrong")
    last = hvd.broadcast(mine, root_rank=hvd.size() - 1)
    require(last.tolist() == numbers[-1:], "broadcast is wrong")


def check_movements(device: Any, size: int) -> None:
    """Compare every element of the collectives that only move data, in a large float16 message."""
    ranks, generator = hvd.size(), torch.Generator().manual_seed(1)
    values = torch.randint(1, 2000, (ranks, ranks, size), generator=generator)
    mine = values[hvd.rank()].to(device, torch.float16)
    for name, output, expected in (
        ("allgather", hvd.allgather(mine), values),
        ("broadcast", hvd.broadcast(mine, root_rank=ranks - 1), values[-1]),
        ("alltoall", hvd.alltoall(mine), values[:, hvd.rank()]),
    ):
        compare(output.cpu().flatten(), expected.flatten().double(), 0, f"{name} of float16")


def check_mpi_gets_gpu_memory(device: Any) -> None:
    """A build without MPI's GPU operations copies each tensor to the CPU, and is right too.

    Only one that hands MPI the GPU's memory objects when another rank's tensor is on the CPU.
    """
    try:
        hvd.allreduce(torch.ones(1, device=device if hvd.rank() else "cpu"), name="mixed")
    except Exception as error:
        if "CPU/GPU" in str(error):
            return
        raise
    raise RuntimeError("Horovod copied the tensor to the CPU, so MPI never saw the GPU's memory")


def check_adasum(device: Any) -> None:
    """Adasum of equal tensors is that tensor. It takes only a power of two of ranks."""
    if hvd.size() & (hvd.size() - 1) or not hasattr(hvd, "add_process_set"):  # before 0.23
        return
    values = torch.arange(1, SIZES[1] + 1).double()
    for reduction in ("allreduce", "grouped_allreduce"):
        for output in reduced(reduction, values.to(device, torch.float32), op=hvd.Adasum):
            compare(output, values, 1e-5, f"{reduction} (Adasum)")


def rank_groups() -> list[tuple[list[int], dict[str, Any]]]:
    """Return each set of ranks to reduce over, with the options that name it."""
    everyone = list(range(hvd.size()))
    if len(everyone) == 1 or not hasattr(hvd, "add_process_set"):  # before 0.23
        return [(everyone, {})]
    alone = [hvd.add_process_set([rank]) for rank in everyone]
    return [(everyone, {}), ([hvd.rank()], {"process_set": alone[hvd.rank()]})]


def reduced(reduction: str, tensor: Any, **options: Any) -> list[Any]:
    """Run the reduction, and return each of its outputs on the CPU."""
    # An output is not cleared, and tends to get the memory that was freed last.
    torch.full_like(tensor, float("nan"))
    if reduction == "grouped_allreduce":
        outputs = hvd.grouped_allreduce([tensor, tensor], **options)
    else:
        outputs = [getattr(hvd, reduction)(tensor, **options)]
    return [output.cpu() for output in outputs]


def share_of(whole: Any, ranks: list[int]) -> Any:
    """Return what reducescatter gives this rank. The first ranks take the remainder."""
    each, remainder = divmod(len(whole), len(ranks))
    sizes = [each + 1] * remainder + [each] * (len(ranks) - remainder)
    return whole.split(sizes)[ranks.index(hvd.rank())]


def rounding(divisor: int, dtype: Any) -> float:
    """Return the relative error that a quotient may have. Dividing by a power of two is exact."""
    is_power_of_two = divisor & (divisor - 1) == 0
    return 0.0 if is_power_of_two else divisor * float(torch.finfo(dtype).eps)


def compare(output: Any, expected: Any, tolerance: float, case: str) -> None:
    require(output.shape == expected.shape, f"{case} has the shape {list(output.shape)}")
    right = (output.double() - expected).abs() <= tolerance * expected
    wrong = (~right).nonzero(as_tuple=True)[0].tolist()
    if wrong:
        first = wrong[0]
        raise RuntimeError(
            f"{case} is wrong in {len(wrong)} elements: "
            f"element {first} is {output[first].item()}, not {expected[first].item()}"
        )


def check_reductions(device: Any, sizes: list[int]) -> str:
    """Compare every element of every case, and return what was covered."""
    reductions = [name for name in REDUCTIONS if hasattr(hvd, name)]
    groups = rank_groups()
    generator = torch.Generator().manual_seed(0)
    cases = itertools.product(groups, reductions, ("Sum", "Average"), TYPES, sizes)
    for (ranks, options), reduction, op, dtype, size in cases:
        # New for each case and never zero, so that neither recycled nor fresh memory holds the
        # answer. Their sums are exact even in float16.
        values = torch.randint(1, 2000 // hvd.size(), (hvd.size(), size), generator=generator)
        mine = values[hvd.rank()].to(device, getattr(torch, dtype))
        outputs = reduced(reduction, mine, op=getattr(hvd, op), **options)
        divisor = len(ranks) if op == "Average" else 1
        expected = values[ranks].sum(dim=0).double() / divisor
        if reduction == "reducescatter":
            expected = share_of(expected, ranks)
        case = f"{reduction} ({op}) of {size} {dtype} over ranks {ranks}"
        for output in outputs:
            compare(output, expected, rounding(divisor, mine.dtype), case)
    over = ranks_in_words(*(len(ranks) for ranks, _ in groups))
    return (
        f"every element right in Sum and Average by {', '.join(reductions)} over {over}, "
        f"in {', '.join(TYPES)}, at sizes {', '.join(map(str, sizes))}"
    )


def batch(rank: int, device: Any) -> Any:
    inputs = torch.randn(16, 4, generator=torch.Generator().manual_seed(rank)).to(device)
    return inputs, inputs.sum(dim=1, keepdim=True)


def train(device: Any) -> tuple[float, float]:
    """Train a small model, and return the loss before and after.

    The ranks start apart and see different data, so only Horovod can make them agree.
    """
    torch.manual_seed(hvd.rank())
    model = torch.nn.Linear(4, 1).to(device)
    hvd.broadcast_parameters(model.state_dict(), root_rank=0)
    alone = copy.deepcopy(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)
    optimizer = hvd.DistributedOptimizer(optimizer, named_parameters=model.named_parameters())
    hvd.broadcast_optimizer_state(optimizer, root_rank=0)
    reference = torch.optim.SGD(alone.parameters(), lr=0.1, momentum=0.5)
    batches = [batch(rank, device) for rank in range(hvd.size())]
    all_data = [torch.cat(parts) for parts in zip(*batches)]
    losses = []
    for _ in range(STEPS):
        for net, stepper, (inputs, wanted) in (
            (model, optimizer, batches[hvd.rank()]),
            (alone, reference, all_data),
        ):
            stepper.zero_grad()
            loss = torch.nn.functional.mse_loss(net(inputs), wanted)
            loss.backward()
            stepper.step()
        losses.append(loss.item())
    weights, expected = (
        torch.cat([p.detach().flatten() for p in net.parameters()]) for net in (model, alone)
    )
    gathered = hvd.allgather(weights.unsqueeze(0))
    require((gathered == weights).all(), "the ranks' weights differ after training")
    require(
        torch.allclose(weights, expected, atol=1e-3),
        "the weights differ from those of one process on all the data",
    )
    require(losses[-1] < losses[0], "the loss did not fall")
    return losses[0], losses[-1]


def main() -> None:
    kind, controller = os.environ["PROOF_DEVICE"], sys.argv[1]
    # Horovod falls back to the CPU silently; its timeline says which library did the work.
    library = "NCCL" if kind == "cuda" and hvd.nccl_built() else controller.upper()
    os.environ["HOROVOD_TIMELINE"] = "timeline.json"
    os.environ["HOROVOD_DYNAMIC_PROCESS_SETS"] = "1"
    do_without_the_compiler()
    hvd.init()
    rank, wanted = hvd.rank(), int(os.environ["PROOF_RANKS"])
    require(
        hvd.size() == wanted,
        f"this rank sees {hvd.size()} ranks, not {wanted}: "
        "the launcher and the library do not match",
    )
    require(
        hvd.mpi_enabled() if controller == "mpi" else hvd.gloo_enabled(),
        f"{controller} is not in control",
    )
    device = choose_device(kind)
    if kind == "cuda" and library == "MPI":
        runpy.run_path(str(Path(__file__).with_name("cuda_aware.py")))["require_cuda_support"]()
        if wanted > 1:
            check_mpi_gets_gpu_memory(device)
            check_adasum(device)
    check_collectives(device)
    covered = check_reductions(device, SIZES)
    if kind == "cuda":
        check_movements(device, SIZES[-1])
        covered += ", and in allgather, broadcast and alltoall"
    before, after = train(device)
    hvd.shutdown()
    require(
        rank or f"{library}_ALLREDUCE" in Path("timeline.json").read_text(),
        f"{library} did not do the allreduce",
    )
    where = torch.cuda.get_device_name(device) if kind == "cuda" else "the CPU"
    training = f"loss {before:.2f} -> {after:.2f}, weights equal"
    summary = f"{ranks_in_words(wanted)} trained on {where} over {library}: {training}; {covered}"
    if rank == 0:
        Path("summary.txt").write_text(summary)


if __name__ == "__main__":
    main()
