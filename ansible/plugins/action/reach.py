"""For the fleet role: how the controller can run a command on this host, outside Ansible."""

from __future__ import annotations

import shlex
from typing import Any

from ansible.plugins.action import ActionBase


class ActionModule(ActionBase):  # type: ignore[misc]
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        args, become = self._task.args, self._connection.become
        under = []
        if become and not become.get_option("become_pass") and become.name == "sudo":
            under = ["sudo", "-n", "-H", "-u", become.get_option("become_user") or "root"]
        connection = {
            "shell": args["shell"] or self._shell(),
            "under": under,
            "python": self._remote_expand_user(args["python"]),
            "address": args["address"],
        }
        return {"changed": False, "connection": connection}

    def _shell(self) -> list[str]:
        """Return nothing for a connection that only Ansible can make."""
        option = self._connection.get_option
        if self._connection.transport == "local":
            return ["sh", "-c"]
        if self._connection.transport != "ssh" or option("password"):
            return []
        argv = [option("ssh_executable"), "-T", "-oBatchMode=yes", "-oControlPath=none"]
        for name in ("ssh_args", "ssh_common_args", "ssh_extra_args"):
            argv += shlex.split(option(name) or "")
        argv += [] if option("host_key_checking") else ["-oStrictHostKeyChecking=no"]
        for flag, name in (("-p", "port"), ("-l", "remote_user"), ("-i", "private_key_file")):
            argv += [flag, str(option(name))] if option(name) else []
        return [*argv, "-oConnectTimeout=10", "-oServerAliveInterval=5", "--", option("host")]
