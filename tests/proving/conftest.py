import os

import pytest

from installkit import load_recipe
from installkit.host.gpu import Gpus
from installkit.process.log import Log
from installkit.process.reporter import Reporter
from installkit.proving.prover import Subject, prove
from installkit.recipe.scope import Scope
from installkit.target.interpreter import inspect_target
from installkit.target.receipts import Receipt
from installkit.target.snapshot import Snapshot


class Installed:
    """A target with the module `toy` and a receipt for it."""

    def __init__(self, world):
        self.world = world
        self.notes = []
        self.target = inspect_target(world.python)
        (world.site / "toy.py").write_text("ANSWER = 42\n")
        self.receipt = Receipt("toy", "1", "id", {})
        self.receipt.record_files(self.target, [world.site / "toy.py"])

    def prove(self, proof, script="", facts=(), **options):
        self.world.write("proof.py", script)
        step = f"{{name: toy, build: {{package: toy==1}}, verify: [{proof}]}}"
        proofs = load_recipe(self.world.write("r.yaml", f"steps: [{step}]")).steps[0].verify
        scope = Scope({}).with_values({"python.scripts": self.target.scripts, **dict(facts)})
        snapshot = Snapshot.take(self.target, dict(os.environ))
        subject = Subject(snapshot, scope, package="toy", receipt=self.receipt)
        log = Log(lambda: self.world.folder / "log")
        reporter = Reporter(log, print, print, lambda *found: self.notes.extend(found))
        return prove(proofs, subject, reporter, lambda: self.world.folder, **options)


@pytest.fixture
def installed(inside):
    return Installed(inside)


@pytest.fixture
def gpu(monkeypatch):
    """Pretend that the host has a GPU."""
    monkeypatch.setattr(Gpus, "present", True)
