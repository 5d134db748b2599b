import pytest

from installkit.planning.checks import clashing_cuda_wheels
from tests.support.hosts import MadeUpHost

RECIPE = """
    vars: {frameworks: auto, cuda: auto}
    steps:
      - frameworks: {names: "${frameworks}", tensorflow: ">=2,<3", mxnet: ">=1.4"}
      - torch: {cuda: "${cuda}"}
"""


@pytest.fixture
def host(world):
    world.write("r.yaml", RECIPE)
    return MadeUpHost(world.folder, world.prefix)


def add_tensorflow(host, version, code=""):
    host.package("tensorflow-cpu", version)
    host.file(host.site / "tensorflow.py", code)


def test_auto_is_what_is_installed_and_brings_no_torch(world, host):
    add_tensorflow(host, "2.15.1")
    result = world.run("apply", "r.yaml")
    assert (result.step("frameworks")["reason"], result.step("torch")["status"]) == (
        "tensorflow 2.15.1",
        "skipped",
    )
    host.torch("2.1.2")
    assert world.run("apply", "r.yaml").step("frameworks")["reason"] == "pytorch, tensorflow 2.15.1"


def test_one_that_cannot_work_is_refused_with_the_versions_that_do(world, host):
    add_tensorflow(host, "3.0.0")
    assert (
        ">=2,<3" in world.run("apply", "r.yaml", code=3).finding("framework-unsupported")["summary"]
    )
    host.torch("2.1.2")
    assert world.run("apply", "r.yaml").ids("warning") == ["framework-unsupported"]
    assert world.run("apply", "r.yaml", "--set=frameworks=mxnet", code=3).ids() == [
        "framework-missing"
    ]


def test_a_gpu_build_is_for_pytorch_alone(world, host):
    add_tensorflow(host, "2.15.1")
    assert world.run("apply", "r.yaml", "--set=cuda=required", code=3).ids() == [
        "framework-unsupported"
    ]


def test_one_that_does_not_import_is_refused(world, host):
    add_tensorflow(host, "2.15.1", "raise ImportError('broken')")
    assert world.run("apply", "r.yaml", code=3).ids() == ["framework-broken"]


GPU_EXTRA = ["nvidia-cuda-runtime-cu12", "nvidia-nccl-cu12"]


def add_gpu_tensorflow(host, libraries=GPU_EXTRA):
    host.package("tensorflow", "2.22.1")
    lines = "".join(f'Requires-Dist: {name}>=2; extra == "and-cuda"\n' for name in GPU_EXTRA)
    metadata = next(host.site.glob("tensorflow-*")) / "METADATA"
    metadata.write_text(f"Name: tensorflow\nVersion: 2.22.1\n{lines}")
    host.file(host.site / "tensorflow.py", "")
    for name in libraries:
        host.package(name, "12.9.79")


def test_tensorflow_with_its_cuda_libraries_is_in_a_gpu_build(world, host):
    add_gpu_tensorflow(host)
    result = world.run("plan", "r.yaml", "--set=cuda=required")
    assert result.step("frameworks")["reason"] == "tensorflow 2.22.1"


def test_without_them_it_is_refused_with_the_extra_to_install(world, host):
    add_gpu_tensorflow(host, GPU_EXTRA[:1])
    finding = world.run("plan", "r.yaml", "--set=cuda=required", code=3).finding(
        "framework-unsupported"
    )
    assert finding["evidence"] == ["it lacks nvidia-nccl-cu12"]
    assert "'tensorflow[and-cuda]==2.22.1'" in finding["commands"][0]


def test_beside_a_torch_of_another_cuda_it_is_refused_with_the_torch_that_fits(world, host):
    add_gpu_tensorflow(host)
    host.torch("2.13.0+cu130", "13.0")
    result = world.run("plan", "horovod-nccl", "--set=cuda_archs=9.0", "--offline", code=3)
    assert "--set torch=2.10 " in result.finding("cuda-torch-mismatch")["commands"][0]
    host.torch("2.10.0+cu128", "12.8")
    result = world.run("plan", "r.yaml", "--set=cuda=required", code=None)
    assert result.step("frameworks")["reason"] == "pytorch, tensorflow 2.22.1"


def test_wheels_for_two_cudas_are_warned_of():
    (finding,) = clashing_cuda_wheels(
        ["nvidia-nccl-cu13", "nvidia-cublas-cu12", "nvidia-nccl-cu12"]
    )
    assert list(finding.evidence) == ["nvidia-nccl-cu12 and nvidia-nccl-cu13"]
    assert clashing_cuda_wheels(GPU_EXTRA) == []
