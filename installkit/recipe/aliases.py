"""Released keys and paths that belong to one package, and what each of them stands for.

No other module names a package. Paths start at the folder of the shipped recipes.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from installkit.recipe.conditions import Condition
from installkit.recipe.shapes import ListOf, Record, Scalar, Shape
from installkit.recipe.steps import ScriptProof, Settings

MOVED_FILES = {
    "edits/horovod.yaml": "horovod/edits.yaml",
    "edits/deepspeed.yaml": "deepspeed/edits.yaml",
    "data/variables.json": "horovod/variables.json",  # every shipped one is read in any case
}
OPS_SCRIPT = "deepspeed/ops.py"  # for `ops` with no `script`
FRAMEWORKS_FILE = "horovod/frameworks.yaml"  # for `frameworks` with no `others`
FRAMEWORK_KEYS = ("tensorflow", "mxnet")  # each is an entry of `supported`

_DEVICE = Scalar(choices=("cpu", "cuda"), facts=True)
_FRAMEWORKS = ("pytorch", *FRAMEWORK_KEYS)
PROOFS: dict[str, Shape] = {
    "check-build": ListOf(
        Scalar(choices=(*_FRAMEWORKS, "gloo", "mpi", "nccl")),
        "What `horovodrun --check-build` must tick",
    ),
    "allreduce": Record(
        {
            "device": _DEVICE,
            "controller": Scalar("By default, each one that was built", choices=("gloo", "mpi")),
            "framework": Scalar("By default, pytorch", choices=_FRAMEWORKS),
        },
        description="Two Horovod ranks reduce tensors and train",
    ),
    "ops": Record({"device": _DEVICE}, description="DeepSpeed's prebuilt ops load and compute"),
    "zero": Record({"device": _DEVICE}, description="Two DeepSpeed ranks take ZeRO steps"),
    "mpi-sum": Record({}, description="Two mpi4py ranks add up"),
}


def script_proofs(kind: str, base: ScriptProof, keys: Mapping[str, str]) -> list[ScriptProof]:
    """Return what a released kind of proof stands for. `base.args` has the words of a list."""
    if kind == "check-build":
        built = ["${python.scripts}", "${built.frameworks}", "${proof.mpi}"]
        args = [*built, "${built.nccl.version}", *base.args]
        return [replace(base, script=Path("horovod/check_build.py"), args=args)]
    if kind == "ops":
        env = [Settings({"DS_ACCELERATOR": "cuda"}, [Condition("built.cuda.archs", "!=", "none")])]
        args = ["${built.ops}"]
        return [replace(base, script=Path("deepspeed/check_ops.py"), args=args, env=env)]
    base = replace(base, ranks="2")
    if kind == "mpi-sum":
        args = ["${proof.mpi_library}"]
        return [replace(base, script=Path("mpi4py/sum_ranks.py"), args=args, launcher=["mpi"])]
    base = replace(base, alone="yes", every_gpu="yes")
    if kind == "zero":
        base = replace(base, script=Path("deepspeed/zero_ranks.py"), launcher=["${python.scripts}"])
        return [replace(base, launcher_script=Path("deepspeed/launch.py"))]

    framework = keys.get("framework", "pytorch")
    script = Path("horovod/torch_ranks.py" if framework == "pytorch" else "horovod/other_ranks.py")
    base = replace(base, script=script, launcher_script=Path("horovod/launch.py"))

    def under(controller: str) -> ScriptProof:
        args = [controller] if framework == "pytorch" else [controller, framework]
        return replace(base, args=args, launcher=["${python.scripts}", f"--{controller}"])

    if "controller" in keys:
        return [under(keys["controller"])]
    with_mpi = (*base.when, Condition("proof.mpi", "!=", "none"))
    return [
        replace(under("gloo"), name=f"{base.name}-gloo"),
        replace(under("mpi"), name=f"{base.name}-mpi", when=with_mpi),
    ]


# The command line.
ENV_FILE_FLAG = "--deepspeed-env"
ENV_FILE = ".deepspeed_env"
ENV_FILE_MALFORMED = "deepspeed-env-malformed"
CONFIG_FLAG = "--ds-config"  # sets this variable, and has `install` install this package
CONFIG_VARIABLE = "ds_config"
CONFIG_PACKAGE = "deepspeed"
