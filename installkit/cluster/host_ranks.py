"""The agent's part in starting ranks: it starts them itself, or receives them from a launcher."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from installkit.cluster.host_facts import gpus_of, inspecting
from installkit.cluster.reception import Reception
from installkit.commands.proofs import proofs_of, subject_of
from installkit.commands.session import Session
from installkit.commands.whole_plan import whole_plan
from installkit.core.process.channel import Message
from installkit.core.process.run import Outcome, run
from installkit.core.process.tagged import read_tagged
from installkit.environment import activation
from installkit.environment.snapshot import Snapshot
from installkit.host.gpu_use import restricted_to
from installkit.proofs.commands import Command, commands_for
from installkit.proofs.launching import outside_any_job, script
from installkit.recipe.recipe import Recipe

Variables = Mapping[str, str]


def _commands(session: Session, snapshot: Snapshot) -> list[Command]:
    """Return the recipe's proofs that are for all the hosts together."""
    plan, commands = whole_plan(session, snapshot), []
    for planned in plan.active_steps:
        if proofs := proofs_of(planned):
            subject = subject_of(planned, plan, snapshot)
            commands += commands_for(proofs, subject, across_hosts=True)
    return commands


class HostRanks:
    """Starts this host's ranks, as each request of `rendezvous.meet` asks."""

    def __init__(self, recipe: Recipe, python: Path) -> None:
        self._recipe, self._python = recipe, python
        self._reception: Reception | None = None
        self._job_env: Variables = {}  # what a launcher gave its ranks; later ranks get the same

    def launchers(self) -> list[Message]:
        with inspecting(self._recipe, self._python) as session:
            commands = _commands(session, session.snapshot())
        return [
            {
                "name": one.name,
                "picks_interface": one.job.picks_interface,
                "settings_file": one.job.settings_file,
            }
            for one in commands
            if one.job
        ]

    def open_reception(self, token: str) -> None:
        self._reception = self._reception or Reception(token)

    def close(self) -> None:
        if self._reception:
            self._reception.close()

    @contextlib.contextmanager
    def jobs(
        self, request: Message, say: Callable[..., object]
    ) -> Iterator[Sequence[Callable[[], None]]]:
        """Yield a job for each of this host's ranks, and on the head host one for their starter.

        A rank's job ends only if the rank dies.
        """
        with inspecting(self._recipe, self._python) as session:
            snapshot = session.snapshot()
            commands = _commands(session, snapshot) if request["with_scripts"] else []
            launched = next((one for one in commands if one.name == request["launcher"]), None)
            scripts = [launched] if launched else [one for one in commands if not one.job]
            argv = [str(self._python), str(script("cluster_rank")), _as_argument(scripts, request)]
            jobs = []
            for local in range(request["ranks"]):
                own = _own_variables(request, local, snapshot, session.services.work_folder())
                order_for = partial(self._order, argv, own, snapshot, launched)
                jobs.append(partial(self._run_rank, request, local, order_for, say))
            if starter := request.get("starter"):
                jobs.append(partial(self._run_starter, starter, launched, snapshot, say))
            yield jobs

    def _order(
        self,
        argv: Sequence[str],
        own: Variables,
        snapshot: Snapshot,
        launched: Command | None,
        given: Variables,
    ) -> Message:
        """Return how a rank runs. `given` is what srun or the launcher gave it, if either did."""
        if launched and launched.job:
            env = dict(given)
            if not launched.job.picks_interface:
                self._job_env = self._job_env or given
        elif self._job_env:
            env = outside_any_job(self._job_env, self._recipe.variable_files)
        else:
            env = dict(given) or outside_any_job(snapshot.env, self._recipe.variable_files)
            env |= activation.run_time_variables(snapshot.target, env)  # as `installkit exec` does
        return {"argv": argv, "env": {**env, **own}, "cwd": own["TMPDIR"]}

    def _run_rank(
        self,
        request: Message,
        local: int,
        order_for: Callable[[Variables], Message],
        say: Callable[..., object],
    ) -> None:
        rank = request["first_rank"] + local

        def relay(text: str) -> None:
            for state in read_tagged(text, "rank").payloads:
                say(rank=rank, **json.loads(state))

        def with_others(given: Variables) -> Message:
            # srun's one task asks again for each of the others. A launcher starts them itself.
            is_task = not request["launcher"]
            return {**order_for(given), "others": request["ranks"] - 1 if is_task else 0}

        if request["attempt"]:
            assert self._reception
            outcome = self._reception.serve(request["attempt"], with_others, relay)
        else:
            order = order_for({})
            outcome = run(
                order["argv"],
                env=order["env"],
                cwd=Path(order["cwd"]),
                timeout=None,
                on_output=relay,
            )
        say(rank=rank, error=_last_words(outcome))

    def _run_starter(
        self,
        starter: Message,
        launched: Command | None,
        snapshot: Snapshot,
        say: Callable[..., object],
    ) -> None:
        """Run srun, or the recipe's launcher as `installkit exec` would in the user's folder."""
        assert self._reception
        argv, env = [*starter["argv"], self._python], starter["env"]
        if launched and launched.job:
            argv, env = [self._python, launched.job.launcher], {**os.environ, **env}
            env |= activation.run_time_variables(snapshot.target, env)
        folder = starter["folder"] if os.path.isdir(starter["folder"]) else os.path.expanduser("~")

        def relay(text: str) -> None:
            say(starter_output=text)

        argv += [self._reception.program, starter["attempt"]]
        outcome = run(argv, env=env, cwd=Path(folder), timeout=None, on_output=relay)
        say(starter_ending=outcome.ending)


def _as_argument(scripts: Sequence[Command], request: Message) -> str:
    """Return the scripts that can run on this device, as cluster_rank.py takes them."""
    ranks, on_gpu = {"PROOF_RANKS": str(request["all_ranks"])}, bool(request["gpus"])
    return json.dumps(
        [
            {"name": one.name, "argv": list(map(str, one.argv)), "env": {**one.env, **ranks}}
            for one in scripts
            if on_gpu or not one.on_gpu
        ]
    )


def _own_variables(request: Message, local: int, snapshot: Snapshot, folder: Path) -> Variables:
    env = {**request["env"], "TMPDIR": str(folder), "TRITON_CACHE_DIR": f"{folder}/triton"}
    env |= {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP"}
    env |= {"NCCL_DEBUG_FILE": f"{folder}/nccl.log", "OMP_NUM_THREADS": "1"}
    if not request["launcher"]:
        env |= {"RANK": str(request["first_rank"] + local), "LOCAL_RANK": str(local)}
    if request["gpus"]:
        uses = gpus_of(snapshot)
        env |= restricted_to([use for use in uses if use.uuid in request["gpus"]], uses)
    return env


def _last_words(outcome: Outcome) -> str:
    lines = read_tagged(outcome.output, "rank", mid_line=True).rest.split("\n")
    return f"it {outcome.ending}. {' '.join(list(filter(None, lines))[-4:])[-300:]}".strip()
