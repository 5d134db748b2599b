name: mpi4py
description: mpi4py on the host's MPI, or on one from PyPI.
vars:
  mpi4py: {default: auto, description: "A version; auto keeps the installed one, or else installs 4.1.2"}
steps:
  - include: parts/compiler.yaml  # only needed when the wheel will not do

  - include: parts/mpi.yaml
    with: {with_mpi: required}

  - name: mpi4py
    build:
      package: mpi4py==${mpi4py}
      default: 4.1.2
      sha256:
        4.1.2: 56860286dc45f20e8821e93cb06669e30462348bf866f685553fa4b712d58d02
        4.0.3: de2710d73e25e115865a3ab63d34a54b2d8608b724f761c567b6ad58dd475609
        3.1.6: c8fa625e0f92b082ef955bfb52f19fa6691d29273d7d71135d295aa143dee6cb
      against: [mpi]
      # Wheels begin at 4.1, and look for their MPI by name.
      prebuilt_when: [package.version >= 4.1, python.version >= 3.8, mpi.on_loader_path == yes]
      requires:
        - {name: "Cython>=3.0.1", when: [package.version >= 4]}
        - {name: "setuptools>=70.1,<81", when: [package.version < 4.1.2, package.version >= 4]}
        - {name: "setuptools<69.4", when: [package.version < 4]}
        - {name: wheel, when: [package.version < 4]}
      debug: ${debug}
      probe: mpi4py/probe.py
      causes: mpi4py/causes.yaml
    env:
      MPICC: ${mpi.cc}
      MPI4PY_BUILD_MPICC: ${mpi.cc}
    verify:
      - name: mpi-sum
        script: mpi4py/sum_ranks.py
        args: ["${proof.mpi_library}"]
        ranks: 2
        launcher: mpi
