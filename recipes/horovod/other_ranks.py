"""One of PROOF_RANKS ranks under TensorFlow or MXNet: collectives, a gradient, training.

Usage: other_ranks.py gloo|mpi|either tensorflow|mxnet
"""

from __future__ import annotations

import importlib
import itertools
import os
import runpy
import sys
from pathlib import Path
from typing import Any

STEPS = 5
SIZES = [1, 4913, 8193, 100001]  # odd, so that a kernel's last block is a partial one
TYPES = ("float16", "float32", "float64")


def ranks_in_words(*counts: int) -> str:
    return "1 rank" if counts == (1,) else f"{' and '.join(map(str, counts))} ranks"


def start_tensorflow(hvd: Any, kind: str) -> str:
    """Show TensorFlow this rank's GPU alone, or none. Return what it computes on."""
    import tensorflow as tf

    config, gpus = tf.config.experimental, []
    if kind == "cuda":
        found = config.list_physical_devices("GPU")
        if not found:
            sys.exit("TensorFlow sees no GPU; it says above which library it could not load")
        if len(found) < hvd.local_size():
            # NCCL refuses two ranks on one GPU, unless it takes them for two hosts.
            os.environ.update(NCCL_HOSTID=f"rank-{hvd.rank()}", NCCL_IB_DISABLE="1")
        gpus = [found[hvd.local_rank() % len(found)]]
        config.set_memory_growth(gpus[0], True)  # or the first rank takes all of its memory
    config.set_visible_devices(gpus, "GPU")
    if not tf.executing_eagerly():  # TensorFlow 1
        tf.compat.v1.enable_eager_execution()
    return str(config.get_device_details(gpus[0])["device_name"]) if gpus else "the CPU"


def train_tensorflow(hvd: Any) -> str:
    """The ranks start apart and see different data, and must end as one process on all of it."""
    import tensorflow as tf

    numpy = importlib.import_module("numpy")
    data = [numpy.random.RandomState(rank).randn(16, 4) for rank in range(hvd.size())]
    mine, everything = tf.constant(data[hvd.rank()]), numpy.concatenate(data)
    layer = tf.keras.layers.Dense(
        1, use_bias=False, dtype="float64"
    )  # as users' models are Keras's
    layer.build((None, 4))
    weights = layer.kernel
    weights.assign(numpy.full((4, 1), float(-hvd.rank())))
    hvd.broadcast_variables([weights], root_rank=0)
    alone, losses = numpy.zeros(4), []
    for _ in range(STEPS):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((layer(mine)[:, 0] - tf.reduce_sum(mine, axis=1)) ** 2)
        weights.assign_sub(0.1 * hvd.DistributedGradientTape(tape).gradient(loss, [weights])[0])
        errors = everything @ (alone - 1)
        alone -= 0.1 * 2 * everything.T @ errors / len(everything)
        losses.append(float((errors**2).mean()))
    if not numpy.allclose(weights.numpy()[:, 0], alone, atol=1e-3):
        raise RuntimeError("the weights differ from those of one process on all the data")
    return f"loss {losses[0]:.2f} -> {losses[-1]:.2f}, weights equal"


def with_tensorflow(hvd: Any, mine: list[float]) -> dict[str, list[float]]:
    import tensorflow as tf

    tensor, weights = tf.constant(mine), tf.Variable([1.0, 1.0])
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(weights * tensor)
    results = {
        "sum": hvd.allreduce(tensor, op=hvd.Sum),
        "broadcast": hvd.broadcast(tensor, root_rank=hvd.size() - 1),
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
        "broadcast": hvd.broadcast(mx.nd.array(mine), root_rank=hvd.size() - 1, name="broadcast"),
        "gradient": -weights,
    }
    return {name: result.asnumpy().tolist() for name, result in results.items()}


def allreduce(framework: str, hvd: Any, array: Any, op: str, **options: Any) -> Any:
    """Reduce a numpy array through the framework, and return a numpy array."""
    if framework == "tensorflow":
        import tensorflow as tf

        return hvd.allreduce(tf.constant(array), op=getattr(hvd, op), **options).numpy()
    import mxnet as mx

    tensor = mx.nd.array(array, dtype=array.dtype)
    return hvd.allreduce(tensor, average=op == "Average", **options).asnumpy()


def check_reductions(framework: str, hvd: Any, sizes: list[int]) -> str:
    """Compare every element of every case, and return what was covered."""
    numpy = importlib.import_module("numpy")
    everyone = list(range(hvd.size()))
    groups: list[tuple[list[int], dict[str, Any]]] = [(everyone, {})]
    if len(everyone) > 1 and hasattr(hvd, "add_process_set"):  # from 0.23 on
        alone = [hvd.add_process_set([rank]) for rank in everyone]
        groups.append(([hvd.rank()], {"process_set": alone[hvd.rank()]}))
    generator = numpy.random.RandomState(0)
    cases = itertools.product(groups, ("Sum", "Average"), TYPES, sizes)
    for number, ((ranks, options), op, dtype, size) in enumerate(cases):
        # New for each case and never zero, so that neither recycled nor fresh memory holds the
        # answer. Their sums are exact even in float16.
        values = generator.randint(1, 2000 // hvd.size(), (hvd.size(), size))
        mine = values[hvd.rank()].astype(dtype)
        output = allreduce(framework, hvd, mine, op, name=f"case{number}", **options)
        divisor = len(ranks) if op == "Average" else 1
        expected = values[ranks].sum(axis=0) / divisor
        is_power_of_two = divisor & (divisor - 1) == 0  # then the quotient is exact too
        # TensorFlow and MXNet may scale float64 by a factor that is a float32.
        epsilon = float(numpy.finfo("float16" if dtype == "float16" else "float32").eps)
        allowed = 0 if is_power_of_two else divisor * epsilon * expected
        if output.shape != expected.shape or not (abs(output - expected) <= allowed).all():
            raise RuntimeError(f"allreduce ({op}) of {size} {dtype} over ranks {ranks} is wrong")
    over = ranks_in_words(*(len(ranks) for ranks, _ in groups))
    return (
        f"every element right in Sum and Average by allreduce over {over}, "
        f"in {', '.join(TYPES)}, at sizes {', '.join(map(str, sizes))}"
    )


def check_gradient(framework: str, hvd: Any) -> None:
    """Check a sum, a broadcast and an averaged gradient across the ranks.

    Each rank brings its number, counted from 1, and ten times that.
    """
    number, size = hvd.rank() + 1.0, hvd.size()
    compute = with_tensorflow if framework == "tensorflow" else with_mxnet
    results = compute(hvd, [number, 10 * number])
    firsts = {"sum": size * (size + 1) / 2, "broadcast": size, "gradient": (size + 1) / 2}
    expected = {name: [first, 10 * first] for name, first in firsts.items()}
    rounded = {name: [round(value, 2) for value in values] for name, values in results.items()}
    if rounded != expected:
        raise RuntimeError(f"the results are {results}, not {expected}")


def main() -> None:
    controller, framework = sys.argv[1:]
    kind = os.environ["PROOF_DEVICE"]
    # Horovod falls back to the CPU silently; its timeline says which library did the work.
    os.environ["HOROVOD_TIMELINE"] = "timeline.json"
    os.environ["HOROVOD_DYNAMIC_PROCESS_SETS"] = "1"
    hvd = importlib.import_module(f"horovod.{framework}")
    hvd.init()
    rank, wanted = hvd.rank(), int(os.environ["PROOF_RANKS"])
    if hvd.size() != wanted:
        raise RuntimeError(
            f"this rank sees {hvd.size()} ranks, not {wanted}: "
            "the launcher and the library do not match"
        )
    if controller == "either":
        controller = "mpi" if hvd.mpi_enabled() else "gloo"
    if not (hvd.mpi_enabled() if controller == "mpi" else hvd.gloo_enabled()):
        raise RuntimeError(f"{controller} is not in control")
    where = start_tensorflow(hvd, kind) if framework == "tensorflow" else "the CPU"
    library = "NCCL" if kind == "cuda" and hvd.nccl_built() else controller.upper()
    if kind == "cuda" and library == "MPI":
        runpy.run_path(str(Path(__file__).with_name("cuda_aware.py")))["require_cuda_support"]()
    covered = check_reductions(framework, hvd, SIZES)
    if framework == "tensorflow":
        covered = f"{train_tensorflow(hvd)}; {covered}"
    # Last, as it needs every rank: one that shut down early would stop the others.
    check_gradient(framework, hvd)
    hvd.shutdown()
    if rank == 0 and f"{library}_ALLREDUCE" not in Path("timeline.json").read_text():
        raise RuntimeError(f"{library} did not do the allreduce")
    ranks = f"{wanted} {framework} {'rank' if wanted == 1 else 'ranks'}"
    summary = f"{ranks} reduced tensors and a gradient over {library} on {where}; {covered}"
    if rank == 0:
        Path("summary.txt").write_text(summary)


if __name__ == "__main__":
    main()
