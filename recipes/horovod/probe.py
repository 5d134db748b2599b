"""For `doctor`: Horovod's extensions and controllers, and what would stop a build by hand."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

FRAMEWORKS = ("torch", "tensorflow", "mxnet")


def tell(**message: object) -> None:
    print("\ninstallkit-probe:" + json.dumps(message), flush=True)


def loaded_mpi() -> str:
    libraries = Path("/proc/self/maps").read_text(errors="replace")
    if "/libopen-pal" in libraries:
        return "openmpi"
    return "mpich" if re.search(r"/libmpi(ch)?\.so", libraries) else ""


def release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", version)))


def examine(facts: dict[str, Any]) -> bool:
    """Report on the installed Horovod, and return whether it has a controller."""
    import horovod

    folder = Path(horovod.__file__).parent
    extensions = [name for name in FRAMEWORKS if any((folder / name).glob("mpi_lib*.so"))]
    tell(details=extensions)
    lacks_torch = facts["installed"]["torch"] and "torch" not in extensions
    if lacks_torch or not extensions:
        tell(
            finding="horovod-built-without-framework",
            severity="warning" if extensions else "error",
            evidence=[f"its extensions: {', '.join(extensions) or 'none'}"],
        )
    if not extensions:
        return False

    importlib.import_module(extensions[0])
    # Importing only its package would swallow the error.
    hvd = importlib.import_module(f"horovod.{extensions[0]}.mpi_ops")
    controllers = [name for name in ("gloo", "mpi") if getattr(hvd, f"{name}_built")()]
    nccl = ["nccl"] if hvd.nccl_built() else []
    tell(details=[*extensions, *controllers, *nccl], mpi=loaded_mpi() if hvd.mpi_built() else "")
    if not controllers and not lacks_torch:
        tell(finding="horovod-no-controller", evidence=["its extension has neither Gloo nor MPI"])
    return bool(controllers)


def version_of(program: str) -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        output = subprocess.check_output([program, "--version"], timeout=60)
        found = re.search(rb"[0-9]+(\.[0-9]+)+", output)
        if found:
            return found[0].decode()
    return ""


def advise_on_building(facts: dict[str, Any]) -> None:
    """Say why `pip install horovod` fails here."""

    def advise(finding: str, evidence: str) -> None:
        aside = "This stops a build by hand; the recipes deal with it."
        tell(finding=finding, severity="info", evidence=[evidence, aside])

    cmake = shutil.which("cmake", path=facts["scripts"]) or shutil.which("cmake")
    version = version_of(cmake) if cmake else ""
    if release(version) >= (4,) and "CMAKE_POLICY_VERSION_MINIMUM" not in os.environ:
        advise("cmake4-old-minimum", f"CMake {version} ({cmake})")
    if facts["cxx_standard"] > 14:
        torch = facts["installed"]["torch"]
        advise("horovod-cxx17", f"torch {torch} needs C++{facts['cxx_standard']}")
    compiler = facts["compiler"]
    if compiler["family"] == "gcc" and release(compiler["version"]) >= (13,):
        advise("horovod-missing-includes", compiler["title"])
    pip = facts["installed"].get("pip", "")
    if release(pip) >= (25, 3):
        advise("build-isolation-hides-torch", f"pip {pip}")


def main() -> None:
    facts = json.loads(os.environ["INSTALLKIT_PROBE"])
    works = False
    try:
        works = bool(facts["version"]) and examine(facts)
    finally:
        if not works:
            advise_on_building(facts)


if __name__ == "__main__":
    main()
