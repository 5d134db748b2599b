"""One rank of the proof across hosts: meet, check and time collectives, run the recipe's scripts.

Usage: cluster_rank.py SCRIPTS, a JSON list. Every second it says where it is, so that the rank
that hangs can be told from those that wait for it. Under a job's own launcher it runs only the
scripts, which meet as that job's ranks do.
"""

from __future__ import annotations

import contextlib
import datetime
import importlib
import json
import os
import re
import runpy
import socket
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

IS_LAUNCHED = "PROOF_LAUNCHED" in os.environ
RANK, RANKS = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
DEVICE = os.environ["PROOF_DEVICE"]
LENGTH = 4099  # odd, so that a kernel's last block is a partial one
MEGABYTES = {"cpu": 8, "cuda": 128}
LIBRARY = "NCCL" if DEVICE == "cuda" else "Gloo"
stages = ["importing torch"]
# The network, as this rank was told to choose it and as it did.
choice: dict[str, Any] = {
    "library": LIBRARY,
    "setting": os.environ.get(f"{LIBRARY.upper()}_SOCKET_IFNAME", ""),
    "meeting": os.environ.get("MASTER_ADDR", ""),
    "addresses": [],
}


def tell(**message: object) -> None:
    if DEVICE == "cuda":
        choice["addresses"] = nccl_addresses()
    state = {"stage": len(stages), "doing": stages[-1], "choice": choice, **message}
    try:
        os.write(1, f"\ninstallkit-rank:{json.dumps(state)}\n".encode())
    except OSError:  # the agent is gone, and no one else would end this rank
        os._exit(1)


def in_nccl_log(pattern: str) -> str:
    log = Path(os.environ["NCCL_DEBUG_FILE"])
    text = log.read_text(errors="replace") if log.exists() else ""
    return "".join(re.findall(pattern, text)[:1])


def nccl_addresses() -> list[str]:
    """NCCL meets on one interface. Over sockets it then sends on all that it is allowed."""
    lines = in_nccl_log("Bootstrap ?: Using(.+)") + in_nccl_log("NET/Socket : Using(.+)")
    return list(dict.fromkeys(re.findall(r" \S*?:([0-9a-f.:]+)[<%]", lines)))


def listening_addresses() -> set[tuple[str, int]]:
    found = set()
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            own = socket.socket(fileno=int(name))
            if own.family != socket.AF_UNIX and own.getsockopt(
                socket.SOL_SOCKET, socket.SO_ACCEPTCONN
            ):
                found.add(own.getsockname()[:2])
            own.detach()
    return found


def ask_gloo() -> None:
    """See where a group of one listens. A group of all may fail before it can be asked."""
    from torch import distributed

    before = listening_addresses()
    alone = distributed.ProcessGroupGloo(distributed.HashStore(), 0, 1)
    choice["addresses"] = sorted({host for host, _ in listening_addresses() - before})
    del alone


def keep_telling(thread: int) -> None:
    while True:
        frame = sys._current_frames()[thread]
        tell(place=f"{'/'.join(Path(frame.f_code.co_filename).parts[-2:])}:{frame.f_lineno}")
        time.sleep(1)


def begin(stage: str) -> None:
    stages.append(stage)
    tell()


def values_of(rank: int) -> Any:
    import torch

    return ((torch.arange(LENGTH * RANKS, device=DEVICE) + rank) % 13 + rank % 251).float()


def require(got: Any, wanted: Any) -> None:
    wrong = int((got != wanted).sum())
    if wrong:
        sys.exit(f"{stages[-1]} gave {wrong} wrong values of {wanted.numel()}")


def check_collectives() -> str:
    import torch
    from torch import distributed

    total = torch.zeros_like(values_of(0))
    for rank in range(RANKS):
        total += values_of(rank)
    begin("all-reduce")
    reduced = values_of(RANK)
    distributed.all_reduce(reduced)
    require(reduced, total)
    begin("all-gather")
    gathered = [torch.zeros(LENGTH, device=DEVICE) for _ in range(RANKS)]
    distributed.all_gather(gathered, values_of(RANK)[:LENGTH])
    for rank, part in enumerate(gathered):
        require(part, values_of(rank)[:LENGTH])
    begin("reduce-scatter")
    share = torch.zeros(LENGTH, device=DEVICE)
    try:
        distributed.reduce_scatter(share, list(values_of(RANK).split(LENGTH)))
    except RuntimeError as error:
        if DEVICE == "cuda" or "not support" not in str(error):
            raise
        return "all-reduce and all-gather are right; this torch's Gloo has no reduce-scatter"
    require(share, total.split(LENGTH)[RANK])
    return "all-reduce, all-gather and reduce-scatter are right"


def bus_bandwidth() -> float:
    """Return the bus bandwidth, in bytes a second.

    A ring moves 2 (n - 1) / n times the data over each link.
    """
    import torch
    from torch import distributed

    begin("timing all-reduce")
    data, times = torch.zeros(MEGABYTES[DEVICE] * 250_000, device=DEVICE), []
    for _ in range(4):
        started = time.monotonic()
        distributed.all_reduce(data)
        data[0].item()  # which waits for the GPU
        times.append(time.monotonic() - started)
    return float(data.numel() * 4 / min(times[1:]) * 2 * (RANKS - 1) / RANKS)


def transport() -> str:
    if DEVICE == "cpu":
        return "Gloo over sockets"
    return f"NCCL over {in_nccl_log('Using network (.+)') or 'its own choice'}"


def run_scripts(scripts: list[dict[str, Any]]) -> dict[str, str]:
    summaries = {}
    for script in scripts:
        begin(script["name"])
        os.environ.update(script["env"])
        sys.argv = script["argv"]
        Path("summary.txt").write_text("")
        try:
            runpy.run_path(sys.argv[0], run_name="__main__")
        except SystemExit as stop:
            if stop.code not in (None, 0):
                raise
        summaries[script["name"]] = Path("summary.txt").read_text()
    return summaries


def prove_launched(scripts: list[dict[str, Any]]) -> dict[str, Any]:
    with contextlib.suppress(ImportError):  # more time is allowed for this than for a script
        importlib.import_module("torch")
    return {"summaries": run_scripts(scripts)}


def prove(scripts: list[dict[str, Any]]) -> dict[str, Any]:
    import torch
    from torch import distributed

    for script in scripts:  # as a job does at its top, before NCCL loads the system's libraries
        if "PROOF_IMPORT" in script["env"]:
            importlib.import_module(script["env"]["PROOF_IMPORT"])
    if DEVICE == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    else:
        ask_gloo()
    begin("meeting")
    distributed.init_process_group(LIBRARY.lower(), timeout=datetime.timedelta(hours=1))
    summaries = {"collectives": check_collectives()}
    found = {"bandwidth": bus_bandwidth(), "transport": transport()}
    summaries.update(run_scripts(scripts))
    begin("parting")
    last = torch.zeros(1, device=DEVICE)
    distributed.all_reduce(last)
    last.item()
    return {**found, "summaries": summaries}


def main() -> None:
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    threading.Thread(target=keep_telling, args=[threading.get_ident()], daemon=True).start()
    try:
        scripts = json.loads(sys.argv[1])
        tell(result=prove_launched(scripts) if IS_LAUNCHED else prove(scripts))
    except BaseException as error:
        traceback.print_exc()
        tell(error=f"{type(error).__name__}: {error}".replace("SystemExit: ", "")[:400])
    # It is ended with the others. Leaving first would make them fail, and hide who was at fault.
    time.sleep(3600)


if __name__ == "__main__":
    main()
