name: horovod-nccl
description: Horovod for PyTorch or TensorFlow, with NCCL for GPU collectives.
steps:
  # torch with CUDA, its toolkit, a gcc that suits both, NCCL, MPI if there is one; then the build and its proofs.
  - include: horovod.yaml
    with: {with_cuda: required, gpu_operations: NCCL, mpi_operations: all}
