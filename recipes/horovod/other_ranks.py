"""One of two ranks under TensorFlow or MXNet: collectives, and an averaged gradient.

Usage: other_ranks.py gloo|mpi tensorflow|mxnet
"""

from __future__ import annotations

import importlib
import itertools
import os
import sys
from pathlib import Path
from typing import Any

EXPECTED = {"sum": [3.0, 30.0], "broadcast": [2.0, 20.0], "gradient": [1.5, 15.0]}
SIZES = [1, 4913, 8193, 100001]  # odd, so that a kernel's last block is a partial one
TYPES = ("float16", "float32", "float64")


def with_tensorflow(hvd: Any, mine: list[float]) -> dict[str, list[float]]:
    import tensorflow as tf

    if not tf.executing_eagerly():  # TensorFlow 1
        tf.compat.v1.enable_eager_execution()
    tensor, weights = tf.constant(mine), tf.Variable([1.0, 1.0])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weights * tensor)
    results = {
        "sum": hvd.allreduce(tensor, op=hvd.Sum),
        "broadcast": hvd.broadcast(tensor, root_rank=1),
        "gradient": hvd.DistributedGradientTape(tape).gradient(loss, [weights])[0],
    }
    return {name: result.numpy().tolist() for name, result in results.items()}


def with_mxnet(hvd: Any, mine: list[float]) -> dict[str, list[float]]:
    import mxnet as mx

    weights = mx.nd.zeros(2)
    optimizer = hvd.DistributedOptimizer(mx.optimizer.SGD(learning_rate=1.0))
    optimizer.update(0, weights, mx.nd.array(mine), None)
    results = {
        "sum": hvd.allreduce(mx.nd.array(mine), average=False, name="sum"),
        "broadcast": hvd.broadcast(mx.nd.array(mine), root_rank=1, name="broadcast"),
        "gradient": -weights,
    }
    return {name: result.asnumpy().tolist() for name, result in results.items()}


def allreduce(framework: str, hvd: Any, array: Any, op: str, **options: Any) -> Any:
    """From a numpy array to a numpy array."""
    if framework == "tensorflow":
        import tensorflow as tf

        return hvd.allreduce(tf.constant(array), op=getattr(hvd, op), **options).numpy()
    import mxnet as mx

    tensor = mx.nd.array(array, dtype=array.dtype)
    return hvd.allreduce(tensor, average=op == "Average", **options).asnumpy()


def check_reductions(framework: str, hvd: Any, sizes: list[int]) -> str:
    """Compares every element of every case, and returns what was covered."""
    numpy = importlib.import_module("numpy")
    groups: list[tuple[list[int], dict[str, Any]]] = [([0, 1], {})]
    if hasattr(hvd, "add_process_set"):  # from 0.23 on
        alone = [hvd.add_process_set([rank]) for rank in (0, 1)]
        groups.append(([hvd.rank()], {"process_set": alone[hvd.rank()]}))
    generator = numpy.random.RandomState(0)
    cases = itertools.product(groups, ("Sum", "Average"), TYPES, sizes)
    for number, ((ranks, options), op, dtype, size) in enumerate(cases):
        # New for each case and never zero, so that neither recycled nor fresh memory holds the
        # answer. Their sums and halves are exact even in float16.
        values = generator.randint(1, 1000, (2, size))
        mine = values[hvd.rank()].astype(dtype)
        output = allreduce(framework, hvd, mine, op, name=f"case{number}", **options)
        expected = values[ranks].sum(axis=0) / (len(ranks) if op == "Average" else 1)
        if not numpy.array_equal(output, expected):
            raise RuntimeError(f"allreduce ({op}) of {size} {dtype} over ranks {ranks} is wrong")
    over = " and ".join(str(len(ranks)) for ranks, _ in groups)
    return (
        f"every element right in Sum and Average by allreduce over {over} ranks, "
        f"in {', '.join(TYPES)}, at sizes {', '.join(map(str, sizes))}"
    )


def main() -> None:
    controller, framework = sys.argv[1:]
    os.environ["HOROVOD_DYNAMIC_PROCESS_SETS"] = "1"
    hvd = importlib.import_module(f"horovod.{framework}")
    hvd.init()
    rank = hvd.rank()
    if hvd.size() != 2:
        raise RuntimeError(
            f"this rank sees {hvd.size()} ranks, not 2: the launcher and the library do not match"
        )
    if not (hvd.mpi_enabled() if controller == "mpi" else hvd.gloo_enabled()):
        raise RuntimeError(f"{controller} is not in control")
    covered = check_reductions(framework, hvd, SIZES)
    # Last, as it needs both ranks: one that shut down early would stop the other.
    results = (with_tensorflow if framework == "tensorflow" else with_mxnet)(
        hvd, [rank + 1.0, 10 * (rank + 1.0)]
    )
    if results != EXPECTED:
        raise RuntimeError(f"the results are {results}, not {EXPECTED}")
    hvd.shutdown()
    summary = f"2 {framework} ranks reduced tensors and a gradient over {controller.upper()}"
    summary += f"; {covered}"
    if rank == 0:
        Path("summary.txt").write_text(summary)


if __name__ == "__main__":
    main()
