"""Find the torch wheel that suits the host: on pip's index if it has one, else on PyTorch's."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from installkit.diagnose.findings import error, warning
from installkit.host.torch import Torch, expected_torch
from installkit.model.errors import TransientError, refusal
from installkit.model.findings import Finding
from installkit.model.records import dataclass
from installkit.model.versions import release, satisfies
from installkit.model.wording import size
from installkit.planning.inputs import note_choice
from installkit.planning.torch import WantedTorch
from installkit.process.reporter import Reporter
from installkit.target.snapshot import Snapshot
from installkit.toolchain.choice import Choice
from installkit.toolchain.torch import (
    NEWEST_KNOWN_TORCH,
    TorchNeeds,
    choose_flavour,
    cuda_of,
    flavours,
)

if TYPE_CHECKING:
    from installkit.packages.files import IndexFile
    from installkit.packages.index import Index

PYTORCH_INDEX = "https://download.pytorch.org/whl"


@dataclass(frozen=True)
class TorchWheel:
    torch: Torch
    file: IndexFile
    index_url: str  # has the packages that this build depends on

    def __str__(self) -> str:
        origin = self.index_url or "the package index"
        if self.file.is_local:
            origin = os.path.dirname(self.file.location)
        text = f"{self.torch.version} from {origin}"
        return f"{text} ({size(self.file.size)})" if self.file.size else text

    @property
    def installed_bytes(self) -> int:
        """An estimate, with what it depends on. It is nothing for a wheel that is known small."""
        if 0 < self.file.size <= 100_000_000:
            return 0
        return 6_000_000_000 if self.torch.cuda else 1_000_000_000


def find_torch_wheel(
    wanted: WantedTorch, root: str, snapshot: Snapshot, index: Index, reporter: Reporter
) -> TorchWheel:
    """`root` is PyTorch's index or a mirror of it, or `auto`."""
    assert wanted.version
    version, _, flavour = wanted.version.partition("+")
    needs = TorchNeeds(version, cuda=False)
    if wanted.device == "cuda":
        gpus = snapshot.host.gpus
        toolkits = [toolkit.version for toolkit in snapshot.host.toolkits]
        archs = wanted.archs or gpus.archs
        needs = TorchNeeds(version, cuda=True, driver=gpus.driver, archs=archs, toolkits=toolkits)
    if release(version)[:2] > NEWEST_KNOWN_TORCH and not flavour:
        summary = f"torch {version} is newer than installkit's table of CUDA builds"
        reporter.note(warning("version-untested", f"{summary}; it is checked once installed"))
    search = _Search(flavour, needs, index, reporter)
    if index.wheelhouse and (found := search.look_in(str(index.wheelhouse))):
        return found
    if not index.offline and (root != "auto" or not index.is_configured(reporter)):
        try:
            if found := search.on_pytorch_index(PYTORCH_INDEX if root == "auto" else root):
                return found
        except TransientError:
            if root != "auto":
                raise
            reporter.notice(f"{PYTORCH_INDEX} cannot be reached; trying PyPI")
    if root == "auto" and (found := search.look_in("")):
        return found
    raise refusal(search.nothing_suits(wanted.version, snapshot.target.short_version))


class _Search:
    """Keeps what was seen and passed over, for the message when nothing suits."""

    def __init__(self, flavour: str, needs: TorchNeeds, index: Index, reporter: Reporter) -> None:
        self._flavour, self._needs = flavour, needs
        self._index, self._reporter = index, reporter
        self._choice: Choice[str] = Choice([], [])
        self._versions: set[str] = set()

    def on_pytorch_index(self, root: str) -> TorchWheel | None:
        """That index has a separate page for each flavour."""
        candidates = [self._flavour] if self._flavour else flavours(self._needs.version)[1]
        choice = choose_flavour(candidates, self._needs)
        for flavour in choice.suitable:
            if found := self.look_in(f"{root.rstrip('/')}/{flavour}", flavour):
                return found
        self._choice = Choice([], choice.rejected)
        return None

    def look_in(self, place: str, page_flavour: str = "") -> TorchWheel | None:
        wheels: dict[str, TorchWheel] = {}
        for file in self._index.wheels_of("torch", self._reporter, place=place):
            version, _, label = file.version.partition("+")
            self._versions.add(version)
            flavour = (label or page_flavour or _pypi_flavour(version)).partition(".")[0]
            if self._is_wanted(version) and self._flavour in ("", flavour):
                torch = expected_torch(f"{version}+{flavour}", cuda_of(flavour))
                wheels.setdefault(flavour, TorchWheel(torch, file, place if page_flavour else ""))
        if not wheels:
            return None
        choice = self._choice = choose_flavour(list(wheels), self._needs)
        if not choice.best:
            return None
        passed_over = choice.passed_over if choice.rejected else ()
        note_choice(self._reporter, wheels[choice.best].torch, passed_over)
        return wheels[choice.best]

    def _is_wanted(self, version: str) -> bool:
        is_final = version.partition(".post")[0].replace(".", "").isdigit()
        asked = self._needs.version
        return version == asked or (is_final and satisfies(version, asked))

    def nothing_suits(self, asked: str, python: str) -> Finding:
        newest = ", ".join(sorted(self._versions, key=release)[-8:]) or "none"
        evidence = self._choice.passed_over or [f"versions on offer for Python {python}: {newest}"]
        remedy = (
            "Ask for another with --set torch=VERSION, "
            f"or look further with --set torch_index={PYTORCH_INDEX}"
        )
        if self._index.offline:
            remedy = "Put its wheel, and those that it depends on, in the wheelhouse."
        cause = self._choice.cause("driver-too-old", otherwise="torch-wheel-not-found")
        summary = f"No build of torch {asked} on offer suits this host"
        return error(cause, summary, evidence, remedy=remedy)


def _pypi_flavour(version: str) -> str:
    has_cuda = os.uname().machine == "x86_64" or release(version) >= (2, 11)
    return flavours(version)[0] if has_cuda else "cpu"
