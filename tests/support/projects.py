"""Source projects that build in a moment, with a backend of their own."""

import subprocess
from pathlib import Path

from tests.support.toy import write_archive

BACKEND = """
import json, os, pathlib, runpy
from wheels import write_wheel

def build_wheel(folder, *_):
    if os.path.exists("setup.py"):
        runpy.run_path("setup.py")
    name, version, requires = json.load(open("about.json"))
    files = {str(path): path.read_bytes() for path in pathlib.Path(name).rglob("*.py")}
    return write_wheel(folder, name, version, files, requires)

def build_editable(folder, *_):
    if os.path.exists("setup.py"):
        runpy.run_path("setup.py")
    name, version, requires = json.load(open("about.json"))
    return write_wheel(folder, name, version, {f"{name}.pth": os.getcwd()}, requires)
"""


def project_files(name, version="1.0", requires=(), *, uses_torch=False, files=None):
    about = f'name = "{name}"\nversion = "{version}"\ndependencies = {list(requires)}\n'
    system = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    return {
        "pyproject.toml": f"{system}[project]\n{about}",
        "about.json": str([name, version, list(requires)]).replace("'", '"'),
        "backend.py": BACKEND,
        "wheels.py": Path(__file__).with_name("wheels.py").read_text(),
        f"{name}/__init__.py": f"VERSION = {version!r}\n",
        **({"setup.py": "import torch\n"} if uses_torch else {}),
        **(files or {}),
    }


def write_project(folder, name, *arguments, **options):
    for path, text in project_files(name, *arguments, **options).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def write_sdist(folder, name, version="1.0", *arguments, **options):
    files = project_files(name, version, *arguments, **options)
    path = folder / f"{name}-{version}.tar.gz"
    write_archive(path, {f"{name}-{version}/{file}": text for file, text in files.items()})
    return path


def git(folder, *words):
    settings = ["user.name=test", "user.email=test@localhost", "protocol.file.allow=always"]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *map(str, words)]
    return subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.STDOUT).strip()


def commit(folder):
    if not (folder / ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A change")
    return git(folder, "rev-parse", "HEAD")


def versions(world):
    """Return the version of each package in the target."""
    return dict(path.stem.split("-") for path in world.site.glob("*.dist-info"))
