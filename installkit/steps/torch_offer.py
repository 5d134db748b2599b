"""Find and fetch the torch wheel that suits the host: from the user's index if pip has one, else from PyTorch's."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from installkit.host.torch import Torch, expected_torch
from installkit.model.errors import TransientError, refusal
from installkit.model.findings import Finding
from installkit.model.versions import release, satisfies
from installkit.model.wording import size
from installkit.steps.supply import download_progress
from installkit.target.index import Offer
from installkit.target.pip_config import remember_credentials
from installkit.target.places import space_findings
from installkit.toolchain.choice import Choice
from installkit.toolchain.torch import (
    NEWEST_KNOWN_TORCH,
    TorchNeeds,
    choose_flavour,
    cuda_of,
    flavours,
)

if TYPE_CHECKING:
    from installkit.steps.torch import TorchStep

PYTORCH_INDEX = "https://download.pytorch.org/whl"
_INSTALLED_BYTES = {
    True: 6_000_000_000,
    False: 1_000_000_000,
}  # with what it depends on, by whether it has CUDA


@dataclass(frozen=True)
class TorchOffer:
    torch: Torch
    wheel: Offer
    index_url: str  # has the packages that this build depends on

    def __str__(self) -> str:
        origin = (
            os.path.dirname(self.wheel.location)
            if self.wheel.is_local
            else self.index_url or "the package index"
        )
        return f"{self.torch.version} from {origin}" + (
            f" ({size(self.wheel.size)})" if self.wheel.size else ""
        )

    def check(self, step: TorchStep) -> None:
        context = step.context
        needed = (
            _INSTALLED_BYTES[bool(self.torch.cuda)]
            if self.wheel.size > 100_000_000 or not self.wheel.size
            else 0
        )
        if findings := space_findings(
            context.target.prefix, needed, str(self.torch), "Free some space there."
        ):
            raise refusal(*findings)
        given = {"torch": Path(self.wheel.location)}
        if context.options.offline and (
            missing := context.supply.shortfall(["torch"], context.installed, given=given)
        ):
            raise context.supply.lacking(missing)

    def fetch(self, step: TorchStep) -> list[Path]:
        supply, path = step.context.supply, Path(self.wheel.location)
        if not self.wheel.is_local:
            path = supply.downloads / self.wheel.filename
            if not path.exists():  # an earlier attempt may have got this far
                partial = path.with_suffix(".partial")
                supply.index.download(
                    self.wheel, partial, self.wheel.sha256, download_progress(step, self.wheel)
                )
                partial.replace(path)
        installed, wanted = step.context.installed, ["torch"]
        if release(self.torch.version) < (2, 3) and "numpy" not in installed:
            wanted.append("numpy<2")  # it names no limit, and cannot use numpy 2
        closure = supply.gather(
            step, wanted, installed, given={"torch": path}, index_url=self.index_url
        )
        return list(closure.wheels.values())


def find_offer(step: TorchStep, asked: str) -> TorchOffer:
    context, index = step.context, step.context.supply.index
    version, _, flavour = asked.partition("+")
    cuda = step.device() == "cuda"
    gpus = context.host.gpus if cuda else None
    toolkits = [toolkit.version for toolkit in context.host.toolkits] if cuda else []
    needs = TorchNeeds(
        version,
        cuda,
        gpus.driver if gpus else "",
        step.asked_archs() or (gpus.archs if gpus else ()),
        toolkits,
    )
    if release(version)[:2] > NEWEST_KNOWN_TORCH and not flavour:
        summary = f"torch {version} is newer than installkit's table of CUDA builds; it is checked again once installed"
        context.note(Finding("version-untested", "warning", summary))
    search = _Search(step, version, flavour, needs)
    root = step.option("index", "auto")
    remember_credentials(root)
    if found := search.among([(folder, "") for folder in index.folders]):
        return found
    if not index.offline and (root != "auto" or not index.configured):
        try:
            if found := search.on_pytorch_index(PYTORCH_INDEX if root == "auto" else root):
                return found
        except TransientError:
            if root != "auto":
                raise
            step.announce(f"{PYTORCH_INDEX} cannot be reached; trying PyPI")
    if root == "auto" and (
        found := search.among([(source, "") for source in index.sources("torch")])
    ):
        return found
    raise refusal(search.nothing_suits(asked))


class _Search:
    def __init__(self, step: TorchStep, version: str, flavour: str, needs: TorchNeeds) -> None:
        self._step, self._version, self._flavour, self._needs = step, version, flavour, needs
        self._choice: Choice[str] = Choice([], [])
        self._others: set[str] = set()

    def on_pytorch_index(self, root: str) -> TorchOffer | None:
        """It has a page for each flavour."""
        self._choice = choose_flavour(
            [self._flavour] if self._flavour else flavours(self._version)[1], self._needs
        )
        rejected = self._choice.rejected
        for flavour in self._choice.suitable:
            url = f"{root.rstrip('/')}/{flavour}"
            if found := self.among(
                [(self._step.context.supply.index.sources("torch", [url])[0], url)], flavour
            ):
                return found
        self._choice = Choice([], rejected)
        return None

    def among(self, sources: list[tuple[str, str]], unlabelled: str = "") -> TorchOffer | None:
        supply = self._step.context.supply
        offers: dict[str, TorchOffer] = {}
        for source, index_url in sources:
            if "://" in source and self._ideal() in offers:
                break
            fitting = [
                (fit, offer)
                for offer in supply.index.offers("torch", source)
                if (fit := supply.wheels.fit(offer.filename))
            ]
            for (version, _), offer in sorted(fitting, key=lambda pair: pair[0], reverse=True):
                self._others.add(version.public)
                flavour = (
                    version.local or unlabelled or self._pypi_flavour(version.public)
                ).partition(".")[0]
                wanted = version.public == self._version or (
                    not version.is_prerelease and satisfies(version.public, self._version)
                )
                if wanted and self._flavour in ("", flavour):
                    torch = expected_torch(f"{version.public}+{flavour}", cuda_of(flavour))
                    offers.setdefault(flavour, TorchOffer(torch, offer, index_url))
        if offers:
            self._choice = choose_flavour(list(offers), self._needs)
        if not offers or not self._choice.best:
            return None
        self._step.note_choice(
            offers[self._choice.best].torch,
            self._choice.passed_over if self._choice.rejected else (),
        )
        return offers[self._choice.best]

    def _ideal(self) -> str | None:
        return self._flavour or choose_flavour(flavours(self._version)[1], self._needs).best

    @staticmethod
    def _pypi_flavour(version: str) -> str:
        return (
            flavours(version)[0]
            if os.uname().machine == "x86_64" or release(version) >= (2, 11)
            else "cpu"
        )

    def nothing_suits(self, asked: str) -> Finding:
        context = self._step.context
        newest = ", ".join(sorted(self._others, key=release)[-8:]) or "none"
        evidence = self._choice.passed_over or [
            f"versions on offer for Python {context.target.short_version}: {newest}"
        ]
        remedy = (
            "Put its wheel, and those that it depends on, in the wheelhouse."
            if context.options.offline
            else f"Ask for another with --set torch=VERSION, or look further with --set torch_index={PYTORCH_INDEX}"
        )
        cause = self._choice.cause("driver-too-old", otherwise="torch-wheel-not-found")
        return Finding(
            cause, "error", f"No build of torch {asked} on offer suits this host", evidence, remedy
        )
