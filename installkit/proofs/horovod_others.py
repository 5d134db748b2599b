"""One of two Horovod ranks under TensorFlow or MXNet: collectives with known answers, and an averaged gradient.

Usage: horovod_others.py tensorflow|mxnet gloo|mpi
"""

from __future__ import annotations

import importlib
import json
import sys
from pathlib import Path
from typing import Any

EXPECTED = {"sum": [3.0, 30.0], "broadcast": [2.0, 20.0], "gradient": [1.5, 15.0]}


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


def main() -> None:
    framework, controller = sys.argv[1:]
    hvd = importlib.import_module(f"horovod.{framework}")
    hvd.init()
    rank = hvd.rank()
    if hvd.size() != 2:
        raise RuntimeError(f"this rank sees {hvd.size()} ranks, not 2: the launcher and the library do not match")
    if not (hvd.mpi_enabled() if controller == "mpi" else hvd.gloo_enabled()):
        raise RuntimeError(f"{controller} is not in control")
    results = (with_tensorflow if framework == "tensorflow" else with_mxnet)(hvd, [rank + 1.0, 10 * (rank + 1.0)])
    if results != EXPECTED:
        raise RuntimeError(f"the results are {results}, not {EXPECTED}")
    hvd.shutdown()
    summary = f"2 {framework} ranks reduced tensors and a gradient over {controller.upper()}"
    Path(f"rank-{rank}.json").write_text(json.dumps({"module": hvd.__file__, "summary": summary}))


if __name__ == "__main__":
    main()
