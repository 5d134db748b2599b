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
