"""Faults in real packages from PyPI, which `doctor` finds and `--fix` cures. They need 15 GB."""

import pytest

from tests.support.world import World, linked_copy

pytestmark = pytest.mark.long
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
setup(
    name="halves", version="1.0", packages=["halves"], cmdclass={"build_ext": BuildExtension},
    ext_modules=[CppExtension("halves._C", ["halves.cpp"])],
)
"""
SOURCE = """
#include <ATen/DLConvertor.h>
#include <torch/extension.h>
at::Tensor halve(at::Tensor x) {
    DLTensor view;
    at::toDLPackNonOwning(x, &view);  // torch 2.14 gave it another argument, with a default
    return x / 2;
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("halve", &halve); }
"""


def venv_with(torch, folder):
    world = World(folder).use_registries()
    world.pip("install", "-q", "--no-compile", f"torch=={torch}", "numpy")
    return world.prefix


@pytest.fixture(scope="module")
def cuda_torch(tmp_path_factory):
    return venv_with("2.14.1", tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def cpu_torch(tmp_path_factory):
    return venv_with("2.13.0", tmp_path_factory.mktemp("cpu"))


def like(prefix, folder):
    return World(folder, linked_copy(prefix, folder / "env")).use_registries()


def assert_cured(world, module, cause):
    assert world.call(world.python, "-c", f"import {module}").returncode
    assert world.run("doctor", code=3).ids() == [cause]
    world.run("doctor", "--fix")
    assert world.evaluate(f"import {module}; print('loaded')").endswith("loaded")


def test_a_torchvision_for_another_torch(cuda_torch, tmp_path):
    world = like(cuda_torch, tmp_path)
    world.pip("install", "-q", "--no-deps", "torchvision==0.24.1", "pillow")
    assert_cured(world, "torchvision", "extension-built-for-other-torch")


def test_an_extension_that_a_torch_upgrade_left_behind(cpu_torch, cuda_torch, tmp_path):
    old, new = like(cpu_torch, tmp_path / "old"), like(cuda_torch, tmp_path / "new")
    old.write("halves/setup.py", SETUP)
    old.write("halves/halves.cpp", SOURCE)
    old.write("halves/halves/__init__.py", "import torch\nfrom ._C import halve\n")
    old.pip("install", "-q", "setuptools>=70.1")
    old.pip("install", "-q", "--no-build-isolation", old.folder / "halves")
    for path in old.site.glob("halves*"):  # as if this environment's torch had been upgraded
        path.rename(new.site / path.name)
    assert_cured(new, "halves", "extension-built-for-other-torch")


@pytest.mark.provokes("cuda-runtime-lib-missing")
def test_a_torch_without_its_cudnn(cuda_torch, tmp_path):
    world = like(cuda_torch, tmp_path)
    world.pip("uninstall", "-qy", "nvidia-cudnn-cu13")
    assert_cured(world, "torch", "cuda-runtime-lib-missing")


@pytest.mark.provokes("extension-built-for-other-numpy")
def test_a_pandas_for_numpy_1(cpu_torch, tmp_path):
    world = like(cpu_torch, tmp_path)
    world.pip("install", "-q", "pandas==2.0.3", "numpy>=2")
    assert_cured(world, "pandas", "extension-built-for-other-numpy")


def test_a_deepspeed_whose_packaging_is_too_old(cpu_torch, tmp_path):
    world = like(cpu_torch, tmp_path)
    world.run("install", "deepspeed")
    world.pip("install", "-q", "packaging==19.2")
    assert_cured(world, "deepspeed", "python-dep-too-old")


def test_a_horovod_without_its_extension(cpu_torch, tmp_path):
    world = like(cpu_torch, tmp_path)
    world.run("install", "horovod")
    next(world.site.glob("horovod/torch/*.so")).unlink()
    assert "install-damaged" in world.run("doctor", code=3).ids()
    world.run("doctor", "--fix")
    assert world.evaluate("import horovod.torch as hvd; print(hvd.gloo_built())") == "True"


def test_a_torch_without_its_sympy(cpu_torch, tmp_path):
    world = like(cpu_torch, tmp_path)
    world.pip("uninstall", "-qy", "sympy")
    assert "requirement-absent" in world.run("doctor").ids("warning")
    world.run("doctor", "--fix")
    assert world.evaluate("import torch; print(torch.optim.SGD([torch.ones(1)]).state)")


def test_a_torch_without_its_own_library_is_called_damaged(cpu_torch, tmp_path):
    world = like(cpu_torch, tmp_path)
    (world.site / "torch/lib/libtorch_cpu.so").unlink()
    assert world.run("doctor", code=3).ids() == ["install-damaged"]
