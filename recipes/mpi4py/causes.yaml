mpi4py-new-setuptools:
  summary: This mpi4py's source does not build with this setuptools
  signs:
    - "[[new_compiler()|__init__()|mkpath()]] got an unexpected keyword argument 'dry_run'"
    - {text: "'list' object has no attribute 'startswith'", beside: [mpi4py, mpidistutils]}
    - text: takes from 1 to 3 positional arguments but 4 were given
      beside: [mpi4py, mpidistutils]
  remedy: Use mpi4py 4.1.2, which has wheels, or build with an older setuptools, as installkit does.
  actions:
    - apply: {package: mpi4py}

mpi4py-built-for-other-mpi:
  summary: mpi4py loads another MPI, or another version, than it was built with
  signs: ["symbol not found in flat namespace '_[[OMPI|MPI]]_..."]
  lacks:
    - {kind: symbol, owner: mpi}
  remedy: Load the MPI that it was built with, or take the other off LD_LIBRARY_PATH, or build it again.
  actions:
    - apply: {package: mpi4py}

# Additions to entries of installkit's own catalogue.
wheel-build-failed:
  likely: [mpi-dev-missing, conda-compiler-compat-ld, mpi4py-new-setuptools]
