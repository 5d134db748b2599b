#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: verify
short_description: Prove a recipe on several hosts, and across them
version_added: 0.1.0
description:
  - Runs C(installkit verify --hostfile) once, usually on the controller. It installs nothing.
author: The installkit project (!UNKNOWN)
extends_documentation_fragment: installkit.stack.target
options:
  recipe:
    description: A shipped recipe's name, or a file on the controller.
    type: str
    required: true
  hosts:
    description:
      - The hosts by name. Each has what C(--connections) takes, or nothing for plain ssh.
    type: dict
    required: true
  port:
    description: Where the ranks meet, on the first host. By default a free one.
    type: int
  timeout:
    description: Seconds for which a host may keep the others waiting.
    type: int
    default: 30
  launcher:
    description:
      - Also try the recipe's own launcher, such as C(horovodrun).
      - It is tried only if every host is reached by plain ssh.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Prove the cluster
  installkit.stack.verify:
    recipe: deepspeed
    venv: /opt/training
    hosts: {node1: {}, node2: {}}
  delegate_to: localhost
  run_once: true
"""

RETURN = r"""
report:
  description: What C(--json) prints, with each host's status under C(hosts).
  returned: always
  type: dict
faults:
  description: For each host that is at fault, the cause and the remedy.
  returned: always
  type: dict
"""

import json
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.installkit.stack.plugins.module_utils.command import (
    SHARED_OPTIONS,
    described,
    recipe_arguments,
    run_installkit,
)


def host_arguments(module: Any) -> list[str]:
    params, folder = module.params, Path(module.tmpdir)
    hosts = {name: keys or {} for name, keys in params["hosts"].items()}
    (folder / "hosts").write_text("\n".join(hosts), "utf-8")
    (folder / "connections").write_text(json.dumps(hosts))
    argv = [f"--hostfile={folder}/hosts", f"--connections={folder}/connections"]
    argv += [] if params["launcher"] else ["--no-launcher"]
    return [*argv, *(f"--{name}={params[name]}" for name in ("port", "timeout") if params[name])]


def main() -> None:
    options = {
        **SHARED_OPTIONS,
        "recipe": {"type": "str", "required": True},
        "hosts": {"type": "dict", "required": True},
        "port": {"type": "int"},
        "timeout": {"type": "int", "default": 30},
        "launcher": {"type": "bool", "default": True},
    }
    module = AnsibleModule(argument_spec=options)
    module.params.update(offline=False, wheelhouse=None)  # nothing is fetched
    report = run_installkit(module, "verify", [*host_arguments(module), *recipe_arguments(module)])
    faults = {}
    for host in report.get("hosts", ()):
        if host["status"] == "failed":
            own = (one for one in report["findings"] if one["summary"].endswith(host["reason"]))
            faults[host["name"]] = described(next(own))
    for finding in report["findings"]:
        if finding["severity"] == "warning":
            module.warn(described(finding))
    if not report["ok"]:
        message = " ".join(dict.fromkeys(faults.values())) or report["error"]["message"]
        module.fail_json(msg=message, report=report, faults=faults)
    module.exit_json(changed=report["changed"], report=report, faults=faults)


if __name__ == "__main__":
    main()
