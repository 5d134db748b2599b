import shutil
import sys
from pathlib import Path

import pytest

from tests.support.remedies import assert_found_and_cured
from tests.support.world import ROOT, World


def test_make_demo_trains_two_ranks_and_then_changes_nothing(demo, clone):
    assert "2 ranks trained on the CPU over GLOO" in demo.first_run.stdout
    assert ("2 ranks trained on the CPU over MPI" in demo.first_run.stdout) == bool(
        shutil.which("mpicxx")
    )
    assert "Nothing changed." in demo.call("make", "demo", cwd=clone).stdout
    true_of_the_host = set() if shutil.which("ssh") else {"mpi-ssh-agent-missing"}
    assert set(demo.run("doctor").ids("error", "warning")) <= true_of_the_host


@pytest.mark.parametrize(("ranks", "words"), [("1", "1 rank"), ("3", "3 ranks")])
def test_the_proof_runs_with_any_number_of_ranks(demo, tmp_path, ranks, words):
    scripts = ROOT / "recipes/horovod"
    launch = [demo.python, scripts / "launch.py", demo.prefix / "bin", "--gloo"]
    env = {"PROOF_RANKS": ranks, "PROOF_DEVICE": "cpu", "OMP_NUM_THREADS": "1"}
    process = demo.call(*launch, scripts / "torch_ranks.py", "gloo", env=env, cwd=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr
    assert (tmp_path / "summary.txt").read_text().startswith(f"{words} trained")


# As NCCL before 2.29.7 does, but to one element, in one type, at one size.
UNWRITTEN_TAIL = """
sound_allreduce = allreduce

def allreduce(tensor, op=Average, process_set=global_process_set, **options):
    output = tensor.new(tensor.shape)
    result = sound_allreduce(tensor, op=op, process_set=process_set, **options)
    case = (op, process_set.size(), tensor.dtype, len(tensor))
    written = len(tensor) - 1 if case == (Average, 1, torch.float64, 8193) else len(tensor)
    output[:written] = result[:written]
    return output
"""


def test_one_unwritten_element_fails_the_proof(with_torch):
    with_torch.lay_out("lib64")  # so that a real install is made in RHEL's layout too
    summary = with_torch.run("apply", "horovod").step("horovod")["proofs"][1]["reason"]
    assert "over 2 and 1 ranks, in float16, float32, float64, at sizes 1, 4913, 8193" in summary
    with (with_torch.site / "horovod/torch/mpi_ops.py").open("a") as module:
        module.write(UNWRITTEN_TAIL)
    result = with_torch.run("verify", "horovod", code=1)
    assert result.proofs("horovod")["allreduce-gloo"] == "failed"
    log = Path(result.step("horovod")["log"]).read_text()
    assert "allreduce (Average) of 8193 float64 over ranks" in log
    assert "is wrong in 1 elements: element 8192 is" in log


@pytest.mark.provokes("horovod-built-without-framework", "horovod-cxx17")
def test_a_pip_install_that_built_nothing_is_found_and_replaced_from_the_cache(with_torch):
    world = with_torch
    world.pip("install", "-q", "--no-cache-dir", "horovod==0.28.1", env={"HOROVOD_SKIP_COMPILE": 1})
    assert "[X] PyTorch" in world.call(world.prefix / "bin/horovodrun", "--check-build").stdout
    assert "horovod-cxx17" in world.run("doctor", code=3).ids("info")
    assert_found_and_cured(
        world,
        "horovod-built-without-framework",
        then=f"{world.python} -c 'import horovod.torch as h; h.init()'",
    )
    (log,) = world.home.rglob("horovod.log")
    assert "using the cached wheel" in log.read_text()


@pytest.fixture(scope="module")
def distributions(clone, demo):
    assert demo.call(sys.executable, "-m", "build", "--outdir", "dist", clone).returncode == 0
    built = {path.suffix: path for path in (demo.folder / "dist").iterdir()}
    return {"wheel": built[".whl"], "sdist": built[".gz"], "git": f"git+{clone.as_uri()}"}


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_an_installed_installkit_finds_its_recipes_and_runs(
    with_torch, distributions, tmp_path, form
):
    tool = World(tmp_path).use_registries()
    tool.pip("install", "-q", distributions[form])
    process = with_torch.call(
        tool.prefix / "bin/installkit", "apply", "horovod", "--python", with_torch.python
    )
    assert "Every proof passed." in process.stdout, process.stdout + process.stderr
    explained = tool.call(
        tool.prefix / "bin/installkit", "explain", input="nccl.h: No such file or directory"
    )
    assert "nccl-not-found" in explained.stdout


@pytest.mark.provokes("torch-cpu-only", "no-gpu-visible-at-build")
def test_every_unmet_prerequisite_of_a_gpu_recipe_is_named_at_once(with_torch):
    assert with_torch.run("apply", "horovod-nccl", code=3).ids() == [
        "torch-cpu-only",
        "no-gpu-visible-at-build",
    ]
    refused = with_torch.run(
        "apply", "horovod-mpi", "--set=cuda_archs=9.0", "--set=provide=no", code=3
    )
    assert "torch-cpu-only" in refused.ids()
    assert "No CUDA-aware MPI" in refused.out


@pytest.mark.skipif(not shutil.which("mpicxx"), reason="needs the host's MPI")
def test_an_mpi_without_cuda_is_refused_for_gpu_collectives(with_torch):
    refused = with_torch.run(
        "plan", "horovod-mpi", "--set=cuda_archs=9.0", "--set=provide=no", code=3
    )
    assert "mpi-not-cuda-aware" in refused.ids()
