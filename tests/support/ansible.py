"""The built collection, and real ansible-playbook runs with it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.world import ROOT

BIN = Path(sys.executable).parent


def run_tool(*argv, env=os.environ, **options):
    """Ansible refuses streams that do not block, so it gets its own."""
    env = {**env, "PATH": f"{BIN}:{env['PATH']}"}
    return subprocess.run(
        list(map(str, argv)),
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        **options,
    )


def install_collection(folder):
    subprocess.run([sys.executable, ROOT / "tools/distribute.py", "collection", folder], check=True)
    (tarball,) = folder.glob("installkit-stack-*.tar.gz")
    run_tool(
        "ansible-galaxy", "collection", "install", "--offline", tarball, "-p", folder, check=True
    )
    return folder


def play(world, collection, playbook, hosts, *flags, under=()):
    """Run the playbook on the `training` group. Return the process and each host's recap counts."""
    inventory = world.write(
        "inventory.yml",
        yaml.safe_dump({"training": {"hosts": json.loads(json.dumps(hosts, default=str))}}),
    )
    env = {**world.env, "ANSIBLE_COLLECTIONS_PATH": str(collection), "ANSIBLE_PIPELINING": "1"}
    env["ANSIBLE_SSH_ARGS"] = "-o ControlMaster=auto -o ControlPersist=5s"
    env["ANSIBLE_SSH_CONTROL_PATH_DIR"] = "/tmp"  # a socket's path must be short
    env |= {"ANSIBLE_ASYNC_DIR": f"{world.home}/async", "ANSIBLE_REMOTE_TMP": f"{world.home}/tmp"}
    process = run_tool(
        *under, "ansible-playbook", "-i", inventory, playbook, *flags, env=env, cwd=world.folder
    )
    recap = [
        line.split()
        for line in process.stdout.partition("PLAY RECAP")[2].splitlines()[1:]
        if line.strip()
    ]
    assert recap, process.stdout + process.stderr
    return process, {
        words[0]: {k: int(n) for k, n in (word.split("=") for word in words[2:])} for words in recap
    }
