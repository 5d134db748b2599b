#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: apply
short_description: Bring a Python environment to what an installkit recipe states, and prove it
version_added: 0.1.0
description:
  - Checks the host, builds what is missing or has drifted, and proves the result by running it.
  - Check mode runs C(installkit plan). Diff mode shows why each step changes.
author: The installkit project (!UNKNOWN)
extends_documentation_fragment: installkit.stack.target
options:
  recipe:
    description:
      - A shipped recipe's name, or a file on the controller.
      - A file is sent with all that it includes.
    type: str
    required: true
  force:
    description: Rebuild, ignoring cached wheels.
    type: bool
    default: false
  require_proofs:
    description: Fail when a proof cannot run here, such as a GPU proof on a host with no GPU.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Install Horovod with NCCL
  installkit.stack.apply:
    recipe: horovod-nccl
    venv: /opt/training
    vars:
      torch: "2.13.0"
  async: 3600
  poll: 10
"""

RETURN = r"""
report:
  description: The report, as C(installkit apply --json) prints it.
  returned: whenever installkit ran
  type: dict
cause:
  description: The finding that names the root cause, with its remedy.
  returned: failure
  type: dict
log:
  description: The path, on the managed host, of the failed step's log.
  returned: failure
  type: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.installkit.stack.plugins.module_utils.command import (
    SHARED_OPTIONS,
    run_installkit,
)


def main() -> None:
    flags = {name: {"type": "bool", "default": False} for name in ("force", "require_proofs")}
    options = {**SHARED_OPTIONS, **flags, "recipe": {"type": "str", "required": True}}
    module = AnsibleModule(argument_spec=options, supports_check_mode=True)
    if module.check_mode:
        report = run_installkit(module, "plan", ["force"])
    else:
        report = run_installkit(module, "apply", [*flags])
    changing = [step for step in report["steps"] if step["status"] in ("changed", "would-change")]
    diff = {"prepared": "".join(f"{step['name']}: {step['reason']}\n" for step in changing)}
    result = {"changed": report["changed"], "report": report, "diff": diff}
    for finding in report["findings"]:
        if finding["severity"] == "warning":
            module.warn(f"{finding['summary']}. {finding['remedy']}".strip())
    if report["ok"]:
        module.exit_json(**result)
    cause: dict[str, str] = next(
        (finding for finding in report["findings"] if finding["severity"] == "error"), {}
    )
    log = next((step["log"] for step in report["steps"] if step["status"] == "failed"), None)
    message = (
        f"{cause['summary']}. {cause['remedy']}".strip() if cause else report["error"]["message"]
    )
    module.fail_json(msg=message, cause=cause, log=log, **result)


if __name__ == "__main__":
    main()
