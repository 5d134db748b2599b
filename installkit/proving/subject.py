"""What proofs are about."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path

from installkit.host.mpi import Mpi
from installkit.model.records import dataclass
from installkit.recipe.scope import Scope
from installkit.target.receipts import Receipt
from installkit.target.snapshot import Snapshot


@dataclass(frozen=True)
class Subject:
    snapshot: Snapshot
    scope: Scope
    env: Mapping[str, str] = field(default_factory=dict)  # the exports, or a run step's `env`
    package: str = ""  # empty for a run step
    receipt: Receipt | None = None
    mpi: Mpi | None = None
    timeout: str = ""  # a run step's, which is the default for its proofs
    variable_files: Sequence[Path] = ()  # the recipe's: these variables are kept from scripts
