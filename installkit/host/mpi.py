"""The MPI installations on the host: a wrapper, a launcher and a library each."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from installkit.core.process.parallel import run_parallel
from installkit.core.process.run import Argv, run
from installkit.core.records import dataclass
from installkit.host.search import Search, first_file, glob, is_executable, text_of

OFF_PATH = "not on PATH"
IN_TARGET = "in the target"
RELAY_MARK = (
    "# Written by installkit: the launcher of the MPI that this environment was built with."
)
MADE_AT = ".installkit-made-at"  # written last into a provided MPI
_LIBRARY_NAMES = {
    "openmpi": ("libmpi.so.40", "libmpi.so.20", "libmpi.so"),
    "mpich": ("libmpi.so.12", "libmpich.so.12", "libmpi.so"),
    "intel": ("libmpi.so.12", "release/libmpi.so.12"),
}
_NAMES = {"openmpi": "Open MPI", "mpich": "MPICH", "intel": "Intel MPI"}
# What turns an MPI's CUDA support on. It may be built in and off, as in conda-forge's Open MPI.
_CUDA_SWITCHES = {
    "openmpi": {"OMPI_MCA_opal_cuda_support": "true"},
    "mpich": {"MPIR_CVAR_ENABLE_GPU": "1", "MV2_USE_CUDA": "1"},  # MVAPICH passes for MPICH
}
# Set on a job's first node. Slurm's id alone is also set by salloc, on the login node.
_JOB_VARIABLES = {"slurm": ("SLURM_JOB_ID", "SLURMD_NODENAME"), "pbs": ("PBS_JOBID",)}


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
    cuda_aware: bool = False  # as it was built; only running it tells whether that works
    problem: str = ""
    # An MPI with no launcher of its own, such as Cray's, lies apart from the one that starts it.
    scheduler: str = ""  # slurm for srun, or pbs for Cray's PALS
    folder: Path | None = None

    @property
    def home(self) -> Path:
        return self.folder or self.launcher.parent.parent

    def lacks_job(self, env: Mapping[str, str]) -> bool:
        """Whether its launcher would have to ask the scheduler for a node."""
        return not all(map(env.get, _JOB_VARIABLES.get(self.scheduler, ())))

    def command(self, ranks: str, env: Mapping[str, str]) -> Argv:
        """Return the words that start a program's ranks on this host."""
        node = env.get("SLURMD_NODENAME")
        options = {
            "slurm": ["--nodes=1", f"--nodelist={node}", "--overcommit", "--cpu-bind=none"],
            "pbs": ["--ppn", ranks, "--cpu-bind", "none"],
        }
        return [self.launcher, "-n", ranks, *options.get(self.scheduler, [])]

    def __str__(self) -> str:
        place = f"{self.folder}, under {self.launcher.name}" if self.folder else self.launcher
        return f"{_NAMES[self.kind]} {self.version} ({place})" if self.kind else str(place)


def cuda_switches(kind: str) -> dict[str, str]:
    """Return the variables without which this kind of MPI may not take GPU memory."""
    return _CUDA_SWITCHES.get(kind, {})


def made_at(home: Path) -> str:
    """Return the only path at which this provided MPI works, as conda writes it into programs."""
    return text_of(home / MADE_AT)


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


def parse_header_version(header: str) -> str:
    whole = re.search(r'(?m)^#define[ \t]+(?:I_MPI|MPICH)_VERSION[ \t]+"([0-9][0-9.]*)', header)
    numbers = re.findall(r"(?m)^#define OMPI_(?:MAJOR|MINOR|RELEASE)_VERSION ([0-9]+)", header)
    return whole[1] if whole else ".".join(numbers)


def inspect_mpi(launcher: Path, origin: str, search: Search) -> Mpi:
    banner = run([launcher, "--version"], env=search.env)
    kind, version = parse_launcher(banner.output)
    if kind:
        return _with_wrappers(Mpi(launcher, origin, kind, version), search, banner.output)
    if re.match(r"mpiexec version [0-9]", banner.output):
        problem = "it is Cray's launcher, and no MPI is loaded for it, such as cray-mpich"
        return Mpi(launcher, origin, problem=problem, scheduler="pbs")
    problem = f"`{launcher.name} --version` names no known MPI: {banner.last_line}"
    return Mpi(launcher, origin, problem=problem)


def inspect_again(mpi: Mpi, search: Search) -> Mpi:
    """Return all the facts of an MPI that is known only from a record."""
    if mpi.scheduler:
        return _with_wrappers(mpi, search)
    return inspect_mpi(mpi.launcher, mpi.origin, search)


def _with_wrappers(mpi: Mpi, search: Search, banner: str = "") -> Mpi:
    """Add what the compiler wrappers tell. Under a scheduler, that includes the kind."""
    programs = mpi.folder / "bin" if mpi.folder else mpi.launcher.parent
    cxx, cc = (programs / f"{name}{mpi.launcher.suffix}" for name in ("mpicxx", "mpicc"))
    wrapper = next(filter(is_executable, (cc, cxx)), None)
    shown = run([wrapper, "-show"], env=search.env) if wrapper else None
    flags = parse_wrapper_flags(shown.output) if shown and shown.ok else ()
    includes = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    if flags:
        includes.append(mpi.home / "include")
    header = text_of(first_file(includes, "mpi.h"))
    header_kind = parse_header_kind(header)
    if not (kind := mpi.kind or header_kind):
        return replace(mpi, problem="`mpicc -show` leads to no known mpi.h")
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-L")]
    folders += [mpi.home / "lib", mpi.home / "lib64", *search.library_dirs()]
    # Cray names its library after the compiler, as in libmpi_gnu_123.so.
    linked = [f"lib{flag[2:]}.so" for flag in flags if mpi.folder and flag.startswith("-lmpi")]
    library = first_file(folders, *_LIBRARY_NAMES[kind], *linked)
    extension = first_file(includes, "openmpi/mpiext/mpiext_cuda_c.h", "mpiext/mpiext_cuda_c.h")
    cuda_support = r"#define MPIX_CUDA_AWARE_SUPPORT 1|--(with|enable)-cuda(?!=no)"
    return replace(
        mpi,
        kind=kind,
        version=mpi.version or parse_header_version(header),
        library=library.resolve() if library else None,
        cxx=cxx if is_executable(cxx) else None,
        cc=cc if is_executable(cc) else None,
        flags=flags,
        header_kind=header_kind,
        cuda_aware=bool(re.search(cuda_support, text_of(extension) + banner)),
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


def _homes_without_launcher(search: Search) -> list[tuple[Path, str]]:
    homes = search.named_by("MPI_HOME", "MPI_ROOT", "CRAY_MPICH_DIR")
    homes += [(folder.parent, "PATH") for folder in search.path_dirs() if folder.name == "bin"]
    distinct: dict[str, tuple[Path, str]] = {}
    for home, origin in homes:
        has_wrapper = is_executable(home / "bin/mpicc") and home != search.prefix
        if origin == "$CRAY_MPICH_DIR" or (has_wrapper and not launchers_in(home / "bin")):
            distinct.setdefault(os.path.realpath(home), (home, origin))
    return list(distinct.values())


def _under_scheduler(home: Path, origin: str, found: Sequence[Mpi], search: Search) -> Mpi:
    """Inspect an MPI that has no launcher. `found` has those that are in sight."""
    launchers = [(mpi.launcher, mpi.scheduler) for mpi in found if mpi.scheduler]
    launchers += [(srun, "slurm") for srun in search.on_path("srun")]
    if not is_executable(home / "bin/mpicc"):
        problem = "this Cray MPI has no mpicc, and installkit does not build with cc and CC"
        return Mpi(home / "bin/mpicc", origin, problem=problem)
    if not launchers:
        problem = "it has no mpirun, and neither srun nor Cray's mpiexec is on PATH"
        return Mpi(home / "bin/mpicc", origin, problem=problem)
    launcher, scheduler = launchers[0]
    return _with_wrappers(Mpi(launcher, origin, scheduler=scheduler, folder=home), search)


def _inspect_launchers(search: Search) -> list[Mpi]:
    return run_parallel([partial(inspect_mpi, *place, search) for place in launcher_places(search)])


def find_mpis(search: Search) -> list[Mpi]:
    found = _inspect_launchers(search)
    homes = _homes_without_launcher(search)
    if not (scheduled := [_under_scheduler(*home, found, search) for home in homes]):
        return found
    # A loaded module comes before the system's own MPI.
    first = [mpi for mpi in found if mpi.origin not in ("PATH", OFF_PATH) and not mpi.scheduler]
    return [*first, *scheduled, *(mpi for mpi in found if mpi not in first and not mpi.scheduler)]


def find_mpis_in(home: Path, origin: str, search: Search) -> list[Mpi]:
    if launchers := launchers_in(home / "bin"):
        return [inspect_mpi(launcher, origin, search) for launcher in launchers]
    if is_executable(home / "bin/mpicc"):
        return [_under_scheduler(home, origin, _inspect_launchers(search), search)]
    return [Mpi(home / "bin/mpirun", origin, problem="it does not exist")]
