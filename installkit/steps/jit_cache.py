"""What a killed JIT build leaves behind in torch's extension cache."""

from __future__ import annotations

import contextlib
import os
import shlex
from collections.abc import Collection, Mapping
from pathlib import Path

from installkit.build.ops import WantedOps
from installkit.host.search import glob
from installkit.model.findings import Finding
from installkit.steps.context import Context
from installkit.target.receipts import Receipt


def extensions_root(env: Mapping[str, str]) -> Path:
    cache = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME", "/"), ".cache")
    return Path(env.get("TORCH_EXTENSIONS_DIR") or os.path.join(cache, "torch_extensions"))


def _is_in_use(folder: Path) -> bool:
    """A builder holds the lock open, and its compilers work in the folder."""
    for path in (*glob(Path("/proc"), "[0-9]*/cwd"), *glob(Path("/proc"), "[0-9]*/fd/*")):
        with contextlib.suppress(OSError):
            if Path(os.readlink(path)).is_relative_to(folder.resolve()):
                return True
    return False


def leftovers(env: Mapping[str, str], names: Collection[str] | None) -> list[Finding]:
    """For the ops of these names, or for all."""
    root, findings = extensions_root(env), []
    for folder in (*glob(root, "*"), *glob(root, "py*/*")):
        locked = os.path.exists(folder / "lock")
        unfinished = os.path.exists(folder / "build.ninja") and not glob(folder, "*.so")
        if (
            (locked or unfinished)
            and (names is None or folder.name in names)
            and not _is_in_use(folder)
        ):
            findings.append(
                Finding(
                    "jit-stale-lock",
                    "warning",
                    f"A JIT build of {folder.name} left {'its lock' if locked else 'a half-built folder'} behind",
                    [str(folder)],
                    "Prebuilt ops do not use it, but a JIT load of this op would hang or fail. "
                    "Unless another host is building there now, remove it.",
                    [f"rm -r {shlex.quote(str(folder))}"],
                )
            )
    return findings


def jit_findings(context: Context, ops: WantedOps | None, receipt: Receipt | None) -> list[Finding]:
    if not ops:
        return []
    built = receipt.facts.get("ops", "").split(",") if receipt else []
    return leftovers(context.env, {*ops.required, *ops.optional, *built})
