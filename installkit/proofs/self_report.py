"""Import one package as a user's script would, and print what it is. It builds nothing, and starts no rank.

Usage: self_report.py PACKAGE cpu|cuda [MODULE...]
"""

from __future__ import annotations

import importlib
import json
import os
import re
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn


def tell(**facts: object) -> None:
    print("\ninstallkit-facts:" + json.dumps(facts), flush=True)


def loaded_mpi() -> str:
    maps = Path("/proc/self/maps").read_text(errors="replace")
    return (
        "openmpi"
        if "/libopen-pal" in maps
        else "mpich"
        if re.search(r"/libmpi(ch)?\.so", maps)
        else ""
    )


def report_torch(device: str) -> None:
    import torch

    torch.ones(2, device=device if torch.version.cuda else "cpu").sum().item()
    try:
        builder = importlib.import_module("torch.utils.cpp_extension")
        if torch.version.cuda and (device == "cuda" or os.environ.get("TORCH_CUDA_ARCH_LIST")):
            builder._get_cuda_arch_flags()
    except Exception:
        tell(builder_error=traceback.format_exc())


def report_horovod(_: str) -> None:
    import horovod

    folder = Path(horovod.__file__).parent
    extensions = [
        name
        for name in ("torch", "tensorflow", "mxnet")
        if any((folder / name).glob("mpi_lib*.so"))
    ]
    tell(extensions=extensions)
    if extensions:
        importlib.import_module(extensions[0])
        hvd = importlib.import_module(
            f"horovod.{extensions[0]}.mpi_ops"
        )  # its package would swallow the error
        controllers = [name for name in ("gloo", "mpi") if getattr(hvd, f"{name}_built")()]
        tell(
            controllers=controllers,
            nccl=bool(hvd.nccl_built()),
            mpi=loaded_mpi() if hvd.mpi_built() else "",
        )


def refuse_jit(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError(
        "it was built for another accelerator, so DeepSpeed disregards it and would JIT-build"
    )


def report_deepspeed(device: str) -> None:
    import torch.utils.cpp_extension

    torch.utils.cpp_extension.load = refuse_jit
    from deepspeed.git_version_info import installed_ops

    ops = {}
    for name in sorted(name for name, built in installed_ops.items() if built):
        from deepspeed.ops.op_builder.all_ops import ALL_OPS

        try:
            ALL_OPS[name].load(verbose=False)
            ops[name] = ""
        except Exception as error:
            ops[name] = (
                "" if device == "cpu" and "libcuda.so" in str(error) else traceback.format_exc()
            )
    tell(ops=ops)


def report_mpi4py(_: str) -> None:
    import mpi4py

    mpi4py.rc.initialize = False
    importlib.import_module("mpi4py.MPI")
    tell(mpi=loaded_mpi())


def import_module(name: str, device: str) -> None:
    try:
        importlib.import_module(name)
    except SystemExit as stop:
        raise ImportError(f"{name} exits when it is imported") from stop
    except (ImportError, OSError) as error:
        if device == "cuda" or "libcuda.so" not in str(error):  # a login node has no driver
            raise


if __name__ == "__main__":
    package, device, *modules = sys.argv[1:]
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]  # our scripts are not the target's
    if f"report_{package}" in globals():
        globals()[f"report_{package}"](device)
    for module in modules:
        import_module(module, device)
    os._exit(0)  # unloading takes time
