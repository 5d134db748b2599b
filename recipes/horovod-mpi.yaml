name: horovod-mpi
description: Horovod with a CUDA-aware MPI for GPU collectives; conda-forge's, if the host has none.
steps:
  - include: horovod.yaml
    with: {with_cuda: required, with_mpi: required, gpu_operations: MPI, nccl_home: auto}

  # A process can load only one MPI, so an mpi4py that is there moves to Horovod's.
  - include: mpi4py.yaml
    when: [installed.mpi4py != none]
