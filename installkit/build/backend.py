"""Build a wheel in an overlay: a throwaway venv that sees our build tools first and the target's packages after."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from installkit.build.toolset import shell_safe_path
from installkit.build.wheel_cache import same_version
from installkit.host.search import text_of
from installkit.model.errors import failure
from installkit.model.findings import Finding
from installkit.process.run import run
from installkit.target.index import Offer
from installkit.target.interpreter import Target

_DRIVER = Path(__file__).with_name("driver.py")


def make_overlay(target: Target, tool_sites: Sequence[Path], folder: Path) -> Path:
    """The overlay's interpreter. Unlike PYTHONPATH, this runs the tools' .pth files, and so supplies distutils."""
    overlay = folder / "overlay"
    outcome = run([target.runnable, "-m", "venv", "--without-pip", overlay])
    if not outcome.ok:
        raise failure(
            Finding(
                "target-unusable",
                "error",
                "Could not make a build environment",
                [outcome.last_line],
            )
        )
    sites = [str(shell_safe_path(site, folder)) for site in (*tool_sites, *target.site_dirs)]
    listing = overlay / f"lib/python{target.short_version}/site-packages/installkit.pth"
    listing.write_text("".join(f"import site; site.addsitedir({site!a})\n" for site in sites))
    return overlay / "bin/python"


def wheel_command(python: Path, root: Path, output: Path, *, unity: bool) -> list[str]:
    """Calls the source's PEP 517 backend once; pip would run setup.py, and so import torch, twice."""
    table = re.search(r"(?ms)^\[build-system\]$(.*?)(?=^\[|\Z)", text_of(root / "pyproject.toml"))
    settings = table[1] if table else ""
    backend = re.search(r"""(?m)^build-backend *= *["']([^"']+)""", settings)
    listed = re.search(r"(?m)^backend-path *= *\[([^\]]*)", settings)
    paths = [
        os.path.join(root, path)
        for path in re.findall(r"""["']([^"']+)["']""", listed[1] if listed else "")
    ]
    order = {"output": str(output), "paths": paths, "unity": unity}
    order["backend"] = backend[1] if backend else "setuptools.build_meta:__legacy__"
    return [str(python), str(_DRIVER), json.dumps(order)]


def built_wheel(output: Path, package: str, version: str) -> Path:
    """The wheel that the backend wrote, provided that it is the one that the recipe names."""
    wheel = next(output.glob("*.whl"), None)
    name, built = Offer(wheel.name, "").name_and_version if wheel else ("", "")
    if not wheel or name != package:
        summary = f"The source built {wheel.name if wheel else 'nothing'}, not {package}"
        raise failure(Finding("step-failed", "error", summary))
    if not same_version(built, version):
        summary = f"The source built {package} {built}, but the recipe names {version}"
        remedy = f"Name {package}=={built.partition('+')[0]}, or use the source of {version}."
        raise failure(Finding("source-version-mismatch", "error", summary, [wheel.name], remedy))
    return wheel
