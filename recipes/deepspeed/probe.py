"""For `doctor`: whether DeepSpeed's prebuilt ops load, and what its JIT builds would need."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import shutil
import subprocess
import traceback
from pathlib import Path
from typing import Any, NoReturn


def tell(**message: object) -> None:
    print("\ninstallkit-probe:" + json.dumps(message), flush=True)


def text_of(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""


def check_libaio(facts: dict[str, Any]) -> None:
    if "async_io" in facts["ops"] and "async_io" not in facts["built"].get("ops", ""):
        may_be_fetched = any(map(shutil.which, ("micromamba", "mamba", "conda")))
        severity, why = "warning" if may_be_fetched else "error", "async_io is asked for"
    elif facts["version"] and os.environ.get("DS_BUILD_AIO") == "1":
        severity, why = "warning", "DS_BUILD_AIO=1"
    else:
        return
    compiler = facts["compiler"]["path"]  # with none, that is the fault, and doctor reports it
    link = [
        compiler,
        "-shared",
        "-x",
        "c++",
        "-include",
        "libaio.h",
        os.devnull,
        "-laio",
        "-o",
        "a",
    ]
    if compiler and subprocess.run(link, capture_output=True).returncode:
        evidence = [f"{why}, and a link with -laio fails"]
        tell(finding="libaio-missing", severity=severity, evidence=evidence)


def check_triton_cache(root: Path) -> None:
    stated = os.environ.get("TRITON_CACHE_DIR") or f"{os.environ.get('HOME', '')}/.triton"
    folder = Path(stated).resolve()
    mounts = [line.split() for line in text_of(root / "proc/mounts").splitlines()]
    kinds = {Path(fields[1]): fields[2] for fields in mounts if len(fields) > 2}
    kind = next((kinds[path] for path in (folder, *folder.parents) if path in kinds), "")
    if kind.startswith("nfs"):
        tell(finding="triton-cache-on-nfs", severity="warning", evidence=[f"{folder} is on {kind}"])


def built_for_cuda() -> bool:
    spec = importlib.util.find_spec("deepspeed")
    if not spec or not spec.origin:
        return False
    record = Path(spec.origin).with_name("git_version_info_installed.py")
    return "accelerator_name='cuda'" in text_of(record)


def refuse_jit(*arguments: Any, **options: Any) -> NoReturn:
    raise RuntimeError(
        "it was built for another accelerator, so DeepSpeed disregards it and would JIT-build"
    )


def load_op(name: str, device: str) -> bool:
    from deepspeed.ops.op_builder.all_ops import ALL_OPS

    try:
        ALL_OPS[name].load(verbose=False)
    except Exception as error:
        if device == "cuda" or "libcuda.so" not in str(error):  # a login node has no driver
            summary = f"DeepSpeed's prebuilt {name} does not load"
            tell(failure=summary, output=traceback.format_exc())
            return False
    return True


def check_ops(device: str) -> None:
    import torch.utils.cpp_extension

    torch.utils.cpp_extension.load = refuse_jit
    from deepspeed.git_version_info import installed_ops

    ops = sorted(name for name, built in installed_ops.items() if built)
    tell(details=[name if load_op(name, device) else f"{name} (broken)" for name in ops])
    # What ZeRO with Adam loads, with and without offload.
    jit = [name for name in ("cpu_adam", "fused_adam") if name in installed_ops and name not in ops]
    if ops:
        if jit:
            tell(finding="ops-not-prebuilt", severity="info", evidence=jit)
        return
    switches = [name for name in os.environ if name.startswith("DS_BUILD_")]
    asked = [f"{name}=1" for name in switches if os.environ[name] == "1"]
    if asked:
        evidence = [*asked, "no op is prebuilt"]
        tell(finding="ops-silently-not-prebuilt", severity="warning", evidence=evidence)
    else:
        tell(finding="ops-not-prebuilt", severity="info", evidence=["no op is prebuilt"])


def main() -> None:
    facts = json.loads(os.environ["INSTALLKIT_PROBE"])
    check_libaio(facts)
    if not facts["version"]:
        return
    tell(jit=True)
    if "triton" in facts["installed"]:
        check_triton_cache(Path(facts["root"]))
    os.environ["TRITON_CACHE_DIR"] = os.getcwd()  # importing DeepSpeed writes there
    if built_for_cuda() and not facts["gpu_present"]:
        os.environ["DS_ACCELERATOR"] = "cuda"  # a login node looks at the GPU nodes' build
    check_ops(facts["device"])


if __name__ == "__main__":
    main()
