"""One of two mpi4py ranks."""

from __future__ import annotations

import json
import re
from array import array
from pathlib import Path

from mpi4py import MPI


def main() -> None:
    world = MPI.COMM_WORLD
    if world.size != 2:
        raise RuntimeError(
            f"this rank sees {world.size} ranks, not 2: the launcher and the library do not match"
        )
    total = array("d", [0.0, 0.0])
    world.Allreduce(array("d", [world.rank + 1.0, 10.0]), total)
    if list(total) != [3.0, 20.0] or world.allreduce(world.rank + 1) != 3:
        raise RuntimeError(f"the sum is {list(total)}, not [3, 20]")
    library = re.findall(
        r"(?m)/.*/libmpi(?:ch)?\.so[.0-9]*$",
        Path("/proc/self/maps").read_text(errors="surrogateescape"),
    )
    vendor, version = MPI.get_vendor()
    summary = f"2 ranks summed over {vendor} {'.'.join(map(str, version))}"
    report = {"module": MPI.__file__, "summary": summary, "library": "".join(library[:1])}
    Path(f"rank-{world.rank}.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main()
