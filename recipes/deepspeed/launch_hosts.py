"""Start a rank on each slot of PROOF_HOSTS with the `deepspeed` launcher, as a job does.

Usage: launch_hosts.py SCRIPT [ARGUMENT...]
"""

from __future__ import annotations

import importlib
import os
import shutil
import signal
import sys
import tempfile


def main() -> None:
    if not shutil.which("pdsh"):
        sys.exit("deepspeed needs pdsh on PATH to reach other hosts. Without root, take conda's.")
    runner = importlib.import_module("deepspeed.launcher.runner")
    # On a signal the launcher runs pkill on every host, which could end another of the user's jobs.
    signal.signal = lambda *_: None  # type: ignore[assignment]
    with tempfile.NamedTemporaryFile("w") as hostfile:
        for entry in os.environ["PROOF_HOSTS"].split(","):
            host, _, slots = entry.rpartition(":")
            print(f"{host} slots={slots}", file=hostfile, flush=True)
        options = ["--hostfile", hostfile.name, "--master_port", os.environ["PROOF_PORT"]]
        for option, name in (("--ssh_port", "PROOF_SSH_PORT"), ("--master_addr", "MASTER_ADDR")):
            if os.environ.get(name):
                options += [option, os.environ[name]]
        runner.main([*options, *sys.argv[1:]])


if __name__ == "__main__":
    main()
