"""Runs in the build's interpreter, in DeepSpeed's source, and asks each op's builder whether it could be built.

setup.py skips an incompatible op without failing, and finds a missing library only when it links.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import subprocess
import sys
from typing import Any


def missing_library(extension: Any) -> str:
    flags = [f"-L{folder}" for folder in extension.library_dirs] + [
        f"-l{name}" for name in extension.libraries
    ]
    flags = [
        flag
        for flag in flags + extension.extra_link_args
        if flag.startswith(("-L", "-l")) and not re.match("-l(torch|c10)", flag)
    ]
    command = [
        os.environ["CXX"],
        "-shared",
        "-x",
        "c++",
        os.devnull,
        "-o",
        os.path.join(os.environ["TMPDIR"], "probe.so"),
    ]
    linked = subprocess.run(
        command + flags, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    return linked.stdout.strip().partition("\n")[0] if linked.returncode else ""


def obstacle(builder: Any) -> str:
    said = io.StringIO()
    try:
        with contextlib.redirect_stdout(said):
            if builder.is_compatible(True):
                return missing_library(builder.builder())
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    warnings = re.sub(r"\x1b\[[0-9;]*m|\[WARNING\]", "", said.getvalue()).strip()
    return (
        warnings.partition("\n")[0].strip()
        or "its builder says that it is not compatible with this host"
    )


def main() -> None:
    sys.path[0] = os.getcwd()
    from op_builder.all_ops import ALL_OPS

    wanted = sys.argv[1:] or list(ALL_OPS)
    ops = {
        name: [builder.BUILD_VAR, obstacle(builder)]
        for name, builder in ALL_OPS.items()
        if name in wanted
    }
    print("\ninstallkit-ops:" + json.dumps(ops), flush=True)
    os._exit(0)


if __name__ == "__main__":
    main()
