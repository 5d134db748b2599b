name: horovod
description: Horovod for PyTorch, with NCCL when there is a GPU.
vars:
  horovod: {default: 0.28.1, description: Horovod's version}
  gpu_operations: {default: NCCL, choices: [NCCL, MPI], description: The library for collectives on the GPU}
  mpi_operations: {default: all, choices: [all, allreduce], description: "With gpu_operations=MPI, what MPI does on the GPU"}
  nccl_home: {default: auto, description: "NCCL's folder; auto takes torch's own first"}
steps:
  - include: parts/torch.yaml  # torch, the CUDA toolkit and the compiler

  - name: nccl
    when: [torch.device == cuda, gpu_operations == NCCL]
    nccl: {version: ">=2", home: "${nccl_home}"}

  - include: parts/mpi.yaml  # beside Gloo, which needs none

  - name: horovod
    build:
      package: horovod==${horovod}
      sha256:
        0.28.1: 92a43f5a94c43907a56805bad15f19700c62ffc83b7ca483f9e104e229f67ef0
        0.28.0: 32bba0bdc9fc1bf0b2ba63950fbefce8d8be095a3a87d3977a3dc3f1eb12ffab
        0.27.0: 8a76a98266579de46a1b1cde53d5ec115fc163ffdaa65a8f771aee936e804b33
        0.26.1: 0079e4efb4ffe3f042e9e00470fbb457973903e748f75909de71e492d2474e94
        0.25.0: bc9fed57b67c1b55259671d2439cdbc93aa897ea6e5da459e11e7556972b2355
      against: [torch, cuda, nccl, mpi]
      cuda_aware_mpi_when: [torch.device == cuda, gpu_operations == MPI]
      edits: edits/horovod.yaml
      requires: [packaging]
      tools: {cmake: ">=3.18", ninja: ">=1.10"}
      dependencies: [numpy]  # broadcast_optimizer_state needs it, and Horovod does not say so
      debug: ${debug}
    env:
      - set:
          HOROVOD_WITH_PYTORCH: 1
          HOROVOD_WITHOUT_TENSORFLOW: 1
          HOROVOD_WITHOUT_MXNET: 1
          CMAKE_GENERATOR: Ninja
          CMAKE_POLICY_VERSION_MINIMUM: 3.5  # CMake 4 refuses the bundled Gloo without it
          # The edits read these.
          KIT_TORCH_DIR: ${torch.dir}
          KIT_TORCH_VERSION: ${torch.version}
          KIT_TORCH_CXX_STANDARD: ${torch.cxx_standard}
          KIT_TORCH_CXX11_ABI: ${torch.cxx11_abi}
          KIT_JOBS: ${jobs}
      - when: [cpu.level >= 3]
        set: {HOROVOD_BUILD_ARCH_FLAGS: -mf16c -mavx -mfma}
      - when: [cpu.level < 3]
        set: {HOROVOD_BUILD_ARCH_FLAGS: -O3}  # left empty, the build takes this machine's features
      - when: [mpi == none]
        set: {HOROVOD_WITHOUT_MPI: 1}
      - when: [mpi != none]
        set: {HOROVOD_WITH_MPI: 1, KIT_MPI_CXX: "${mpi.cxx}", KIT_MPI_CC: "${mpi.cc}"}
      - when: [torch.device == cpu]
        set: {HOROVOD_WITHOUT_NVTX: 1}
      - when: [torch.device == cuda]
        set:
          HOROVOD_CUDA_HOME: ${cuda.home}
          HOROVOD_BUILD_CUDA_CC_LIST: ${cuda.arch_numbers}
      - when: [torch.device == cuda, gpu_operations == NCCL]
        set:
          HOROVOD_GPU_OPERATIONS: NCCL
          HOROVOD_NCCL_HOME: ${nccl.home}
          HOROVOD_NCCL_LINK: SHARED
      - when: [torch.device == cuda, gpu_operations == MPI, mpi_operations == all]
        set: {HOROVOD_GPU_OPERATIONS: MPI}
      - when: [torch.device == cuda, gpu_operations == MPI, mpi_operations == allreduce]
        set: {HOROVOD_GPU_ALLREDUCE: MPI}
    verify:
      - check-build: [pytorch, gloo]  # and MPI and NCCL, when it is built against them
      - allreduce: {device: cpu}
      - name: nccl-allreduce
        when: [torch.device == cuda, gpu_operations == NCCL]
        allreduce: {device: cuda}
      - name: cuda-aware-allreduce
        when: [torch.device == cuda, gpu_operations == MPI]
        allreduce: {device: cuda, controller: mpi}
