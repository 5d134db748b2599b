"""What version 0.1.0 wrote still works.

formats/0.1.0 holds that version's own output for toy.yaml, and its recipes. Never edit it.
"""

import platform
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.hosts import torch_files

RELEASED = Path(__file__).with_name("formats") / "0.1.0"
# The steps that 0.1.0 planned for a torch with no CUDA. Those in brackets were skipped.
HOROVOD = "frameworks torch [cuda] compiler [nccl] mpi horovod"
PLANS = {
    "recipes/deepspeed.yaml": "torch [cuda] compiler deepspeed",
    "recipes/horovod.yaml": HOROVOD,
    "recipes/horovod-cpu.yaml": HOROVOD,
    "recipes/horovod-mpi.yaml": "frameworks torch cuda compiler [nccl] mpi horovod",
    "recipes/horovod-nccl.yaml": "frameworks torch cuda compiler nccl mpi horovod",
    "recipes/mpi4py.yaml": "compiler mpi mpi4py",
    "recipes/stack.yaml": f"{HOROVOD} deepspeed mpi4py",
    "examples/torch-scatter.yaml": "torch [cuda] compiler torch-scatter",
}
# What refuses any build here, and what else may refuse one for CUDA.
CANNOT_BUILD = {"cxx-compiler-missing", "wheelhouse-incomplete"}
NO_CUDA = {"torch-cpu-only", "no-gpu-visible-at-build", "mpi-not-cuda-aware"}
GLIBC = tuple(int(part) for part in platform.libc_ver()[1].split(".") if part)
like_the_building_host = pytest.mark.skipif(
    (sys.version_info[:2], platform.machine()) != ((3, 11), "x86_64") or GLIBC < (2, 36),
    reason="the toy was built for Python 3.11 on x86_64, with glibc 2.36",
)


@pytest.fixture
def world(world):
    """It has the released files, and neither a compiler nor the toy's source."""
    shutil.copytree(RELEASED, world.folder, dirs_exist_ok=True)
    world.env["PATH"] = world.path_without("g++", "c++", "gcc", "clang")
    return world


@pytest.fixture
def installed(world):
    shutil.copytree(RELEASED / "install/site-packages", world.site, dirs_exist_ok=True)
    shutil.copytree(RELEASED / "install/installkit", world.prefix / ".installkit")
    return world


@like_the_building_host
def test_an_install_is_kept_and_proven(installed):
    assert not installed.run("plan", "toy.yaml").changed
    result = installed.run("apply", "toy.yaml")
    assert (result.changed, result.step("toy")["status"]) == (False, "ok")
    assert list(result.proofs("toy").values()) == ["ok"]


@like_the_building_host
def test_an_install_is_not_kept_when_a_variable_changes(installed):
    result = installed.run("apply", "toy.yaml", "--offline", "--set=flavour=spicy", code=3)
    assert set(result.ids()) == CANNOT_BUILD
    assert "toy-1.0.tar.gz" in result.step("toy")["reason"]
    assert (installed.site / "toy/flavour.txt").read_text() == "plain"


@like_the_building_host
def test_a_built_bundle_applies_with_no_compiler(world):
    assert world.run("apply", "toy.yaml", "--offline", "--wheelhouse", "bundle").changed
    assert world.evaluate("import needed, toy; print(toy.v1_0.NAME)") == "edited"


@pytest.mark.parametrize("recipe", PLANS)
def test_a_recipe_plans_the_same_steps(world, recipe):
    site = world.site.relative_to(world.folder)
    world.write(site / "torch-2.4.0.dist-info/METADATA", "Name: torch\nVersion: 2.4.0\n")
    for name, text in torch_files("2.4.0").items():
        world.write(site / "torch" / name, text)
    # The plan is refused, because the sources are missing, but it lists every step.
    result = world.run("plan", f"./{recipe}", "--offline", code=3)
    excused = NO_CUDA if "cuda" in PLANS[recipe].split() else set()
    if "mpi" not in recipe or shutil.which("mpicc"):  # else the lack of an MPI changes the refusal
        assert set(result.ids()) - excused == CANNOT_BUILD
    steps = result.report["steps"]
    names = [f"[{step['name']}]" if step["status"] == "skipped" else step["name"] for step in steps]
    assert " ".join(names) == PLANS[recipe]
