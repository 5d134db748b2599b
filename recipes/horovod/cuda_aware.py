"""Ask the MPI that a rank has loaded whether it takes GPU memory. Its header may say otherwise."""

from __future__ import annotations

import ctypes
import re
import sys
from pathlib import Path


def require_cuda_support() -> None:
    """Stop with the reason, where the first GPU tensor would be a segmentation fault."""
    maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    for path in set(re.findall(r"(?m)/.*/libmpi(?:ch)?\.so[.0-9]*$", maps)):
        query = getattr(ctypes.CDLL(path), "MPIX_Query_cuda_support", None)
        if query and not query():
            sys.exit(f"the MPI in {path} says that it has no CUDA support when it runs")
