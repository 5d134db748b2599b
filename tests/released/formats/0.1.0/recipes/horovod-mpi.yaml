name: horovod-mpi
description: Horovod for PyTorch, with a CUDA-aware MPI for GPU collectives.
steps:
  - include: horovod.yaml
    with: {with_cuda: required, with_mpi: required, gpu_operations: MPI, nccl_home: auto, provide_mpi: "no"}
