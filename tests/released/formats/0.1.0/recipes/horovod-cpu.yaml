name: horovod-cpu
description: Horovod on the CPU, whether or not torch has CUDA.
steps:
  - include: horovod.yaml
    with: {with_cuda: "no", gpu_operations: NCCL, mpi_operations: all, nccl_home: auto}
