"""The controller's part of the modules, which sends a recipe file with all that it includes."""

from __future__ import annotations

import base64
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible_collections.installkit.stack.plugins.module_utils.command import zipapp_command

from ansible.plugins.action import ActionBase


def _packed(recipe: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        listing = subprocess.run(
            [*zipapp_command(folder), "recipes", recipe, "--json"], capture_output=True, check=False
        )
    report = json.loads(listing.stdout)
    if not report["ok"]:
        raise AnsibleActionFail(report["error"]["message"])
    paths = report["recipes"][0]["files"]
    root = os.path.commonpath([os.path.dirname(path) for path in paths])
    files = {
        os.path.relpath(path, root): base64.b64encode(Path(path).read_bytes()).decode()
        for path in paths
    }
    return {"recipe": os.path.relpath(recipe, root), "recipe_files": files}


class SendingAction(ActionBase):  # type: ignore[misc]
    _supports_check_mode = True
    _supports_async = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        result = super().run(tmp, task_vars)
        args = dict(self._task.args)
        recipe = str(args.get("recipe") or "")
        if "/" in recipe or recipe.endswith((".yaml", ".yml")):
            args.update(_packed(os.path.abspath(self._find_needle("files", recipe))))
        in_background = self._task.async_val and not self._connection.has_native_async
        try:
            outcome = self._execute_module(
                module_args=args, task_vars=task_vars, wrap_async=in_background
            )
            return {**result, **outcome}
        finally:
            if not in_background:
                self._remove_tmp_path(self._connection._shell.tmpdir)
