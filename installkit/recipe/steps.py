"""A loaded recipe's steps. Their text still holds `${...}`, as facts come later."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from installkit.builder.edits import Edit
from installkit.core.records import dataclass
from installkit.recipe.conditions import Condition
from installkit.recipe.problems import Where

if TYPE_CHECKING:
    from installkit.index.index_file import IndexFile

When = Sequence[Condition]


@dataclass(frozen=True)
class Entry:
    """An entry of a list, which applies when its conditions hold."""

    text: str
    when: When = ()


@dataclass(frozen=True)
class Settings:
    """Environment variables that apply together."""

    values: Mapping[str, str]
    when: When = ()
    warning: str = ""


@dataclass(frozen=True)
class Proof:
    name: str
    when: When = ()
    timeout: str = ""
    gpu: str = "no"


@dataclass(frozen=True)
class RunProof(Proof):
    argv: Sequence[str] = ()


@dataclass(frozen=True)
class ImportProof(Proof):
    module: str = ""


@dataclass(frozen=True)
class Job:
    """How a package's own launcher starts a job on several hosts."""

    launcher: Path  # a script
    picks_interface: bool = False  # it tries the interfaces, and takes one that joins the hosts
    settings_file: str = ""  # from which it gives variables to the ranks


@dataclass(frozen=True)
class ScriptProof(Proof):
    script: Path = Path()
    args: Sequence[str] = ()
    env: Sequence[Settings] = ()
    device: str = "cpu"
    ranks: str = "1"
    alone: str = "no"  # whether one rank will do where a GPU takes no more
    every_gpu: str = "no"  # whether it takes a rank on each free GPU, if that makes more
    hosts: str = "no"  # whether it is for the ranks of all the hosts, and not for one host
    launcher: Sequence[str] = ()  # ["mpi"], a command, or the arguments of `launcher_script`
    launcher_script: Path | None = None
    job: Job | None = None  # it runs only across hosts, in the ranks that this starts


@dataclass(frozen=True)
class Step:
    kind: ClassVar[str]

    name: str
    where: Where
    when: When = ()
    retries: str = ""


@dataclass(frozen=True)
class RunStep(Step):
    kind = "run"

    argv: Sequence[str] = ()
    env: Sequence[Settings] = ()
    timeout: str = ""
    verify: Sequence[Proof] = ()


@dataclass(frozen=True)
class PipStep(Step):
    kind = "pip"

    packages: Sequence[str] = ()
    requirements: Sequence[str] = ()  # files
    constraints: Sequence[str] = ()  # files
    pins: Sequence[str] = ()  # further constraints
    base: Path = Path()  # where relative paths start
    upgrade: bool = False
    reinstall: bool = False  # the packages that it names, even where they are met


@dataclass(frozen=True)
class Framework:
    """A framework other than PyTorch."""

    name: str  # also its module, and the family of the fact NAME.version
    distributions: str  # a pattern for the names under which it is distributed
    supported: str = ""  # version limits
    gpu_distributions: str = ""  # a pattern for those that cannot be built for
    library_dirs: Sequence[str] = ()  # under site-packages: where its shared libraries are
    gpu_extra: str = ""  # the extra that brings its CUDA libraries; with none, it stays on the CPU


@dataclass(frozen=True)
class FrameworksStep(Step):
    kind = "frameworks"

    names: str = "auto"
    others: Sequence[Framework] = ()


@dataclass(frozen=True)
class TorchStep(Step):
    kind = "torch"

    version: str = "auto"
    default: str = "2.13.0"
    supported: str = ""
    cuda: str = ""  # auto, required or no; empty when the recipe does not say
    index: str = "auto"
    driver: str = "auto"  # that of the hosts which will run it
    prefer_cuda: str = "auto"


@dataclass(frozen=True)
class CompilerStep(Step):
    kind = "compiler"

    gcc: str = ""
    cxx: str = "auto"
    cpu_arch: str = "auto"
    provide: str = "yes"


@dataclass(frozen=True)
class CudaStep(Step):
    kind = "cuda"

    version: str = ""
    home: str = "auto"
    archs: str = "auto"
    provide: str = "yes"


@dataclass(frozen=True)
class NcclStep(Step):
    kind = "nccl"

    version: str = ""
    home: str = "auto"


@dataclass(frozen=True)
class MpiStep(Step):
    kind = "mpi"

    use: str = "auto"
    home: str = "auto"
    provide: str = "no"


@dataclass(frozen=True)
class Limit:
    """What another package must be, for this one to work."""

    needs: str
    reason: str
    when: When = ()
    id: str = "packages-incompatible"
    remedy: str = ""


@dataclass(frozen=True)
class Library:
    """A small shared library that a build links, and that conda-forge has."""

    conda: str  # its package there
    header: str
    link: str  # what follows -l
    ops: Sequence[str] = ()  # when only these need it
    when: When = ()
    provide: str = "yes"
    id: str = "library-missing"


@dataclass(frozen=True)
class CudaMinors:
    """The CUDA versions among which a package lets the toolkit's differ from torch's."""

    versions: str
    when: When = ()


@dataclass(frozen=True)
class Ops:
    """The optional compiled parts of a package, and the script that knows them."""

    script: Path
    names: str = "auto"
    default: Sequence[Entry] = ()
    always: Sequence[Entry] = ()
    config: str = "none"  # a file of the user's that says which of them a run loads
    config_script: Path | None = None  # which reads that file
    config_args: Sequence[str] = ()  # for that script, which then runs without a file too


@dataclass(frozen=True)
class Published:
    """The wheel that a store had for a build, when the lock was written."""

    file: str
    sha256: str
    size: int
    key: str
    location: str = ""  # its URL or path, unless it is in a bucket


@dataclass(frozen=True)
class Locked:
    """How a lock says that a package was built."""

    recipe: str
    settings: Mapping[str, str]
    inputs: Mapping[str, str]
    facts: Mapping[str, str]
    published: Published | None = None
    prebuilt: IndexFile | None = None  # someone else's wheel, which stood in for a build


@dataclass(frozen=True)
class BuildStep(Step):
    kind = "build"

    package: str = ""  # NAME==VERSION
    default: str = "auto"
    sha256: Mapping[str, str] = field(default_factory=dict)  # by version; "" stands for any
    source: str = ""
    source_base: Path = Path()  # the absolute folder that a relative source starts at
    edits: Sequence[tuple[When, Edit]] = ()
    patches: Sequence[Entry] = ()  # absolute paths
    against: Sequence[str] = ()  # kinds of step, with the default filled in
    against_builds: Sequence[str] = ()  # the names of earlier build steps
    requires: Sequence[Entry] = ()
    tools: Mapping[str, str] = field(default_factory=dict)
    dependencies: Sequence[Entry] = ()
    drop_requirements: Sequence[Entry] = ()  # names that its source states, but that do not apply
    config_settings: Mapping[str, str] = field(default_factory=dict)
    debug: str = "no"
    unity: str = "no"
    memory: str = ""  # GB for each compiler
    units: Sequence[Mapping[str, str]] = ()
    drop_flags: Sequence[Entry] = ()
    adapter: Path | None = None  # a script that adjusts its setuptools extensions
    archs: Sequence[str] = ()  # the only ones that the source is compiled for
    prebuilt_when: When | None = None
    cuda_aware_mpi_when: When | None = None
    compatibility: Sequence[Limit] = ()
    libraries: Sequence[Library] = ()
    cuda_minors: Sequence[CudaMinors] = ()
    ops: Ops | None = None
    probe: Path | None = None  # a script with which `doctor` examines the package
    causes: Path | None = None  # more entries for the catalogue
    env: Sequence[Settings] = ()
    export: Sequence[Settings] = ()
    timeout: str = ""
    verify: Sequence[Proof] = ()
