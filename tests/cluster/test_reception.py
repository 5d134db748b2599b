"""What a launcher starts asks the agent for its rank, which ends when the agent hangs up."""

import contextlib
import os
import subprocess
import sys

import pytest

from installkit.cluster.reception import Reception
from tests.support.world import wait_until


@pytest.fixture
def reception():
    with contextlib.closing(Reception(os.urandom(8).hex())) as reception:
        yield reception
    assert not reception.program.parent.exists()


def launch(reception, attempt):
    return subprocess.Popen([sys.executable, reception.program, attempt], env={"GIVEN": attempt})


def running(code):
    return lambda env: {"argv": [sys.executable, "-c", code], "env": env, "cwd": "/", "others": 0}


def test_a_rank_has_the_launchers_variables_and_one_that_is_late_runs_nothing(reception):
    late, timely = launch(reception, "old"), launch(reception, "new")
    code = "import os, sys; print(os.environ['GIVEN']); sys.exit(7)"
    outcome = reception.serve("new", running(code), print)
    assert (outcome.status, outcome.output.strip(), timely.wait(10)) == (7, "new", 0)
    reception.close()
    assert late.wait(10) is not None


def test_a_rank_is_killed_when_the_agent_hangs_up(reception):
    def hang_up(text):
        raise LookupError(int(text))

    launched = launch(reception, "a")
    with pytest.raises(LookupError) as rank:
        code = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
        reception.serve("a", running(code), hang_up)
    assert launched.wait(10) == 0
    wait_until(lambda: not os.path.exists(f"/proc/{rank.value.args[0]}"), 5)
