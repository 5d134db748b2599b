"""Start two ranks with the `deepspeed` launcher.

Usage: launch.py SCRIPTS SCRIPT [ARGUMENT...]
"""

import os
import sys

if __name__ == "__main__":
    # The launcher would hand out GPUs 0 and 1, which on a shared server may be someone else's.
    os.environ["PROOF_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "all")
    os.environ["LOCAL_SIZE"] = "2"
    launcher = os.path.join(sys.argv[1], "deepspeed")
    options = ["--hostfile", "none", "--num_gpus", "2", "--no_local_rank"]
    os.execv(launcher, [launcher, *options, *sys.argv[2:]])
