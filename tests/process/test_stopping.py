import shutil
import signal
import sys

import pytest

from tests.support.world import finish, processes_marked, snapshot, wait_until

# The command starts a session that ignores SIGTERM, from a process group of its own.
HANG = """setsid sh -c 'trap "" TERM; touch {0}/started; sleep 600' & sleep 600"""
IN_OWN_GROUP = "import subprocess, os\nsubprocess.run({!r}, shell=True, preexec_fn=os.setpgrp)\n"


@pytest.fixture
def hanging(world):
    """Ninja makes such a group for each command. Where there is none, Python makes it."""
    world.env["LOGNAME"] = str(world.folder)  # a mark that a build inherits
    command = HANG.format(world.folder)
    if ninja := shutil.which("ninja"):
        rules = f"rule hang\n  command = {command}\nbuild all: hang\n"
        return f"{ninja} -f {world.write('build.ninja', rules)}"
    return f"{sys.executable} {world.write('hang.py', IN_OWN_GROUP.format(command))}"


def survivors(world):
    return processes_marked(f"LOGNAME={world.folder}\0")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_leaves_no_orphan(world, toy, hanging, number):
    process = toy.start(hook=hanging)
    wait_until((world.folder / "started").exists)
    commands = survivors(world).values()
    assert any(command.startswith(("sh -c trap", "sleep 600")) for command in commands)
    process.send_signal(number)
    result = finish(process)
    wait_until(lambda: not survivors(world), 10 if number == signal.SIGKILL else 0)
    if number != signal.SIGKILL:
        assert (result.code, result.report["error"]["kind"], len(toy.builds)) == (
            128 + number,
            "interrupted",
            1,
        )
    toy.apply()
    assert not list((world.cache / "work").iterdir())


def test_a_timeout_leaves_no_orphan(world, toy, hanging):
    assert "timed out" in toy.apply(hook=hanging, seconds=3, code=1).report["error"]["message"]
    assert (world.folder / "started").exists()
    assert not survivors(world)


def test_ctrl_c_is_never_retried(world):
    recipe = world.write(
        "r.yaml", 'steps: [{name: s, run: [sh, -c, "echo >> tries; sleep 5"], retries: 2}]'
    )
    process = world.start("apply", recipe)
    wait_until(lambda: (world.folder / "tries").exists() and (world.folder / "tries").read_text())
    process.send_signal(signal.SIGINT)
    assert (finish(process).code, (world.folder / "tries").read_text()) == (130, "\n")


def test_ctrl_c_during_a_proof_puts_the_old_version_back(world, toy):
    toy.apply()
    before, process = (
        snapshot(world.prefix),
        toy.start(version="2.0", proof="touch started; sleep 600"),
    )
    wait_until((world.folder / "started").exists)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert snapshot(world.prefix) == before


def test_memory_stays_flat_however_long_the_log(world, toy):
    noise = (
        "yes 'warning: some long line of a compiler' | head -c 70000000; "
        "head -c 10000000 /dev/zero | tr '\\0' x"
    )
    save_status = "open('peak', 'w').write(open('/proc/self/status').read())"
    measure = f"import atexit; atexit.register(lambda: {save_status})"
    is_installkit = "'runpy' in open('/proc/self/cmdline').read()"
    world.write("measure/sitecustomize.py", f"if {is_installkit}: {measure}")
    toy.apply(hook=f"{noise}; false", code=1, env={"PYTHONPATH": world.folder / "measure"})
    assert int((world.folder / "peak").read_text().partition("VmHWM:")[2].split()[0]) < 60_000
    shutil.rmtree(world.home)
