"""Take each safeguard out of a copy of the project, and see that its test fails. Numbers pick entries, from 1."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support.world import ROOT

GUARDS = yaml.safe_load(Path(__file__).with_name("guards.yaml").read_text())
TESTS_FAILED = 1


def fails_without(guard, copy):
    path = copy / "installkit" / guard["file"]
    whole = path.read_text()
    path.write_text(whole.replace(guard["old"], guard["new"]))
    command = [sys.executable, "-m", "pytest", "-qx", "--ignore=tests/e2e", "-k", guard["test"]]
    status = subprocess.run(command, cwd=copy, capture_output=True).returncode
    path.write_text(whole)
    return status == TESTS_FAILED


def main():
    unnoticed = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in ("installkit", "recipes", "tests"):
            shutil.copytree(ROOT / name, Path(folder, name))
        shutil.copy(ROOT / "pyproject.toml", folder)
        for number in map(int, sys.argv[1:] or range(1, len(GUARDS) + 1)):
            failed = fails_without(guard := GUARDS[number - 1], Path(folder))
            print(
                f"{number:2} {'fails' if failed else 'STILL PASSES'} without its guard: {guard['test']}",
                flush=True,
            )
            unnoticed += not failed
    return 1 if unnoticed else 0


if __name__ == "__main__":
    sys.exit(main())
