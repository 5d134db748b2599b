"""Where the processes that srun or a job's launcher starts on this host report to its agent.

A launcher needs one path that holds on every host, so this is in /tmp and not in TMPDIR.
"""

from __future__ import annotations

import json
import os
import select
import shutil
import socket
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from installkit.core.errors import refusal
from installkit.core.process.channel import Message
from installkit.core.process.parallel import raise_if_cancelled
from installkit.core.process.run import Outcome, whole_lines
from installkit.core.process.tagged import read_tagged
from installkit.diagnose.findings import error
from installkit.proofs.launching import script
from installkit.proofs.scripts.job_rank import address_in

_KEPT_CHARACTERS = 4000


class Reception:
    def __init__(self, token: str) -> None:
        self._folder = Path(f"/tmp/installkit-ranks-{token}")
        self._folder.mkdir(0o700, exist_ok=True)  # another host may share this /tmp
        if self._folder.lstat().st_uid != os.getuid():
            raise refusal(error("host-cannot-start", f"{self._folder} belongs to another user"))
        self.program = self._folder / "job_rank.py"
        with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as copy:
            copy.write(script("job_rank").read_bytes())
        os.replace(copy.name, self.program)
        self._server = socket.socket(socket.AF_UNIX)
        self._server.bind(address_in(str(self._folder)))
        self._server.listen(256)
        self._server.setblocking(False)

    def close(self) -> None:
        self._server.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def serve(
        self,
        attempt: str,
        order_for: Callable[[Mapping[str, str]], Message],
        on_output: Callable[[str], object],
    ) -> Outcome:
        """Wait for one process, tell it what to run, and relay that rank's output until it ends.

        `order_for` is given the environment that the launcher gave the process.
        """
        caller, env = self._next_caller(attempt)
        output = ""
        with caller:
            caller.sendall(json.dumps(order_for(env)).encode() + b"\n")
            for text in whole_lines(caller.fileno(), None):
                output = output[-_KEPT_CHARACTERS:] + text
                on_output(text)
        ended = read_tagged(output, "ended")
        return Outcome(int(ended.payloads[0]) if ended.payloads else 137, ended.rest)

    def _next_caller(self, attempt: str) -> tuple[socket.socket, dict[str, str]]:
        while True:
            raise_if_cancelled()
            select.select([self._server], [], [], 0.1)
            try:
                caller = self._server.accept()[0]
            except BlockingIOError:  # there is none, or another rank's thread has taken it
                continue
            greeting = json.loads(next(whole_lines(caller.fileno(), None), "{}"))
            if greeting.get("attempt") == attempt:
                return caller, greeting["env"]
            caller.close()  # it was too late for an earlier attempt
