"""CUDA builds with no GPU, fetched toolchains, and conda. They need 25 GB and micromamba."""

import re
import shutil
import struct
import subprocess

import pytest

from tests.support.world import ROOT, World, linked_copy

pytestmark = pytest.mark.long
needs_micromamba = pytest.mark.skipif(not shutil.which("micromamba"), reason="needs micromamba")
FOR_H100 = "--set=cuda_archs=9.0"


@pytest.fixture(scope="module")
def cuda_torch(tmp_path_factory):
    world = World(tmp_path_factory.mktemp("cuda")).use_registries()
    world.pip("install", "-q", "torch==2.14.1")
    return world.prefix


@pytest.fixture
def cuda_world(cuda_torch, tmp_path):
    return World(tmp_path, linked_copy(cuda_torch, tmp_path / "env")).use_registries()


def test_nccl_is_built_with_no_gpu_and_outlives_the_cache(cuda_world):
    world = cuda_world
    assert world.run("apply", "recipes/horovod-nccl.yaml", code=3).ids() == [
        "no-gpu-visible-at-build"
    ]
    result = world.run("apply", "recipes/horovod-nccl.yaml", FOR_H100)
    assert (result.proofs("horovod")["nccl-allreduce-gloo"], result.report["proven"]) == (
        "deferred",
        False,
    )
    shutil.rmtree(world.cache)
    assert world.run("verify", "horovod-nccl").proofs("horovod")["allreduce-gloo"] == "ok"
    assert not world.run("apply", "horovod-nccl").changed


def machine_code_in(library):
    """The architectures of the ELF entries in its fat binaries."""
    image, found = library.read_bytes(), set()
    for magic in re.finditer(rb"\x50\xed\x55\xba\x01\x00\x10\x00", image):
        at = magic.start() + 16
        end = at + struct.unpack_from("<Q", image, magic.end())[0]
        while at < end:
            kind, header, payload, arch = struct.unpack_from("<H2xIQ12xI", image, at)
            found.update([arch] if kind == 2 else [])
            at += header + payload
    return found


def as_an_ordinary_user(world):
    """In namespaces of its own, with the system's toolkits hidden and no capability left."""
    world.env["PATH"] = f"{world.path_without('nvcc')}:{world.folder}/conda"
    (world.folder / "conda").mkdir()
    (world.folder / "conda/micromamba").symlink_to(shutil.which("micromamba"))
    hide = (
        'for d in /usr/local/cuda-*; do test ! -d "$d" || mount -t tmpfs none "$d"; done; exec "$@"'
    )
    return [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        hide,
        "sh",
        "unshare",
        "--map-user=1000",
        "--map-group=1000",
    ]


@needs_micromamba
@pytest.mark.skipif(not shutil.which("unshare"), reason="needs unshare")
@pytest.mark.provokes("cuda-toolkit-missing")
@pytest.mark.parametrize(
    ("torch", "origin"),
    [("2.14.1", "CUDA 13.0 from NVIDIA's wheels"), ("2.6.0", "CUDA 12.4 from conda-forge")],
)
def test_fused_adam_from_a_provided_toolkit(request, tmp_path, torch, origin):
    world = (
        request.getfixturevalue("cuda_world")
        if torch == "2.14.1"
        else World(tmp_path).use_registries()
    )
    world.pip("install", "-q", f"torch=={torch}")
    under = as_an_ordinary_user(world)
    assert world.call(*under, "id", "-u").stdout == "1000\n"
    assert world.run(
        "plan", "deepspeed", FOR_H100, "--set=provide=no", under=under, code=3
    ).ids() == ["cuda-toolkit-missing"]
    assert (
        f"will fetch {origin}"
        in world.run("plan", "deepspeed", FOR_H100, under=under).step("cuda")["reason"]
    )
    world.run("apply", "deepspeed", FOR_H100, under=under)
    (library,) = world.site.glob("deepspeed/ops/adam/fused_adam_op*.so")
    assert machine_code_in(library) == {90}
    shutil.rmtree(world.cache)
    assert world.run("verify", "deepspeed", under=under).proofs("deepspeed") == {
        "ops": "ok",
        "gpu-ops": "deferred",
        "zero": "deferred",
    }
    shutil.rmtree(world.prefix)


@pytest.fixture
def conda(tmp_path):
    packages = ["python=3.11", "sysroot_linux-64"]
    subprocess.run(
        ["micromamba", "create", "-qy", "-p", tmp_path / "env", "-c", "conda-forge", *packages],
        check=True,
    )
    return World(tmp_path, tmp_path / "env").use_registries()


@needs_micromamba
@pytest.mark.parametrize("before", [None, "mine"])
def test_conda_activation_leaves_the_shell_as_it_was(conda, before):
    conda.write(
        "r.yaml", (ROOT / "recipes/mpi4py.yaml").read_text() + "    export: {NCCL_DEBUG: 'a b'}\n"
    )
    conda.run("apply", "r.yaml")
    script = f"""
        eval "$(micromamba shell hook -s bash)"
        micromamba activate {conda.prefix}; micromamba deactivate; env | sort > settled
        {f"export NCCL_DEBUG={before}" if before else ""}
        env | sort > before
        micromamba activate {conda.prefix}; micromamba activate {conda.prefix}
        imports='import os; from mpi4py import MPI'
        python -c "$imports"'; print(os.environ["NCCL_DEBUG"], MPI.COMM_WORLD.size)'
        micromamba deactivate; env | sort | diff before -
    """
    process = conda.call("bash", "-c", script)
    assert (process.stdout, process.returncode) == ("a b 1\n", 0), process.stderr
    assert "NCCL_DEBUG" not in (conda.folder / "settled").read_text()


@needs_micromamba
def test_mpi4py_from_source_survives_condas_linker(conda):
    assert conda.run("apply", "mpi4py", "--set=mpi4py=4.0.3").proofs("mpi4py") == {"mpi-sum": "ok"}


@needs_micromamba
def test_a_provided_compiler_builds_horovod_on_a_provided_mpi(tmp_path):
    world = World(tmp_path).use_registries()
    world.env["PATH"] = (
        f"{world.path_without('g++', 'c++', 'mpi', 'orte', 'cmake', 'ninja')}:{tmp_path}/conda"
    )
    (tmp_path / "conda").mkdir()
    (tmp_path / "conda/micromamba").symlink_to(shutil.which("micromamba"))
    result = world.run("apply", "horovod", "--set=with_mpi=required")
    assert str(world.cache) in result.step("compiler")["reason"]
    shutil.rmtree(world.cache)
    assert (
        world.run("verify", "horovod", "--set=with_mpi=required").proofs("horovod")["allreduce-mpi"]
        == "ok"
    )


def test_the_worked_example(tmp_path):
    world = World(tmp_path).use_registries()
    recipe = ROOT / "examples/torch-scatter.yaml"
    assert world.run("apply", recipe).proofs("torch-scatter") == {"import": "ok", "sums": "ok"}
    assert not world.run("apply", recipe).changed


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("flash-attn", ["--set=head_dims=128", "--set=dtypes=bf16"]),
        ("causal-conv1d", []),
        ("mamba-ssm", []),
        ("transformer-engine-torch", []),
    ],
)
def test_an_extension_is_cross_built_for_one_architecture(cuda_world, recipe, settings):
    result = cuda_world.run("apply", recipe, "--set=cuda_archs=8.6", *settings)
    assert list(result.proofs(recipe).values()) == ["ok", "deferred"]
    for library in cuda_world.site.glob("*_cuda.*.so"):
        assert machine_code_in(library) == {80 if recipe == "flash-attn" else 86}
    assert not (cuda_world.site / "flash_attn/cute").exists()


@needs_micromamba
def test_a_cuda_aware_mpi_is_provided_and_mpi4py_moves_to_it(cuda_world):
    world = cuda_world
    world.run("apply", "mpi4py")
    refused = world.run("plan", "horovod-mpi", FOR_H100, "--set=provide=no", code=3)
    assert refused.ids() == ["mpi-not-cuda-aware"]
    result = world.run("apply", "horovod-mpi", FOR_H100)
    assert result.proofs("horovod")["cuda-aware-allreduce"] == "deferred"
    shutil.rmtree(world.cache)
    again = world.run("verify", "horovod-mpi")
    assert again.proofs("horovod")["allreduce-mpi"] == "ok"
    assert "Open MPI 5" in again.step("mpi4py")["proofs"][0]["reason"]
    assert not world.run("apply", "mpi4py").changed
    assert "OMPI_MCA_opal_cuda_support=true" in world.cli("env", "--python", world.python).out


@needs_micromamba
def test_tensorflow_is_built_for_the_gpu_with_its_own_cuda(tmp_path):
    world = World(tmp_path).use_registries()
    result = world.run("install", "tensorflow[and-cuda]", "horovod", FOR_H100)
    proofs = result.proofs("horovod")
    assert proofs["tensorflow-allreduce-gloo"] == "ok"
    assert proofs["tensorflow-nccl-allreduce-gloo"] == "deferred"
    assert result.step("cuda")["reason"].startswith("CUDA 12.")
    (library,) = world.site.glob("horovod/tensorflow/mpi_lib*.so")
    assert (machine_code_in(library), list(world.site.glob("torch-*"))) == ({90}, [])
    shutil.rmtree(world.prefix)
