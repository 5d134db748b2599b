"""Run pyproject-hooks' script in the build's interpreter, which may be Python 3.7.

Usage: driver.py plain|pool|unity SCRIPT ARGUMENT...

torch builds its extensions one after another, most of them a file or two, and so leaves cores
idle; and every file parses torch's headers anew. With `pool`, the files of all extensions share
one pool of compilers. With `unity`, each extension's C++ files are also compiled as one.
"""

from __future__ import annotations

import os
import re
import runpy
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

_FILE_SCOPE_NAME = re.compile(r"(?m)^(?:static|const)\b[^=(;{\n]*?(\w+)\s*[=(;\[]")


def guard_headers(source: Path, include_dirs: Sequence[str]) -> None:
    """A header with no include guard would be read twice in a merged file."""
    for name in re.findall(r'(?m)^#include [<"]([^">]+)', source.read_text(errors="replace")):
        for folder in (str(source.parent), *include_dirs):
            header = Path(folder, name).resolve()
            if Path.cwd() in header.parents and header.is_file():
                content = header.read_bytes()
                if not content.startswith(b"#pragma once"):
                    header.write_bytes(b"#pragma once\n#line 1\n" + content)
                    guard_headers(header, include_dirs)
                break


def merged_text(sources: Sequence[str]) -> str:
    """A private name that an earlier file has used is renamed for the length of the later one."""
    text = ""
    taken: set[str] = set()
    for number, source in enumerate(sources):
        names = set(_FILE_SCOPE_NAME.findall(Path(source).read_text(errors="replace")))
        clashes = sorted(names & taken)
        text += "".join(f"#define {name} {name}_{number}\n" for name in clashes)
        text += f'#include "{os.path.abspath(source)}"\n'
        text += "".join(f"#undef {name}\n" for name in clashes)
        taken |= names
    return text


class Pool:
    """Stands in for the compiler's `compile`, which every extension's thread calls."""

    def __init__(self, command: Any, unity: bool) -> None:
        self.folder, self.compile_files = command.build_temp, command.compiler.compile
        self.workers = ThreadPoolExecutor(int(os.environ.get("MAX_JOBS", "1")))
        self.merged: dict[str, list[str]] = {}
        for extension in command.extensions if unity else ():
            self.merge(extension)
        self.total = sum(len(extension.sources) for extension in command.extensions)
        self.done: list[str] = []
        self.failure: BaseException | None = None

    def merge(self, extension: Any) -> None:
        cxx = [source for source in extension.sources if source.endswith((".cpp", ".cc"))]
        if len(cxx) > 1:
            for source in cxx:
                guard_headers(Path(source), extension.include_dirs)
            path = Path(self.folder, f"{extension.name}.cpp")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(merged_text(cxx))
            self.merged[str(path)] = cxx
            others = [source for source in extension.sources if source not in cxx]
            extension.sources = [str(path), *others]

    def compile(self, sources: Sequence[str], **options: Any) -> list[str]:
        jobs = [
            (source, self.workers.submit(self.compile_one, source, options)) for source in sources
        ]
        objects = []
        for source, job in jobs:
            if source in self.merged and job.exception() and not self.failure:
                notice = f"the errors above are harmless: {source} is now compiled file by file"
                print(f"installkit: {notice}", flush=True)
                self.total += len(self.merged[source]) - 1
                objects += self.compile(self.merged[source], **options)
            else:
                objects += job.result()
        return objects

    def compile_one(self, source: str, options: dict[str, Any]) -> list[str]:
        if self.failure:
            raise self.failure
        try:
            # A folder each: two extensions may compile one source with different flags.
            own = {**options, "output_dir": os.path.join(self.folder, os.urandom(4).hex())}
            objects: list[str] = self.compile_files([source], **own)
        except BaseException as error:
            if source not in self.merged:
                self.failure = error
            raise
        self.done.append(source)
        print(f"[{len(self.done)}/{self.total}] compiled {source}", flush=True)
        return objects


def share_one_pool(unity: bool) -> None:
    from setuptools.command.build_ext import build_ext

    original = build_ext.build_extensions

    def build_extensions(command: Any) -> None:
        # Only torch's Ninja path is safe to call from several threads.
        if getattr(command, "use_ninja", False):
            command.compiler.compile = Pool(command, unity).compile
            command.parallel = max(len(command.extensions), 1)
        original(command)

    build_ext.build_extensions = build_extensions


def main() -> None:
    mode, script, *arguments = sys.argv[1:]
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != here]
    if mode != "plain":
        share_one_pool(unity=mode == "unity")
    sys.argv = [script, *arguments]
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
