"""Print the best time, in seconds, of an allreduce or of a cpu_adam step, each on 16 million floats."""

import sys
import timeit

import torch


def allreduce():
    import horovod.torch as hvd

    hvd.init()
    tensor = torch.zeros(1 << 24)
    return lambda: hvd.allreduce_(tensor)


def cpu_adam():
    from deepspeed.ops.adam import DeepSpeedCPUAdam

    weights = torch.nn.Parameter(torch.randn(1 << 24))
    weights.grad = torch.randn(1 << 24)
    return DeepSpeedCPUAdam([weights]).step


if __name__ == "__main__":
    print("best:", min(timeit.repeat(globals()[sys.argv[1]](), number=1, repeat=60)))
