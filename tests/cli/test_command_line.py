import json
import os
import pty
import subprocess

import pytest

from tests.support.world import COMMAND


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["aply", "horovod"], "Did you mean 'apply'"),
        (["apply", "horovd"], "Did you mean 'horovod'"),
        (["apply", "horovod", "--set", "cuda_arch=9.0"], "Did you mean 'cuda_archs'"),
        (["apply", "horovod", "--set", "gpu_operations=Nccl"], "Did you mean 'NCCL'"),
        (["apply", "horovod", "--set", "HOROVOD_Nccl_HOME=/x"], "HOROVOD_NCCL_HOME"),
        (["apply", "horovod", "--set", "cuda_archs=hopper"], "Write it like 9.0"),
        (["apply", "horovod", "--set", "frameworks=jax"], "tensorflow, mxnet"),
        (["apply", "horovod", "--set", "torch"], "is not NAME=VALUE"),
        (["apply", "horovod", "--python", "packages"], "use --venv"),
        (["apply", "horovod", "--venv", "packages"], "is not a virtual environment"),
        (["apply", "horovod", "--wheelhouse", "absent"], "is not a folder"),
        (["doctor", "--set", "torch=2.1"], "name one"),
        (["explain", "absent.log"], "Cannot read absent.log"),
    ],
)
def test_a_mistake_exits_2_with_advice_in_one_json_object(world, arguments, advice):
    result = world.cli(*arguments, "--json")
    assert (result.code, result.report["ok"]) == (2, False)
    assert advice in result.report["error"]["message"]


def test_the_report_has_the_keys_of_the_contract(toy):
    report = toy.apply().report
    assert report.keys() == {
        "format",
        "command",
        "ok",
        "changed",
        "proven",
        "error",
        "steps",
        "findings",
    }
    assert report["steps"][0].keys() >= {
        "name",
        "status",
        "reason",
        "attempts",
        "seconds",
        "log",
        "proofs",
    }
    assert os.path.isfile(report["steps"][0]["log"])


def test_a_shipped_recipe_stands_in_for_its_path_and_says_so(world):
    result = world.run("plan", "recipes/horovod-nccl.yaml", code=3)
    assert "using the shipped horovod-nccl.yaml" in result.err
    assert "no-gpu-visible-at-build" in result.ids()


def test_recipes_and_schema(world):
    listed = {
        recipe["name"]: recipe["vars"]
        for recipe in world.cli("recipes", "--json").report["recipes"]
    }
    assert listed["deepspeed"].keys() >= {"torch", "cuda_home", "cuda_archs", "ops", "cpu_arch"}
    assert "steps" in json.loads(world.cli("schema").out)["properties"]


def test_plain_lines_when_there_is_no_terminal(world, toy):
    first, second = (world.cli("apply", toy.recipe, "--python", world.python) for _ in range(2))
    assert "\x1b" not in first.out + first.err
    assert first.out.startswith("changed      toy: not installed")
    assert second.out.endswith("Nothing changed.\n")
    assert world.cli("apply", toy.recipe, "--python", world.python, "-q").out == ""


def test_a_terminal_gets_live_progress_with_the_time(world, toy):
    ours, theirs = pty.openpty()
    argv = [
        *COMMAND,
        "apply",
        toy.recipe,
        "--python",
        world.python,
        "--set",
        "hook=echo '[3/12] cc'; sleep 2",
    ]
    process = subprocess.Popen(
        argv, env={**world.env, "TERM": "xterm"}, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError, match="Input/output"):  # how a terminal ends
        while True:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert process.wait() == 0
    assert b"toy: compiling: 3 of 12 (0:0" in shown
