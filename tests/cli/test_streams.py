"""Standard streams that are closed, full or cut off."""

import json
import os
import subprocess

import pytest

from tests.support.world import COMMAND, wait_until

# The last one is a pipe whose reader has gone before the first write.
REDIRECTS = ["<&- >&- 2>&-", ">&-", "2>&-", ">/dev/full", ">/dev/full 2>&1", ">&0 2>&0 </dev/null"]


def run(world, redirect, *arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as cut_off:
        script = f'exec "$@" {redirect}'
        process = world.call("sh", "-c", script, "sh", *COMMAND, *arguments, stdin=cut_off)
    assert "Traceback" not in process.stdout + process.stderr
    assert "Exception ignored" not in process.stderr
    return process


@pytest.mark.parametrize("form", ["-v", "--json"])
@pytest.mark.parametrize("redirect", REDIRECTS)
def test_an_apply_is_finished_with_its_true_status(world, toy, redirect, form):
    apply = ["apply", toy.recipe, "--python", world.python, form]
    assert (run(world, redirect, *apply).returncode, toy.installed) == (0, "1.0")
    failed = run(world, redirect, *apply, "--set=proof=false")
    assert failed.returncode == 1
    if (redirect, form) == ("2>&-", "--json"):
        assert json.loads(failed.stdout)["error"]["kind"] == "step"


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize("redirect", [REDIRECTS[0], *REDIRECTS[-2:]])
def test_every_other_command_has_its_true_status(world, toy, redirect, form):
    target = ["--python", world.python]
    for status, *arguments in [
        (0, "plan", toy.recipe, *target),
        (1, "verify", toy.recipe, *target),
        (0, "doctor", "--markdown", *target),
        (0, "explain", toy.recipe),
        (0, "env", *target),
        (0, "bundle", toy.recipe, "-o", "bundle", *target),
        (0, "cache"),
        (0, "recipes"),
        (0, "schema"),
        (0, "--help"),
        (2, "aply"),
        (7, "exec", *target, "--", "sh", "-c", "exit 7"),
        (127, "exec", *target, "--", "no-such-program"),
    ]:
        assert run(world, redirect, *form, *arguments).returncode == status, arguments


def test_no_file_takes_a_standard_descriptor(world, toy):
    apply = world.arguments("apply", toy.recipe, f"--set=hook=touch {world.home}/started; sleep 60")
    closed = ["sh", "-c", 'exec "$@" <&- >&- 2>&-', "sh"]
    process = subprocess.Popen([*closed, *COMMAND, *apply], env=world.env)
    try:
        wait_until((world.home / "started").exists)
        held = [os.readlink(f"/proc/{process.pid}/fd/{number}") for number in range(3)]
    finally:
        process.terminate()
    assert (held, process.wait()) == ([os.devnull] * 3, 143)


def test_output_that_was_lost_is_mentioned(world):
    assert "output is incomplete: No space left" in run(world, ">/dev/full", "schema").stderr
    assert run(world, ">&0", "schema").stderr == ""


def test_a_closed_input_is_not_a_log_with_no_fault(world):
    process = run(world, "<&-", "explain")
    assert (process.returncode, "Standard input is closed" in process.stderr) == (2, True)
