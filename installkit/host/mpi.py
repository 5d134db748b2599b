"""The MPI installations on the host: a wrapper, a launcher and a library each."""

from __future__ import annotations

import os
import re
import shlex
from functools import partial
from pathlib import Path

from installkit.host.search import Search, first_file, glob, is_executable, text_of
from installkit.model.records import dataclass
from installkit.process.parallel import run_parallel
from installkit.process.run import run

OFF_PATH = "not on PATH"
IN_TARGET = "in the target"
RELAY_MARK = (
    "# Written by installkit: the launcher of the MPI that this environment was built with."
)
_LIBRARY_NAMES = {
    "openmpi": ("libmpi.so.40", "libmpi.so.20", "libmpi.so"),
    "mpich": ("libmpi.so.12", "libmpich.so.12", "libmpi.so"),
    "intel": ("libmpi.so.12", "release/libmpi.so.12"),
}


@dataclass(frozen=True)
class Mpi:
    launcher: Path
    origin: str
    kind: str = ""  # of the launcher: openmpi, mpich or intel
    version: str = ""
    library: Path | None = None
    cxx: Path | None = None
    cc: Path | None = None
    flags: tuple[str, ...] = ()  # what the wrapper adds to a compile and link
    header_kind: str = ""  # of the mpi.h that the wrapper uses; empty without one
    cuda_aware: bool = False
    problem: str = ""

    @property
    def home(self) -> Path:
        return self.launcher.parent.parent

    def __str__(self) -> str:
        name = {"openmpi": "Open MPI", "mpich": "MPICH", "intel": "Intel MPI"}.get(self.kind)
        return f"{name} {self.version} ({self.launcher})" if name else str(self.launcher)


def parse_launcher(output: str) -> tuple[str, str]:
    """Return the kind and version in the output of `mpirun --version`."""
    for kind, pattern in (
        ("openmpi", r"\((?:Open MPI|OpenRTE)\) ([0-9][0-9.]*)"),
        ("intel", r"Intel\(R\) MPI.{0,80}?Version ([0-9][0-9.]*)"),
        ("mpich", r"HYDRA build details:\s+Version:\s+([0-9][0-9.]*)"),
    ):
        if found := re.search(pattern, output):
            return kind, found[1]
    return "", ""


def parse_wrapper_flags(output: str) -> tuple[str, ...]:
    """Return the words after the compiler in the output of `mpicxx -show`."""
    try:
        return tuple(shlex.split(output.strip().rpartition("\n")[2])[1:])
    except ValueError:
        return ()


def parse_header_kind(header: str) -> str:
    macros = {"openmpi": "OPEN_MPI", "intel": "I_MPI_VERSION", "mpich": "MPICH_VERSION"}
    for kind, macro in macros.items():
        if re.search(rf"(?m)^#define[ \t]+{macro}\b", header):
            return kind
    return ""


def inspect_mpi(launcher: Path, origin: str, search: Search) -> Mpi:
    banner = run([launcher, "--version"], env=search.env)
    kind, version = parse_launcher(banner.output)
    if not kind:
        problem = f"`{launcher.name} --version` names no known MPI: {banner.last_line}"
        return Mpi(launcher, origin, problem=problem)
    cxx, cc = (launcher.with_name(name + launcher.suffix) for name in ("mpicxx", "mpicc"))
    wrapper = next(filter(is_executable, (cc, cxx)), None)
    shown = run([wrapper, "-show"], env=search.env) if wrapper else None
    flags = parse_wrapper_flags(shown.output) if shown and shown.ok else ()
    home = launcher.parent.parent
    includes = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    if flags:
        includes.append(home / "include")
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-L")]
    folders += [home / "lib", home / "lib64", *search.library_dirs()]
    library = first_file(folders, *_LIBRARY_NAMES[kind])
    extension = first_file(includes, "openmpi/mpiext/mpiext_cuda_c.h", "mpiext/mpiext_cuda_c.h")
    cuda_support = r"#define MPIX_CUDA_AWARE_SUPPORT 1|--(with|enable)-cuda(?!=no)"
    return Mpi(
        launcher=launcher,
        origin=origin,
        kind=kind,
        version=version,
        library=library.resolve() if library else None,
        cxx=cxx if is_executable(cxx) else None,
        cc=cc if is_executable(cc) else None,
        flags=flags,
        header_kind=parse_header_kind(text_of(first_file(includes, "mpi.h"))),
        cuda_aware=bool(re.search(cuda_support, text_of(extension) + banner.output)),
    )


def is_relay(path: Path) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) < 8192 and RELAY_MARK in text_of(path)


def relay_script(launcher: Path | str) -> str:
    """Return a script that starts the launcher. A link fails, as launchers read their own name."""
    return f'#!/bin/sh\n{RELAY_MARK}\nexec {shlex.quote(str(launcher))} "$@"\n'


def launchers_in(folder: Path) -> list[Path]:
    """Return the folder's launchers, with those that Debian keeps under a suffix for each MPI."""
    plain = [path for name in ("mpirun", "mpiexec") if is_executable(path := folder / name)][:1]
    plain = [path for path in plain if not is_relay(path)]
    suffixed = [path for path in glob(folder, "mpirun.*") if path.suffix in (".openmpi", ".mpich")]
    return plain + suffixed


def launcher_places(search: Search) -> list[tuple[Path, str]]:
    folders = [(search.prefix / "bin", IN_TARGET)]
    homes = search.named_by("MPI_HOME", "MPI_ROOT", "I_MPI_ROOT")
    folders += [(home / "bin", origin) for home, origin in homes]
    folders += [(folder, "PATH") for folder in search.path_dirs()]
    hidden = search.matching(
        "usr/lib64/*mpi*/bin", "usr/local/*mpi*/bin", "opt/*mpi*/bin", "usr/mpi/gcc/*/bin"
    )
    folders += [(folder, OFF_PATH) for folder in hidden]
    distinct: dict[tuple[str, str], tuple[Path, str]] = {}
    for folder, origin in folders:
        for launcher in launchers_in(folder):
            wrapper = os.path.realpath(launcher.with_name("mpicc" + launcher.suffix))
            distinct.setdefault((os.path.realpath(launcher), wrapper), (launcher, origin))
    return list(distinct.values())


def find_mpis(search: Search) -> list[Mpi]:
    return run_parallel([partial(inspect_mpi, *place, search) for place in launcher_places(search)])
