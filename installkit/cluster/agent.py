"""Runs on each host: answers the requests on standard input, and stops when they end."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import select
import sys
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from installkit.cluster import interfaces
from installkit.cluster.host_facts import describe_host
from installkit.cluster.host_ranks import HostRanks
from installkit.cluster.hosts import ssh_command
from installkit.cluster.sending import RECIPE_FOLDER
from installkit.commands.session import Request, reporting
from installkit.commands.verify import verify_here
from installkit.core.errors import InstallkitError
from installkit.core.process.channel import HEARTBEAT_SECONDS, MARKER, Message
from installkit.core.process.parallel import map_parallel, run_parallel
from installkit.core.process.run import run
from installkit.core.report import Report
from installkit.environment import activation
from installkit.environment.interpreter import inspect_target
from installkit.recipe.loader import load
from installkit.recipe.recipe import Recipe
from installkit.recipe.shipped import FOLDER

_SILENCE_SECONDS = 10 * HEARTBEAT_SECONDS


class _Stopped(Exception):
    """The work in hand is no longer wanted."""


class Agent:
    def __init__(self, folder: Path, python: Path) -> None:
        self._files, self._python = f"{folder}/{RECIPE_FOLDER}", python
        self._passing = (self._files, f"{FOLDER}/")  # no message may name these
        self._requests: queue.Queue[tuple[Message, threading.Event] | None] = queue.Queue()
        self._saying = threading.Lock()
        self._recipe: Recipe
        self._ranks: HostRanks | None = None

    def say(self, **message: object) -> None:
        text = json.dumps(message)
        for folder in self._passing:
            text = text.replace(json.dumps(folder)[1:-1], "")
        with self._saying:
            print(f"\n{MARKER}{text}", flush=True)

    def listen(self) -> None:
        """Queue the requests. Each one, and the end of them, stops the one before."""
        pending, stop = b"", threading.Event()
        while select.select([0], [], [], _SILENCE_SECONDS)[0] and (block := os.read(0, 1 << 16)):
            *lines, pending = (pending + block).split(b"\n")
            for line in filter(None, lines):
                stop.set()
                stop = threading.Event()
                self._requests.put((json.loads(line), stop))
        stop.set()
        self._requests.put(None)

    def serve(self) -> None:
        threading.Thread(target=self.listen, daemon=True).start()
        self.say(id=0, answer={})
        while item := self._requests.get():
            request, stop = item
            work = partial(getattr(self, f"do_{request['do']}"), request)
            try:
                self.say(id=request["id"], answer=_until(stop, work))
            except InstallkitError as error:
                self.say(id=request["id"], answer={"failure": error.report.to_dict()})
            except _Stopped:
                continue
            except Exception as bug:
                fault = {"kind": "internal", "message": f"A bug in installkit: {bug!r}"}
                report = Report("verify", error=fault)
                self.say(id=request["id"], answer={"failure": report.to_dict()})

    def do_describe(self, request: Message) -> Message:
        os.environ.update(request["env"])
        name = f"{FOLDER if request['is_shipped'] else self._files}/{request['recipe'].lstrip('/')}"
        with reporting(Report("load")):
            self._recipe = load(name, request["vars"])
        return describe_host(self._recipe, self._python)

    def do_verify(self, request: Message) -> Message:
        def on_event(event: Any) -> None:
            if event.kind == "progress":
                self.say(id=request["id"], progress=f"{event.step}: {event.message}")

        report = Report("verify")
        verify_here(Request(self._recipe, self._python, on_event=on_event), report)
        return report.to_dict()

    def do_listen(self, request: Message) -> Message:
        return {"port": interfaces.listen(request["token"], request["address"])}

    def do_call(self, request: Message) -> Message:
        return {"answers": interfaces.answering(request["targets"])}

    def do_port(self, request: Message) -> Message:
        return {"port": interfaces.free_port(request["wanted"])}

    def do_record(self, request: Message) -> Message:
        target = inspect_target(self._python)
        if target.writable:
            activation.save_host_env(target, request["env"])
        return {"recorded": target.writable}

    def do_launchers(self, _: Message) -> Message:
        return {"launchers": self._host_ranks().launchers()}

    def do_reception(self, request: Message) -> Message:
        self._host_ranks().open_reception(request["token"])
        return {}

    def do_ranks(self, request: Message) -> Message:
        with self._host_ranks().jobs(request, partial(self.say, id=request["id"])) as jobs:
            run_parallel(jobs)
        return {}

    def do_ssh(self, request: Message) -> Message:
        """Return ssh's words for each host that this one cannot log in to."""
        logins = request["logins"]
        argvs = [[*ssh_command(["ssh"], one, request["port"]), "true"] for one in logins.values()]
        outcomes = map_parallel(run, argvs, threads=64)
        return {name: one.output.strip() for name, one in zip(logins, outcomes) if not one.ok}

    def _host_ranks(self) -> HostRanks:
        self._ranks = self._ranks or HostRanks(self._recipe, self._python)
        return self._ranks

    def close(self) -> None:
        if self._ranks:
            self._ranks.close()

    def do_nothing(self, _: Message) -> Message:
        return {}


def _until(stop: threading.Event, work: Callable[[], Message]) -> Message:
    done = threading.Event()

    def do() -> Message:
        try:
            return work()
        finally:
            done.set()

    def watch() -> Message:
        while not done.wait(0.1):
            if stop.is_set():
                raise _Stopped
        return {}

    return run_parallel([do, watch])[0]


def main() -> None:
    folder, python = map(Path, sys.argv[1:])
    with contextlib.closing(Agent(folder, python)) as agent:
        agent.serve()
