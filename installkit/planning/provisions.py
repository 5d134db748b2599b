"""A toolkit, a compiler, a library or an MPI for a host with none that suits.

What only a build needs goes into the cache. An MPI is needed by every job, so it goes into the
target.
"""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from installkit.builder import tools
from installkit.core.errors import (
    MissingOffline,
    PrerequisiteError,
    StepError,
    TransientError,
    refusal,
)
from installkit.core.findings import Finding
from installkit.core.process.reporter import Reporter
from installkit.core.records import dataclass
from installkit.core.versions import release
from installkit.diagnose.failures import diagnose_failure
from installkit.diagnose.findings import info
from installkit.environment.snapshot import Snapshot
from installkit.host.mpi import MADE_AT, made_at
from installkit.host.search import Search, first_file, glob, is_executable
from installkit.planning.inputs import Services
from installkit.planning.lazy import Undecided
from installkit.toolchain.compiler import CompilerNeeds
from installkit.toolchain.cuda import CudaUser

_CONDA_GCC_MAJORS = range(8, 15)
_CONDA_NETWORK_FAULTS = (
    "Download error",
    "CondaHTTPError",
    "HTTP 50",
    "Timeout was reached",
    "ConnectionError",
)


@dataclass(frozen=True)
class Provision:
    name: str  # of its folder in the cache
    title: str
    size: str
    requirement: str = ""  # on a wheel
    conda_packages: Sequence[str] = ()
    is_compiler: bool = False
    has_dependencies: bool = True  # else conda installs only the packages that are named
    folder: Path | None = None  # in the target, in place of the cache


class ToFetch(Undecided):
    """The step's choice is something that apply downloads, once every check has passed."""

    def __init__(self, provision: Provision) -> None:
        place = provision.folder or "the cache"
        super().__init__(f"will fetch {provision.title} into {place} ({provision.size})")
        self.provision = provision


def toolkit_in(folder: Path) -> Path:
    return next(iter(glob(folder, "site/nvidia/cu*/bin/nvcc")), folder / "bin/nvcc").parent.parent


def cuda_provision(framework: CudaUser, snapshot: Snapshot) -> Provision | None:
    """Return the CUDA that the framework runs with. Before 12, no index has an nvcc."""
    cuda = framework.cuda
    if release(cuda) < (12,):
        return None
    if release(cuda) >= (13,):
        # Through cuda-toolkit, because nvcc's own wheel leaves the parts that it needs unpinned.
        present = [found.version for found in snapshot.installed.get("cuda-toolkit", ())]
        version = next((one for one in present if one.startswith(f"{cuda}.")), f"{cuda}.*")
        requirement = f"cuda-toolkit[nvcc,cccl,profiler]=={version}"
        title = f"CUDA {cuda} from NVIDIA's wheels"
        return Provision(f"cuda-{cuda}", title, "about 280 MB", requirement=requirement)
    title = f"CUDA {cuda} from conda-forge"
    parts = ["nvcc-impl", "cudart-dev", "cccl", "profiler-api"]
    packages = [f"cuda-version={cuda}", *(f"cuda-{part}" for part in parts)]
    # pip's torch brings the maths libraries and their headers; conda's does not.
    wheel_headers = snapshot.host.search.nvidia_wheel_dirs("include")
    if not framework.folder or first_file(wheel_headers, "cublas_v2.h"):
        return Provision(f"cuda-{cuda}", title, "about 500 MB", conda_packages=packages)
    packages += ["libcublas-dev", "libcusparse-dev", "libcusolver-dev", "libcurand-dev"]
    return Provision(f"cuda-{cuda}-whole", title, "about 2 GB", conda_packages=packages)


def compiler_provision(needs: CompilerNeeds) -> Provision | None:
    majors = [major for major in needs.suitable_majors() if major in _CONDA_GCC_MAJORS]
    if not majors:
        return None
    major = min(majors, key=lambda major: abs(major - 12))
    machine = os.uname().machine
    platform = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    return Provision(
        name=f"gcc-{major}",
        title=f"gcc {major} from conda-forge",
        size="about 700 MB",
        conda_packages=[f"gxx_impl_{platform}={major}"],
        is_compiler=True,
    )


def library_provision(package: str) -> Provision:
    """It comes alone: a build would link conda's libgcc and libgomp in place of its compiler's."""
    return Provision(
        name=f"library-{package}",
        title=f"{package} from conda-forge",
        size="a small library",
        conda_packages=[package],
        has_dependencies=False,
    )


def mpi_provision(folder: Path) -> Provision:
    return Provision(
        name="openmpi",
        title="a CUDA-aware Open MPI from conda-forge",
        size="about 250 MB",
        conda_packages=["openmpi=5.0"],
        folder=folder,
    )


def refusal_to_fetch(provision: Provision, lack: Finding, obstacle: str) -> PrerequisiteError:
    evidence = [*lack.evidence, f"installkit would fetch {provision.title}, but {obstacle}"]
    return refusal(replace(lack, evidence=evidence))


def provided_folder(
    provision: Provision | None,
    lack: Finding,
    snapshot: Snapshot,
    services: Services,
    reporter: Reporter,
) -> Path:
    """Return the folder with what the host lacks, or raise ToFetch or the refusal."""
    if not provision:
        raise refusal(lack)
    if folder := _if_whole(provision, services):
        return folder
    if obstacle := obstacle_to(provision, snapshot, services, reporter):
        raise refusal_to_fetch(provision, lack, obstacle)
    promise = ToFetch(provision)
    reporter.note(info("toolchain-provided", f"{lack.summary}; {promise}", lack.evidence))
    raise promise


def _if_whole(provision: Provision, services: Services) -> Path | None:
    if not (folder := provision.folder):
        return tools.provided(provision.name, services.hold)
    is_in_place = made_at(folder) == str(folder.resolve())
    has_its_parts = all((folder / name).exists() for name in ("bin/mpirun", "lib/libmpi.so"))
    return folder if is_in_place and has_its_parts else None


def obstacle_to(
    provision: Provision, snapshot: Snapshot, services: Services, reporter: Reporter
) -> str:
    from installkit.index.resolver import resolve

    if provision.conda_packages and services.index.offline:
        return "this apply is offline"
    if provision.conda_packages and not conda_program(snapshot.host.search):
        return "there is no micromamba, mamba or conda on PATH"
    if services.index.offline:
        try:
            resolve(services.index, [provision.requirement], {}, reporter, protect=False)
        except MissingOffline as missing:
            return f"the wheelhouse lacks {', '.join(missing.names)}"
    return ""


def fetch(provision: Provision, snapshot: Snapshot, services: Services, reporter: Reporter) -> None:
    from installkit.index.resolver import resolve

    search = snapshot.host.search

    def fill(folder: Path) -> None:
        if provision.requirement:
            index = services.index
            packages = resolve(index, [provision.requirement], {}, reporter, protect=False)
            tools.unpack_tools(index.wheels(packages, reporter), folder, snapshot.target)
            return
        prefix = folder / "conda" if provision.is_compiler else folder
        downloads = services.work_folder()
        conda_create(
            provision.conda_packages,
            prefix,
            search,
            downloads,
            reporter,
            has_dependencies=provision.has_dependencies,
        )
        if provision.is_compiler:
            _write_compiler_wrappers(folder, search)

    reporter.progress(f"fetching {provision.title} ({provision.size})")
    if not provision.folder:
        tools.provide(provision.name, fill, reporter.notice, services.hold)
        return
    shutil.rmtree(provision.folder, ignore_errors=True)
    fill(provision.folder)
    _turn_cuda_on(provision.folder / "etc/openmpi-mca-params.conf")
    (provision.folder / MADE_AT).write_bytes(os.fsencode(provision.folder.resolve()))


def _turn_cuda_on(settings: Path) -> None:
    """conda-forge turns it off. In this file it holds on every host, however a job is started."""
    text = settings.read_text().replace("opal_cuda_support = 0", "opal_cuda_support = 1")
    settings.unlink()  # it may be a hard link into conda's own cache
    settings.write_text(text)


def _write_compiler_wrappers(folder: Path, search: Search) -> None:
    (folder / "bin").mkdir()
    flags = shlex.join(_host_sysroot_flags(search))
    for name in ("gcc", "g++"):
        real = shlex.quote(str(folder / f"conda/bin/{os.uname().machine}-conda-linux-gnu-{name}"))
        (folder / "bin" / name).write_text(f'#!/bin/sh\nexec {real} {flags} "$@"\n')
        (folder / "bin" / name).chmod(0o755)


def _host_sysroot_flags(search: Search) -> list[str]:
    """conda's gcc sees only its own C library, so neither the host's MPI nor Debian's Python.h."""
    start_file = first_file(search.library_dirs(), "crti.o")
    if not start_file or not (search.root / "usr/include/stdlib.h").exists():
        return []
    flags = ["--sysroot=/", f"-B{start_file.parent}", f"-Wl,-rpath-link,{start_file.parent}"]
    # That folder is then searched before a library's RUNPATH, and may hold older libraries.
    flags.append("-Wl,--allow-shlib-undefined")
    headers = search.matching(f"usr/include/{os.uname().machine}-linux-gnu")
    return flags + [f"-idirafter{folder}" for folder in headers]


def conda_program(search: Search) -> Path | None:
    named = [path for path, _ in search.named_by("MAMBA_EXE", "CONDA_EXE")]
    on_path = [path for name in ("micromamba", "mamba", "conda") for path in search.on_path(name)]
    return next(filter(is_executable, [*on_path, *named]), None)


def conda_create(
    packages: Sequence[str],
    prefix: Path,
    search: Search,
    downloads: Path,
    reporter: Reporter,
    *,
    has_dependencies: bool = True,
) -> None:
    command = [str(conda_program(search)), "create", "--yes", "--quiet", "--prefix", str(prefix)]
    if not has_dependencies:
        command.append("--no-deps")
    command += ["--override-channels", "--channel", "conda-forge", *packages]
    env = {**search.env, "CONDA_PKGS_DIRS": str(downloads), "CONDA_REGISTER_ENVS": "false"}
    outcome = reporter.log.run(command, env=env, timeout=3600)
    if not outcome.ok:
        summary = f"conda-forge's {', '.join(packages)} could not be installed"
        is_transient = any(fault in outcome.output for fault in _CONDA_NETWORK_FAULTS)
        kind = TransientError if is_transient else StepError
        raise kind(summary, diagnose_failure(summary, outcome))
