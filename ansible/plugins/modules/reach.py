#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: reach
short_description: Say how the controller can run a command on this host
version_added: 0.1.0
description:
  - Turns the inventory's connection into an entry for M(installkit.stack.verify).
  - It is a part of the fleet role, and may change.
author: The installkit project (!UNKNOWN)
options:
  shell:
    description: The command to use, or an empty list for the inventory's.
    type: list
    elements: str
    required: true
  python:
    description: The environment's interpreter.
    type: str
    required: true
  address:
    description: The address at which the other hosts should reach this one.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Learn how the controller reaches each host
  installkit.stack.reach: {shell: [], python: /opt/training/bin/python, address: 192.0.2.1}
"""

RETURN = r"""
connection:
  description: The host's entry. Its C(shell) is empty if only Ansible can make the connection.
  returned: success
  type: dict
"""
