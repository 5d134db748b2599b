"""Apply one recipe to several environments, and go on past one that fails.

Usage: python examples/provision.py RECIPE VENV...
"""

from __future__ import annotations

import sys

import installkit


def provision(recipe: str, venv: str) -> bool:
    try:
        report = installkit.apply(recipe, venv=venv)
    except installkit.InstallkitError as error:
        print(f"{venv}: {error}")
        for finding in error.report.findings:
            print(f"  {finding.id}: {finding.remedy}")
        return False
    change = "changed" if report.changed else "unchanged"
    proofs = "proven" if report.proven else "proofs deferred"
    print(f"{venv}: {change}, {proofs}")
    return True


if __name__ == "__main__":
    results = [provision(sys.argv[1], venv) for venv in sys.argv[2:]]
    sys.exit(0 if all(results) else 1)
