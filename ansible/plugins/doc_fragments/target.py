from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  python:
    description:
      - The interpreter of the environment. With O(venv), the one that creates it.
      - By default, the one that runs the module.
    type: path
  venv:
    description: A virtual environment, which an apply creates if it is absent.
    type: path
  vars:
    description:
      - The recipe's variables.
      - Put versions in quotes, as YAML reads an unquoted 3.10 as 3.1.
    type: dict
    default: {}
  offline:
    description: Use only the wheelhouse and the host's cache.
    type: bool
    default: false
  wheelhouse:
    description: A folder of wheels and source archives on the managed host, tried first.
    type: path
  recipe_files:
    description: Filled in on the controller with the recipe's files. Do not set it.
    type: dict
requirements:
  - Linux and Python 3.9 or newer on the managed host
"""
