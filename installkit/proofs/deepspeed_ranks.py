"""One of two DeepSpeed ranks: ZeRO steps with CPU offload and JIT blocked, which must match a single process.

Usage: deepspeed_ranks.py cpu|cuda
"""

from __future__ import annotations

import copy
import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

import torch
import torch.utils.cpp_extension

STEPS = 4


def refuse_jit(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError(f"a plain ZeRO run would JIT-build {options.get('name') or arguments[0]}")


def claim_gpu(rank: int) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["PROOF_VISIBLE_DEVICES"]
    if os.environ["CUDA_VISIBLE_DEVICES"] == "all":
        del os.environ["CUDA_VISIBLE_DEVICES"]
    if torch.cuda.device_count() < 2:
        # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
        os.environ.update(LOCAL_RANK="0", NCCL_HOSTID=f"rank-{rank}", NCCL_IB_DISABLE="1")
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))


def batch(rank: int) -> Any:
    inputs = torch.randn(8, 16, generator=torch.Generator().manual_seed(rank))
    return inputs, inputs.sum(dim=1, keepdim=True)


def trained_alone(model: Any) -> Any:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    inputs, wanted = (torch.cat(parts) for parts in zip(batch(0), batch(1)))
    for _ in range(STEPS):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), wanted).backward()
        optimizer.step()
    return model


def main() -> None:
    device, rank = sys.argv[1], int(os.environ["RANK"])
    if device == "cuda":
        claim_gpu(rank)
    torch.utils.cpp_extension.load = refuse_jit
    # Nothing listens on this port, as the ranks meet in a file; it names their shared memory.
    os.environ["MASTER_PORT"] = str(os.getppid())
    import deepspeed

    deepspeed.init_distributed(
        init_method=f"file://{os.path.abspath('meeting')}", rank=rank, world_size=int(os.environ["WORLD_SIZE"])
    )
    torch.distributed.barrier()
    for segment in Path("/dev/shm").glob(f"deepspeed_allreduce_buffer_{os.getuid()}_*_{os.getppid()}_{rank}"):
        segment.unlink()  # both ranks have it open by now, and DeepSpeed would leave it behind

    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1))
    untrained = copy.deepcopy(model)
    stage = 3 if device == "cuda" else 2
    config = {
        "train_micro_batch_size_per_gpu": 8,
        "gradient_clipping": 0.0,
        "optimizer": {"type": "Adam", "params": {"lr": 0.01}},
        "zero_optimization": {"stage": stage, "offload_optimizer": {"device": "cpu"}, "reduce_bucket_size": 100_000},
    }
    engine = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)[0]
    if engine.device.type != device or torch.distributed.get_world_size() != 2:
        raise RuntimeError(f"it runs on {engine.device} with {torch.distributed.get_world_size()} ranks")
    inputs, wanted = (tensor.to(engine.device) for tensor in batch(rank))
    for _ in range(STEPS):
        engine.backward(torch.nn.functional.mse_loss(engine(inputs), wanted))
        engine.step()
    expected = trained_alone(untrained)(batch(2)[0]).detach()
    with torch.no_grad():
        error = (engine(batch(2)[0].to(engine.device)).cpu() - expected).abs().max().item()
    if not error < 2e-3:
        raise RuntimeError(f"the model differs by {error} from one trained by one process on all the data")
    where = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    summary = f"2 ranks took {STEPS} ZeRO-{stage} steps with CPU offload on {where}, within {error:.0e} of torch's Adam"
    Path(f"rank-{rank}.json").write_text(json.dumps({"module": deepspeed.__file__, "summary": summary}))
    torch.distributed.barrier()
    os._exit(0)  # the teardown only takes time


if __name__ == "__main__":
    main()
