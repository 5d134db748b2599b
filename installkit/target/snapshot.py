"""The host and the target at one moment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from installkit.host.facts import Host
from installkit.host.torch import Torch, find_torch
from installkit.target.distributions import Installed, installed_in
from installkit.target.interpreter import Target
from installkit.target.receipts import Receipt, load_receipts


@dataclass(frozen=True)
class Snapshot:
    """Facts that are each read once, when first wanted. After a change, take a new snapshot."""

    target: Target
    host: Host

    @classmethod
    def take(cls, target: Target, env: Mapping[str, str]) -> Snapshot:
        return cls(target, Host(target.search(env)))

    @property
    def env(self) -> Mapping[str, str]:
        return self.host.search.env

    @cached_property
    def installed(self) -> Installed:
        return installed_in(self.target.site_dirs)

    @cached_property
    def receipts(self) -> Mapping[str, Receipt]:
        return load_receipts(self.target)

    @cached_property
    def torch(self) -> Torch | None:
        return find_torch(self.host.search)
