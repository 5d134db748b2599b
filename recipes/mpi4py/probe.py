"""For `doctor`: load mpi4py without starting MPI, and say which MPI it loaded."""

from __future__ import annotations

import importlib
import json
import os
import re
from pathlib import Path


def loaded_mpi() -> str:
    libraries = Path("/proc/self/maps").read_text(errors="replace")
    if "/libopen-pal" in libraries:
        return "openmpi"
    return "mpich" if re.search(r"/libmpi(ch)?\.so", libraries) else ""


def main() -> None:
    if not json.loads(os.environ["INSTALLKIT_PROBE"])["version"]:
        return
    import mpi4py

    mpi4py.rc.initialize = False
    importlib.import_module("mpi4py.MPI")
    kind = loaded_mpi()
    if kind:
        print("\ninstallkit-probe:" + json.dumps({"mpi": kind, "details": [kind]}), flush=True)


if __name__ == "__main__":
    main()
