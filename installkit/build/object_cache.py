"""Run a compiler, unless an earlier build has left the very object that it would make.

Usage: object_cache.py use|renew OBJECTS WORK COMPILER ARGUMENT...

An object is found by its command and its source. It is used only if it has the checksum that
was recorded after it was whole, and if every header that went into it is as it was.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

_SOURCE = re.compile(r"[^-].*\.(c|cc|cpp|cxx|c\+\+|cu|C)")
# These have other inputs or outputs than we know of, or only probe the compiler.
_NOT_CACHED = re.compile(
    r"@.*|-[ESMv]|-MM|-Wp,-M.*|--?(optf|options-file|keep.*|save-temps.*|coverage|dryrun)"
    r"|-f(profile|test-coverage|plugin|module|pch).*|-gsplit-dwarf|-Winvalid-pch|-include-pch"
    r"|.*(/CMakeTmp/|/CMakeScratch/|/meson-private/).*|conftest\..*"
)
_STEERS_COMPILER = re.compile(
    r"C(_INCLUDE_|PLUS_INCLUDE_)?PATH|NVCC_\w+|\w+_FLAGS|SOURCE_DATE_EPOCH"
)
_DEPFILE_FLAGS = ("-MF", "--dependency-output")
_WORK = "\0"  # stands for the build's folder, which is new each time


class Compile:
    """One command that turns one source into one object."""

    def __init__(self, command: list[str], source: str, objects: Path, work: str) -> None:
        self.source, self._work = source, work
        # -MMD would leave the system's headers out.
        self._command = ["-MD" if word == "-MMD" else word for word in command]
        self._output = Path(self._value_of("-o") or f"{Path(source).stem}.o")
        self._asked_depfile = self._value_of(*_DEPFILE_FLAGS)
        if not self._asked_depfile and "-MD" in self._command:
            self._asked_depfile = str(self._output.with_suffix(".d"))
        self._entry = objects / self._key()

    def _value_of(self, *flags: str) -> str:
        pairs = zip(self._command, self._command[1:])
        return next((value for flag, value in pairs if flag in flags), "")

    def _key(self) -> str:
        compiler, *arguments = self._command
        outputs = ("-o", "-MT", "-MQ", *_DEPFILE_FLAGS)
        words = [word for flag, word in zip(self._command, arguments) if flag not in outputs]
        env = sorted(
            f"{name}={os.environ[name]}" for name in os.environ if _STEERS_COMPILER.fullmatch(name)
        )
        status = os.stat(compiler)
        parts = [os.path.realpath(compiler), status.st_size, status.st_mtime]
        parts += [self._digest(self.source), *(self._portable(word) for word in (*words, *env))]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def _portable(self, text: str) -> str:
        return text.replace(self._work, _WORK)

    def _digest(self, path: str) -> str:
        content = Path(path).read_bytes().replace(os.fsencode(self._work), _WORK.encode())
        return hashlib.sha256(content).hexdigest()

    def restore(self) -> bool:
        try:
            record = json.loads(self._entry.with_suffix(".json").read_bytes())
            content = self._entry.with_suffix(".o").read_bytes()
            inputs = {path.replace(_WORK, self._work): known for path, known in record["inputs"]}
            if hashlib.sha256(content).hexdigest() != record["sha256"]:  # guard: whole-objects
                return False
            if any(self._digest(path) != known for path, known in inputs.items()):
                return False
        except (OSError, ValueError, KeyError):
            return False
        self._output.write_bytes(content)
        if self._asked_depfile:
            names = [self._value_of("-MT", "-MQ") or str(self._output), *inputs]
            target, *needed = (name.replace(" ", "\\ ") for name in names)
            Path(self._asked_depfile).write_bytes(os.fsencode(f"{target}: {' '.join(needed)}\n"))
        sys.stderr.buffer.write(os.fsencode(record["warnings"]))
        return True

    def run(self) -> int:
        depfile = Path(self._asked_depfile or f"{self._work}/tmp/{os.getpid()}.d")
        flags = [] if self._asked_depfile else ["-MD", "-MF", str(depfile)]
        depfile.touch()
        started = depfile.stat().st_mtime_ns
        done = subprocess.run([*self._command, *flags], stderr=subprocess.PIPE, close_fds=False)
        sys.stderr.buffer.write(done.stderr)
        if not done.returncode:
            with contextlib.suppress(OSError):  # a full disk costs only the next build
                self._save(_inputs_in(depfile), started, os.fsdecode(done.stderr))
        return done.returncode

    def _save(self, inputs: list[str], started: int, warnings: str) -> None:
        ended = self._output.stat().st_mtime_ns
        if not inputs or any(started < os.stat(path).st_mtime_ns <= ended for path in inputs):
            return  # a file was edited while the compiler ran
        content = self._output.read_bytes()
        record = {
            "sha256": hashlib.sha256(content).hexdigest(),
            "inputs": [[self._portable(path), self._digest(path)] for path in inputs],
            "warnings": warnings,
        }
        self._entry.parent.mkdir(exist_ok=True)
        self._entry.with_suffix(".o").write_bytes(content)
        self._entry.with_suffix(".json").write_text(json.dumps(record))


def _inputs_in(depfile: Path) -> list[str]:
    rule = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    words = re.findall(r"(?:\\.|[^\s\\])+", rule.partition(": ")[2])
    return list(dict.fromkeys(re.sub(r"\\(.)", r"\1", word) for word in words))


def main() -> None:
    mode, objects, work, *command = sys.argv[1:]
    os.environ["INSTALLKIT_COMPILING"] = "1"  # nvcc's own calls of gcc pass straight through
    sources = [word for word in command[1:] if _SOURCE.fullmatch(word) and os.path.isfile(word)]
    is_plain = "-c" in command and not any(map(_NOT_CACHED.fullmatch, command))
    has_odd_output = os.devnull in command or any(re.match("-(o|MF).", word) for word in command)
    if len(sources) != 1 or not is_plain or has_odd_output or not os.path.isfile(command[0]):
        os.execvp(command[0], command)
    job = Compile(command, sources[0], Path(objects), work)
    if mode == "use" and job.restore():
        status, line = 0, f"reused {job.source}"
    else:
        status = job.run()
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds, gigabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6
        line = f"{seconds:.1f} s and {gigabytes:.1f} GB for {job.source}"
    with Path(work, "objects.log").open("ab") as log:
        log.write(os.fsencode(f"{line.replace(work + '/', '')}\n"))
    if status < 0:
        sys.stderr.flush()
        os.kill(os.getpid(), -status)
    sys.exit(status)


if __name__ == "__main__":
    main()
