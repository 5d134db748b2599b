"""Build dist/installkit.pyz and, around it, the Ansible collection.

Usage: distribute.py zipapp|collection [FOLDER]
"""

from __future__ import annotations

import base64
import configparser
import shutil
import subprocess
import sys
import tempfile
import zipapp
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
UNUSED = ("markdown_it", "mdurl", "pygments")  # rich's, for Markdown and syntax colouring
PYTHONS = [f"3.{minor}" for minor in range(9, 16)]  # those that may run the zipapp


def needed_by_any_python(requirements: Iterable[str]) -> set[str]:
    """Return, without their markers, the requirements that some supported Python has."""
    environments = [
        {"python_version": version, "python_full_version": f"{version}.0", "extra": ""}
        for version in PYTHONS
    ]
    needed = set()
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(map(requirement.marker.evaluate, environments)):
            requirement.marker = None
            needed.add(str(requirement))
    return needed


def download(requirements: Iterable[str], folder: Path) -> list[Path]:
    """Return the wheels of the requirements and of their dependencies, for the oldest Python.

    pip evaluates markers for the Python that runs it, whatever --python-version says. So the
    dependencies that it left out are added, until there are no more.
    """
    pip = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:"]
    pip += [f"--python-version={PYTHONS[0]}", f"--dest={folder}"]
    wanted = needed_by_any_python(requirements)
    while True:
        subprocess.run([*pip, *sorted(wanted)], check=True)
        wheels = sorted(folder.glob("*.whl"))
        found = distributions(path=[str(wheel) for wheel in wheels])
        conditional = [text for wheel in found for text in wheel.requires or () if ";" in text]
        missing = needed_by_any_python(conditional) - wanted
        if not missing:
            return wheels
        wanted |= missing
        shutil.rmtree(folder)  # pip may now choose other versions


def build_zipapp(output: Path, work: Path) -> Path:
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "setup.cfg")
    requirements = metadata["options"]["install_requires"].strip().splitlines()
    with tempfile.TemporaryDirectory() as downloads:
        for wheel in download(requirements, Path(downloads)):
            if not wheel.name.lower().startswith(UNUSED):
                shutil.unpack_archive(wheel, work, "zip")
    shutil.copytree(ROOT / "installkit", work / "installkit")
    shutil.copytree(ROOT / "recipes", work / "installkit/recipes")
    shutil.copy(ROOT / "tools/zipapp_main.py", work / "__main__.py")

    def is_portable(path: Path) -> bool:
        return path.suffix not in (".so", ".exe") and "__pycache__" not in path.parts

    zipapp.create_archive(
        work, output / "installkit.pyz", "/usr/bin/env python3", filter=is_portable, compressed=True
    )
    (output / "installkit.pyz").chmod(0o755)  # zipapp lets only its owner run it
    return output / "installkit.pyz"


def build_collection(output: Path, work: Path, archive: Path) -> None:
    """Embed the zipapp in the modules, so that async, become and pipelining all carry it."""
    shutil.copytree(ROOT / "ansible", work, ignore=shutil.ignore_patterns("__pycache__"))
    encoded = base64.encodebytes(archive.read_bytes()).decode().strip()
    heading = '"""installkit.pyz, written by `make collection`."""'
    text = f'{heading}\n\nfrom __future__ import annotations\n\nBASE64 = """\n{encoded}\n"""\n'
    (work / "plugins/module_utils/archive.py").write_text(text)
    galaxy = Path(sys.executable).with_name("ansible-galaxy")
    command = [str(galaxy), "collection", "build", "--force", f"--output-path={output}", str(work)]
    print(
        subprocess.run(
            command, check=True, stdin=subprocess.DEVNULL, capture_output=True, text=True
        ).stdout,
        end="",
    )


def main() -> None:
    output = Path(sys.argv[2] if len(sys.argv) > 2 else ROOT / "dist").absolute()
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work:
        archive = build_zipapp(output, Path(work, "app"))
        print(archive)
        if sys.argv[1] == "collection":
            build_collection(output, Path(work, "collection"), archive)


if __name__ == "__main__":
    main()
