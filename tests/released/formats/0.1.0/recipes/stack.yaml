name: stack
description: Horovod, DeepSpeed and mpi4py together, on one toolchain and one MPI.
steps:
  - include: horovod.yaml
  - include: deepspeed.yaml
  - include: mpi4py.yaml
