"""Start a rank on each slot of PROOF_HOSTS with horovodrun, as a job does.

Usage: launch_hosts.py SCRIPT [ARGUMENT...]

horovodrun takes MPI if Horovod was built with it, and otherwise Gloo.
"""

from __future__ import annotations

import os
import sys


def main() -> None:
    hosts, port = os.environ["PROOF_HOSTS"], os.environ["PROOF_SSH_PORT"]
    ranks = sum(int(entry.rpartition(":")[2]) for entry in hosts.split(","))
    # Its cache would hide a fault that is less than an hour old.
    options = ["-np", str(ranks), "-H", hosts, "--disable-cache"]
    options += ["--start-timeout", str(3 * int(os.environ["PROOF_SECONDS"]))]
    if port:
        options += ["--ssh-port", port]
    os.execvp("horovodrun", ["horovodrun", *options, sys.executable, *sys.argv[1:]])


if __name__ == "__main__":
    main()
