dependency-conflict:
  summary: Two packages need different versions of the same dependency
  remedy: >-
    Change the version of one of them, or install into a new environment with --venv DIR.

requirements-unknown:
  summary: What a package requires is only known once it is built or downloaded
  remedy: >-
    An apply resolves them after the build, before it changes anything. To have them in a plan or a
    bundle, list them in the step's `dependencies`, or bundle with --built.
