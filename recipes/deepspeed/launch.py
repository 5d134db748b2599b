"""Start PROOF_RANKS ranks with the `deepspeed` launcher.

Usage: launch.py SCRIPTS SCRIPT [ARGUMENT...]
"""

import os
import sys

if __name__ == "__main__":
    ranks = os.environ["PROOF_RANKS"]
    # The launcher takes GPUs only by number, and with --num_gpus hands out the host's first ones,
    # which may be someone else's. It opens none of them, and each rank goes back to this list.
    os.environ["PROOF_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "all")
    os.environ["LOCAL_SIZE"] = ranks
    launcher = os.path.join(sys.argv[1], "deepspeed")
    options = ["--hostfile", "none", "--num_gpus", ranks, "--no_local_rank"]
    os.execv(launcher, [launcher, *options, *sys.argv[2:]])
