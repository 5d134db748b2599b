"""Print the best time, in seconds, of an allreduce or a cpu_adam step on 16 million floats."""

import sys
import timeit
from collections.abc import Callable

import torch


def allreduce() -> Callable[[], object]:
    import horovod.torch as hvd

    hvd.init()
    tensor = torch.zeros(1 << 24)
    return lambda: hvd.allreduce_(tensor)


def cpu_adam() -> Callable[[], object]:
    from deepspeed.ops.adam import DeepSpeedCPUAdam

    weights = torch.nn.Parameter(torch.randn(1 << 24))
    weights.grad = torch.randn(1 << 24)
    optimizer = DeepSpeedCPUAdam([weights])
    return lambda: optimizer.step()


if __name__ == "__main__":
    print("best:", min(timeit.repeat(globals()[sys.argv[1]](), number=1, repeat=60)))
