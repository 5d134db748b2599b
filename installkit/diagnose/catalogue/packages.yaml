dependency-conflict:
  summary: Two packages need different versions of the same dependency
  remedy: >-
    Change the version of one of them, or install into a new environment with --venv DIR.
