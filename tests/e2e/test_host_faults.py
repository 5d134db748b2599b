"""Faults of the host and the shell, made for real."""

import shutil
import subprocess

import pytest

from tests.support.remedies import assert_found_and_cured, doctor_after

OWN_MOUNTS = ["unshare", "--mount", "--map-root-user"]


@pytest.mark.provokes("cxx-compiler-missing")
def test_no_compiler(with_torch):
    env = {"PATH": with_torch.path_without("g++", "c++")}
    assert "cxx-compiler-missing" in with_torch.run("doctor", env=env).ids("warning")
    assert with_torch.run("apply", "horovod", "--set=provide=no", code=3, env=env).ids() == [
        "cxx-compiler-missing"
    ]


@pytest.mark.provokes("cuda-home-without-nvcc")
def test_cuda_home_names_an_environment(bare):
    assert_found_and_cured(bare, "cuda-home-without-nvcc", env={"CUDA_HOME": bare.prefix})


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs a toolkit")
@pytest.mark.provokes("cuda-home-malformed")
def test_cuda_home_was_appended_to(bare):
    home = shutil.which("nvcc").removesuffix("/bin/nvcc")
    assert_found_and_cured(
        bare, "cuda-home-malformed", env={"CUDA_HOME": f":{home}"}, then='"$CUDA_HOME/bin/nvcc" -V'
    )


@pytest.mark.provokes("nccl-wrong-interface")
def test_an_interface_that_is_not_there(bare):
    assert_found_and_cured(bare, "nccl-wrong-interface", env={"NCCL_SOCKET_IFNAME": "absent0"})


@pytest.mark.provokes("cmake4-old-minimum")
def test_cmake_4(bare):
    bare.pip("install", "-q", "cmake>=4")
    bare.write("old/CMakeLists.txt", "cmake_minimum_required(VERSION 2.8.12)\nproject(old NONE)\n")
    assert_found_and_cured(
        bare, "cmake4-old-minimum", "horovod", then=f"{bare.prefix}/bin/cmake -S old -B old/build"
    )


@pytest.mark.provokes("torch-wheel-not-found")
def test_a_torch_that_this_python_never_had(bare):
    bare.env["PIP_INDEX_URL"] = bare.env.get("PIP_INDEX_URL", "https://pypi.org/simple")
    assert bare.run("plan", "horovod", "--set=torch=1.5.0", code=3).ids() == [
        "torch-wheel-not-found"
    ]


@pytest.mark.provokes("shm-too-small", "disk-or-tmp-full")
def test_a_containers_small_folders(bare):
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    small = [*OWN_MOUNTS, "sh", "-c", 'mount -t tmpfs -o size=64m none /dev/shm && exec "$@"', "sh"]
    assert doctor_after(bare, [], under=small).finding("shm-too-small")["evidence"] == [
        "/dev/shm has 67 MB free"
    ]
    env = {"TMPDIR": "/dev/shm", "HOME": bare.home}
    assert_found_and_cured(
        bare,
        "disk-or-tmp-full",
        env=env,
        under=small,
        then='head -c 70000000 /dev/zero > "$TMPDIR/big"',
    )
