"""The agent's knowledge of its own host: what is installed there, and how its ranks start."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from installkit.cluster.interfaces import find_interfaces
from installkit.commands.proofs import proofs_of, subject_of
from installkit.commands.remedies import builds_of
from installkit.commands.session import Request, Session, open_session
from installkit.commands.whole_plan import whole_plan
from installkit.core import digest
from installkit.core.process.channel import Message
from installkit.core.process.run import run
from installkit.core.process.tagged import read_tagged
from installkit.core.report import Report
from installkit.environment import activation
from installkit.environment.snapshot import Snapshot
from installkit.host.gpu_use import GpuUse, find_use, restricted_to
from installkit.host.search import text_of
from installkit.planning.inputs import Mode, Options
from installkit.proofs.commands import Command, commands_for
from installkit.proofs.launching import outside_any_job, script
from installkit.recipe.recipe import Recipe

# These inputs of a build may differ between hosts that work together.
_OF_THE_HOST = re.compile(
    r"cuda_archs|cpu features|torch build|machine|editable|edits|\$|build of "
)


def _session(recipe: Recipe, python: Path) -> contextlib.AbstractContextManager[Session]:
    options = Options(Mode.INSPECT)
    return open_session(Request(recipe, python), options, Report("verify"), keeps_logs=False)


def _gpus(snapshot: Snapshot) -> list[GpuUse]:
    has_cuda = snapshot.torch and snapshot.torch.cuda
    return find_use(snapshot.host.gpus.devices, snapshot.host.search) if has_cuda else []


def _commands(session: Session, snapshot: Snapshot) -> list[Command]:
    """Return the recipe's proofs that are for all the hosts together."""
    plan, commands = whole_plan(session, snapshot), []
    for planned in plan.active_steps:
        if proofs := proofs_of(planned):
            subject = subject_of(planned, plan, snapshot)
            commands += commands_for(proofs, subject, across_hosts=True)
    return commands


def describe_host(recipe: Recipe, python: Path) -> Message:
    with _session(recipe, python) as session:
        snapshot = session.snapshot()
    torch, search, gpus = snapshot.torch, snapshot.host.search, _gpus(snapshot)
    must_match = {"Python": snapshot.target.short_version, "torch": torch.version if torch else ""}
    must_match["the GPU"] = "usable" if gpus else ""
    should_match = {
        "Python's release": snapshot.target.version,
        "the driver": snapshot.host.gpus.driver,
    }
    for package in builds_of(recipe):
        present, receipt = snapshot.installed.get(package), snapshot.receipts.get(package)
        must_match[package] = present[0].version if present else ""
        inputs = dict(receipt.inputs) if receipt else {}
        inputs["ops"] = receipt.facts.get("ops", "") if receipt else ""
        for name in ("ops", "mpi"):
            should_match[f"{package}'s {name}"] = inputs.pop(name, "")
        shared = {name: text for name, text in inputs.items() if not _OF_THE_HOST.match(name)}
        should_match[f"{package}'s build"] = digest.of_data(shared)[:8] if receipt else ""
    recorded = activation.host_env(snapshot.target).get(os.uname().nodename, {})
    ports = search.matching("sys/class/infiniband/*/ports/*/state")
    return {
        "must_match": must_match,
        "should_match": should_match,
        "packages": {name: found[0].version for name, found in snapshot.installed.items()},
        "gpus": [use.uuid for use in gpus],
        "free_gpus": [use.uuid for use in gpus if use.room],
        "interfaces": find_interfaces(),
        "settings": {name: text for name, text in os.environ.items() if "SOCKET_IFNAME" in name},
        "recorded": {name: text for name, text in recorded.items() if "SOCKET_IFNAME" in name},
        "has_infiniband": any("ACTIVE" in text_of(port) for port in ports),
        "machine": text_of(Path("/proc/sys/kernel/random/boot_id"))
        + os.readlink("/proc/self/ns/net"),
    }


@contextlib.contextmanager
def rank_jobs(
    recipe: Recipe,
    python: Path,
    request: Message,
    relay: Callable[[int, str], object],
    ended: Callable[[int, str], object],
) -> Iterator[list[Callable[[], None]]]:
    """Yield a job for each of this host's ranks. One ends only if its rank dies."""
    with _session(recipe, python) as session:
        snapshot, device = session.snapshot(), request["env"]["PROOF_DEVICE"]
        commands = _commands(session, snapshot) if request["with_scripts"] else []
        ranks = {"PROOF_RANKS": request["env"]["WORLD_SIZE"]}
        scripts = [
            {"name": one.name, "argv": list(map(str, one.argv)), "env": {**one.env, **ranks}}
            for one in commands
            if device == "cuda" or not one.on_gpu
        ]
        env = outside_any_job(snapshot, recipe.variable_files)
        env |= activation.run_time_variables(snapshot.target, env)
        if device == "cuda":
            uses = _gpus(snapshot)
            env |= restricted_to([use for use in uses if use.uuid in request["gpus"]], uses)

        def start(local: int) -> None:
            rank, folder = request["first_rank"] + local, session.services.work_folder()
            own = {"RANK": str(rank), "LOCAL_RANK": str(local), "TMPDIR": str(folder)}
            own |= {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": f"{folder}/nccl.log"}
            own |= {"OMP_NUM_THREADS": "1", "TRITON_CACHE_DIR": f"{folder}/triton"}
            argv = [str(python), str(script("cluster_rank")), json.dumps(scripts)]
            on_output = partial(relay, rank)
            variables = {**env, **request["env"], **own}
            outcome = run(argv, env=variables, cwd=folder, timeout=None, on_output=on_output)
            lines = read_tagged(outcome.output, "rank", mid_line=True).rest.split("\n")
            ended(rank, f"it {outcome.ending}. {' '.join(filter(None, lines[-4:]))[-300:]}".strip())

        yield [partial(start, local) for local in range(int(request["env"]["LOCAL_WORLD_SIZE"]))]
