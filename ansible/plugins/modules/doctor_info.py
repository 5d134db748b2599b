#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: doctor_info
short_description: Inspect a host's GPUs, toolchain and Python environment
version_added: 0.1.0
description:
  - Runs C(installkit doctor), which changes nothing in the environment.
  - A fault that it finds does not fail the task. Test RV(healthy).
author: The installkit project (!UNKNOWN)
extends_documentation_fragment: installkit.stack.target
options:
  recipe:
    description:
      - Also make this recipe's checks.
      - A shipped recipe's name, or a file on the controller.
    type: str
"""

EXAMPLES = r"""
- name: Inspect the host
  installkit.stack.doctor_info:
    venv: /opt/training
  register: doctor
  failed_when: not doctor.healthy
"""

RETURN = r"""
healthy:
  description: Whether no finding is an error.
  returned: success
  type: bool
facts:
  description: Lines for each part of the stack, such as C(gpus), C(toolkits) and C(torch).
  returned: success
  type: dict
findings:
  description: What does not fit, the root cause first.
  returned: success
  type: list
  elements: dict
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.installkit.stack.plugins.module_utils.command import (
    SHARED_OPTIONS,
    recipe_arguments,
    run_installkit,
)


def main() -> None:
    module = AnsibleModule(
        argument_spec={**SHARED_OPTIONS, "recipe": {"type": "str"}}, supports_check_mode=True
    )
    report = run_installkit(module, "doctor", recipe_arguments(module))
    if "facts" not in report:
        module.fail_json(msg=report["error"]["message"], findings=report["findings"])
    module.exit_json(
        changed=False, healthy=report["ok"], facts=report["facts"], findings=report["findings"]
    )


if __name__ == "__main__":
    main()
