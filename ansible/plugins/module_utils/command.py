"""Turn a module's options into one run of the zipapp."""

from __future__ import annotations

import base64
import json
import os
import sys
import threading
import time
from typing import Any

from ansible_collections.installkit.stack.plugins.module_utils.archive import BASE64

SHARED_OPTIONS: dict[str, dict[str, Any]] = {
    "python": {"type": "path"},
    "venv": {"type": "path"},
    "vars": {"type": "dict", "default": {}},
    "offline": {"type": "bool", "default": False},
    "wheelhouse": {"type": "path"},
    "recipe_files": {"type": "dict"},
}
_CALLER = os.getppid()


def write_file(path: str, encoded: str) -> str:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as stream:
        stream.write(base64.b64decode(encoded))
    return path


def zipapp_command(folder: str) -> list[str]:
    return [sys.executable, "-I", write_file(os.path.join(folder, "installkit.pyz"), BASE64)]


def _setting(module: Any, name: str, value: object) -> str:
    if isinstance(value, list):
        return ",".join(_setting(module, name, item) for item in value)
    if not isinstance(value, (str, int)):
        module.fail_json(
            msg=f"vars: {name} must be text, not {value!r}. "
            "Put it in quotes: as a number, 3.10 is 3.1."
        )
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value)


def _stop_with_caller(process: Any) -> None:
    """End the process when our parent ends.

    An async timeout always kills our parent, but on a busy host we may have started outside the
    group that it kills.
    """

    def watch() -> None:
        while os.getppid() == _CALLER:
            time.sleep(0.2)
        process.terminate()

    threading.Thread(target=watch, daemon=True).start()


def target_arguments(module: Any) -> list[str]:
    return [f"--{name}={module.params[name]}" for name in ("python", "venv") if module.params[name]]


def recipe_arguments(module: Any) -> list[str]:
    """Return the arguments for the shared options, ending in the recipe if there is one."""
    params = module.params
    folder = os.path.join(module.tmpdir, "recipe")
    files = params["recipe_files"] or {}
    params["recipe_files"] = None  # the result echoes the options
    for name, encoded in files.items():
        write_file(os.path.join(folder, name), encoded)
    argv = target_arguments(module)
    argv += [f"--wheelhouse={params['wheelhouse']}"] if params["wheelhouse"] else []
    argv += ["--offline"] if params["offline"] else []
    argv += [
        f"--set={name}={_setting(module, name, value)}" for name, value in params["vars"].items()
    ]
    if params["recipe"]:
        argv.append(os.path.join(folder, params["recipe"]) if files else params["recipe"])
    return argv


def run_installkit(module: Any, command: str, arguments: list[str]) -> dict[str, Any]:
    """Return the report."""
    argv = [*zipapp_command(module.tmpdir), command, "--json", "--quiet", *arguments]
    # The result echoes only the names, as a value may be a secret.
    module.params["vars"] = sorted(module.params["vars"])
    status, output, complaint = module.run_command(
        argv, expand_user_and_vars=False, before_communicate_callback=_stop_with_caller
    )
    try:
        return dict(json.loads(output))
    except ValueError:
        message = f"installkit exited with status {status}: {complaint.strip()[-2000:]}"
        return dict(module.fail_json(msg=message))


def described(finding: dict[str, Any]) -> str:
    return f"{finding['summary']}. {finding['remedy']}".strip()
