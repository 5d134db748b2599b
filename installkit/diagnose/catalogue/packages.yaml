dependency-conflict:
  summary: Two packages need different versions of the same dependency
  remedy: >-
    Change the version of one of them, or install into a new environment with --venv DIR.

requirements-unknown:
  summary: What a package requires is only known once it is built or downloaded
  remedy: >-
    An apply resolves them after the build, before it changes anything. To have them in a plan or a
    bundle, list them in the step's `dependencies`, or bundle with --built.

requirements-invalid:
  summary: A requirement, or a file of them, has a mistake
  note: The finding names the file, the line and the cause. Nothing was changed.

conda-entries-left:
  summary: Only the pip section of a conda environment file is installed
  remedy: Install these with conda, or name the ones that PyPI has.

extra-empty:
  summary: A package has no requirements under an extra that was asked for
  note: It may be misspelt.

ops-configured:
  summary: The ops that will be built, with those that a configuration file needs
  note: The evidence has the settings that the proof will run under.

hashes-missing:
  summary: Some requirements have hashes, and a package that they need has none
  remedy: Add these with their hashes, as `pip-compile --generate-hashes` does.

outside-stated-range:
  summary: Another package says that it does not work with this version
  remedy: It may refuse to start. Name a version in its range.

stated-range-kept:
  summary: An older version was taken, because another package says that it needs one
  note: Naming a version overrides this.

versions-passed-over:
  summary: Versions that cannot work here were passed over
  note: The evidence says why.

dependants-left:
  summary: Other packages needed what was removed
  remedy: Remove them too, or install it again.

git-missing:
  summary: A git source or a patch file needs git
  remedy: Put git on PATH. conda-forge's needs no root.

git-failed:
  summary: git could not fetch a source
  remedy: Check the URL, and that git can reach it without asking for a password.

source-unreachable:
  summary: A source that is installed cannot be reached, so it stays at its commit
  note: The evidence has git's message.

patch-mismatch:
  summary: A patch file does not fit the source
  remedy: Make it again with `git diff` at the top of this version's source.

nothing-compiled:
  summary: A source that uses torch to build gave no compiled module
  remedy: If it has some, its setup.py skipped them. A recipe's `env` can ask for them.
