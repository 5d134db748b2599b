"""A small package that is really fetched, built, installed and proven, in under a second."""

import hashlib
import io
import tarfile
from pathlib import Path

BACKEND = """
import os, pathlib, subprocess
from wheels import write_wheel

def build_wheel(folder, *_):
    with open(os.environ["TOY_BUILDS"], "a") as builds:
        builds.write(os.environ["MAX_JOBS"] + "\\n")
    subprocess.run(os.environ["TOY_HOOK"], shell=True, check=True)
    paths = [*pathlib.Path("toy").rglob("*"), *pathlib.Path("tests").rglob("*")]
    files = {str(path): path.read_bytes() for path in paths if path.is_file()}
    files["toy/flavour.txt"] = os.environ["TOY_FLAVOUR"]
    version, *requires = open("about").read().split()
    if os.path.exists("entry_points.txt"):
        files[f"toy-{version}.dist-info/entry_points.txt"] = open("entry_points.txt").read()
    return write_wheel(folder, "toy", version, files, requires, pure=False)
"""
RECIPE = """
name: toy
vars: {{version: "1.0", flavour: plain, hook: "true", proof: "true", seconds: 60}}
steps:
{before}
  - name: toy
    build:
      package: toy==${{version}}
      sha256: {checksums}
      {build}
    env: {{TOY_FLAVOUR: "${{flavour}}", TOY_HOOK: "${{hook}}", TOY_BUILDS: "{builds}"}}
    timeout: ${{seconds}}
    {step}
    verify:
      - import: toy
      - run: [sh, -c, "${{proof}}"]
"""


def write_archive(path, files):
    with tarfile.open(path, "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Toy:
    def __init__(self, world):
        self.world, self.checksums = world, {}
        self.publish("1.0")
        self.publish("2.0")

    def publish(self, version, requires=(), modules=3, files=None):
        """Each version has modules of its own, and importing the package imports them all."""
        names = [f"v{version[0]}_{number}" for number in range(modules)]
        contents = {
            "pyproject.toml": '[build-system]\nbuild-backend = "backend"\nbackend-path = ["."]\n',
            "PKG-INFO": "Metadata-Version: 2.2\nName: toy\n"
            + "".join(f"Requires-Dist: {name}\n" for name in requires),
            "about": " ".join([version, *requires]),
            "backend.py": BACKEND,
            "wheels.py": Path(__file__).with_name("wheels.py").read_text(),
            "toy/__init__.py": f"VERSION = {version!r}\nfrom . import {', '.join(names)}\n",
            **{f"toy/{name}.py": f"NAME = {name!r}\n" for name in names},
            **(files or {}),
        }
        archive = self.world.packages / f"toy-{version}.tar.gz"
        self.checksums[version] = write_archive(
            archive, {f"toy-{version}/{n}": text for n, text in contents.items()}
        )
        self.write_recipe()

    def write_recipe(self, before="", build="", step=""):
        text = RECIPE.format(
            before=before, build=build, step=step, checksums=self.checksums, builds=self._builds
        )
        self.recipe = self.world.write("toy.yaml", text)

    @property
    def _builds(self):
        return self.world.folder / "builds"

    @property
    def builds(self):
        """The number of jobs that each build so far was given."""
        return self._builds.read_text().split() if self._builds.exists() else []

    def _arguments(self, arguments, variables):
        return [
            self.recipe,
            *arguments,
            *(f"--set={name}={value}" for name, value in variables.items()),
        ]

    def run(self, command, *arguments, code=0, env=None, under=(), **variables):
        return self.world.run(
            command, *self._arguments(arguments, variables), code=code, env=env, under=under
        )

    def apply(self, *arguments, **options):
        return self.run("apply", *arguments, **options)

    def start(self, *arguments, **variables):
        return self.world.start("apply", *self._arguments(arguments, variables))

    @property
    def installed(self):
        return self.world.evaluate("import toy; print(toy.VERSION)")
