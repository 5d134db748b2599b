"""Each rank sums segments with torch-scatter, and the ranks add up their results."""

import os
import sys
from pathlib import Path

import torch
import torch_scatter

device = os.environ["PROOF_DEVICE"]
torch.distributed.init_process_group("gloo")
rank = torch.distributed.get_rank()

values = torch.tensor([1.0, 2.0, 4.0], device=device) * (rank + 1)
sums = torch_scatter.segment_csr(values, torch.tensor([0, 2, 3], device=device)).cpu()
torch.distributed.all_reduce(sums)
torch.distributed.destroy_process_group()

if sums.tolist() != [9.0, 12.0]:
    sys.exit(f"the sums are {sums.tolist()}, not [9.0, 12.0]")
if rank == 0:
    Path("summary.txt").write_text(f"2 ranks summed segments on {device}")
