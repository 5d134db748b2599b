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
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
UNUSED = ("markdown_it", "mdurl", "pygments")  # rich's, for Markdown and syntax colouring


def build_zipapp(output: Path, work: Path) -> Path:
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "setup.cfg")
    # `pip download` holds each release to the stated Python, which `pip install --target` does not.
    pip = [
        sys.executable,
        "-m",
        "pip",
        "download",
        "-q",
        "--only-binary=:all:",
        "--python-version=3.9",
    ]
    requirements = metadata["options"]["install_requires"].split()
    subprocess.run([*pip, f"--dest={work}", *requirements], check=True)
    for wheel in list(work.glob("*.whl")):
        if not wheel.name.lower().startswith(UNUSED):
            shutil.unpack_archive(wheel, work, "zip")
        wheel.unlink()
    shutil.copytree(ROOT / "installkit", work / "installkit")
    shutil.copytree(ROOT / "recipes", work / "installkit/recipes")
    shutil.copy(ROOT / "tools/zipapp_main.py", work / "__main__.py")

    def is_portable(path: Path) -> bool:
        return path.suffix not in (".so", ".exe") and "__pycache__" not in path.parts

    zipapp.create_archive(
        work, output / "installkit.pyz", "/usr/bin/env python3", filter=is_portable, compressed=True
    )
    return output / "installkit.pyz"


def build_collection(output: Path, work: Path, archive: Path) -> None:
    """The zipapp travels inside the modules, so it needs no transfer of its own under async, become or pipelining."""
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
