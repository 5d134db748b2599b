name: horovod
description: Horovod for the installed frameworks or else PyTorch, with NCCL when there is a GPU.
vars:
  horovod: {default: 0.28.1, description: Horovod's version}
  frameworks: {default: auto, description: "Of pytorch, tensorflow and mxnet; auto is those installed, or else pytorch"}
  gpu_operations: {default: NCCL, choices: [NCCL, MPI], description: The library for collectives on the GPU}
  mpi_operations: {default: all, choices: [all, allreduce], description: "With gpu_operations=MPI, what MPI does on the GPU"}
  nccl_home: {default: auto, description: "NCCL's folder; auto takes torch's own first"}
steps:
  - name: frameworks
    frameworks:
      names: ${frameworks}
      others: horovod/frameworks.yaml
      supported: {tensorflow: ">=1.15", mxnet: ">=1.4.1"}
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
        0.24.3: af24e4b1ed9adaa0db98f6375c023d438f65f116aa80ad5e7a321780362b3e7f
        0.22.1: c45bfcb9bd96852d79c62976eda12e9320b58b64f55bee3772877b3fc6243f2a
        0.21.3: dee8b2387b1ec9f54fe1737a95b992a52ce20cb3f1a4388017215fae14978f95
      against: [frameworks, torch, cuda, nccl, mpi]
      cuda_aware_mpi_when: [torch.device == cuda, gpu_operations == MPI]
      edits: horovod/edits.yaml
      variables: horovod/variables.json
      probe: horovod/probe.py
      causes: horovod/causes.yaml
      requires: [packaging]
      tools: {cmake: ">=3.18", ninja: ">=1.10"}
      dependencies:
        - numpy  # broadcast_optimizer_state needs it, and Horovod does not say so
        - {name: setuptools, when: [package.version < 0.26, python.version >= 3.12]}  # for its distutils
      debug: ${debug}
      compatibility:
        - when: [package.version < 0.20]
          needs: horovod>=0.20
          id: horovod-too-old
          reason: Before 0.20 it has no CMake build, which is what the recipe drives.
          remedy: >-
            Use --set horovod=0.20.3, which needs a torch before 1.11, and so
            Python 3.9 or older. With a newer torch, the nearest is --set horovod=0.24.3.
        - when: [package.version >= 0.20, package.version < 0.24, frameworks.pytorch == yes]
          needs: torch<1.11
          id: horovod-too-old-for-torch
          reason: torch 1.11 took the name of its macro TORCH_VERSION, and removed the THC headers that it includes.
          remedy: >-
            Use --set horovod=0.24.3 or newer with this torch, or --set torch=1.10.2 with this Horovod,
            on Python 3.9 or older.
        - when: [package.version >= 0.20, package.version < 0.25, tensorflow.version >= 2.10]
          needs: horovod>=0.25
          id: framework-unsupported
          reason: TensorFlow 2.10 and newer need C++17, which Horovod first uses for them in 0.25.
          remedy: Use --set horovod=0.25.0 or newer, or leave TensorFlow out with --set frameworks=pytorch.
        - when: [torch.version < 2.3]
          needs: numpy<2
          id: numpy2-old-torch
          reason: This torch was built for numpy 1, and cannot exchange arrays with numpy 2.
          remedy: Use numpy 1.26.4 with this torch, or --set torch=2.3.1 or newer.
        - when: [tensorflow.version >= 2.18, tensorflow.version <= 2.22.1]  # older ones ask for numpy 1
          needs: numpy<2.6
          id: framework-unsupported
          reason: This TensorFlow sets an attribute on numpy.issubdtype, which numpy 2.6 no longer allows.
          remedy: Use a numpy before 2.6, or leave TensorFlow out with --set frameworks=pytorch.
        - when: [mxnet.version < 2]
          needs: numpy<1.24
          id: framework-unsupported
          reason: MXNet 1 uses numpy.bool, which numpy 1.24 removed.
          remedy: Use numpy 1.23.5, on Python 3.11 or older, or leave MXNet out with --set frameworks=pytorch.
    env:
      - set:
          CMAKE_GENERATOR: Ninja
          CMAKE_POLICY_VERSION_MINIMUM: 3.5  # CMake 4 refuses the bundled Gloo without it
          KIT_JOBS: ${jobs}  # the edits read the KIT_ variables
      - when: [frameworks.pytorch == yes]
        set:
          HOROVOD_WITH_PYTORCH: 1
          KIT_TORCH_DIR: ${torch.dir}
          KIT_TORCH_VERSION: ${torch.version}
          KIT_TORCH_CXX_STANDARD: ${torch.cxx_standard}
          KIT_TORCH_CXX11_ABI: ${torch.cxx11_abi}
      # Unless it is told, the build tries each framework, and says nothing when one fails.
      - {when: [frameworks.pytorch == no], set: {HOROVOD_WITHOUT_PYTORCH: 1}}
      - {when: [tensorflow.version != none], set: {HOROVOD_WITH_TENSORFLOW: 1}}
      - {when: [tensorflow.version == none], set: {HOROVOD_WITHOUT_TENSORFLOW: 1}}
      - {when: [mxnet.version != none], set: {HOROVOD_WITH_MXNET: 1}}
      - {when: [mxnet.version == none], set: {HOROVOD_WITHOUT_MXNET: 1}}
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
      - name: check-build
        script: horovod/check_build.py
        args:
          - ${python.scripts}
          - ${built.frameworks}
          - ${proof.mpi}
          - ${built.nccl.version}
          - gloo
      - &gloo
        name: allreduce-gloo
        when: [frameworks.pytorch == yes]
        script: horovod/torch_ranks.py
        args: [gloo]
        ranks: 2
        alone: "yes"
        every_gpu: "yes"
        launcher: [horovod/launch.py, "${python.scripts}", --gloo]
      - &mpi
        name: allreduce-mpi
        when: [frameworks.pytorch == yes, proof.mpi != none]
        script: horovod/torch_ranks.py
        args: [mpi]
        ranks: 2
        alone: "yes"
        every_gpu: "yes"
        launcher: [horovod/launch.py, "${python.scripts}", --mpi]
      - &tensorflow_gloo
        <<: *gloo
        name: tensorflow-allreduce-gloo
        when: [tensorflow.version != none]
        script: horovod/other_ranks.py
        args: [gloo, tensorflow]
      - &tensorflow_mpi
        <<: *mpi
        name: tensorflow-allreduce-mpi
        when: [tensorflow.version != none, proof.mpi != none]
        script: horovod/other_ranks.py
        args: [mpi, tensorflow]
      - <<: *gloo
        name: mxnet-allreduce-gloo
        when: [mxnet.version != none]
        script: horovod/other_ranks.py
        args: [gloo, mxnet]
      - <<: *mpi
        name: mxnet-allreduce-mpi
        when: [mxnet.version != none, proof.mpi != none]
        script: horovod/other_ranks.py
        args: [mpi, mxnet]
      - <<: *gloo
        name: nccl-allreduce-gloo
        when: [frameworks.pytorch == yes, torch.device == cuda, gpu_operations == NCCL]
        device: cuda
      - <<: *mpi
        name: nccl-allreduce-mpi
        when: [frameworks.pytorch == yes, torch.device == cuda, gpu_operations == NCCL, proof.mpi != none]
        device: cuda
      - <<: *mpi
        name: cuda-aware-allreduce
        when: [frameworks.pytorch == yes, torch.device == cuda, gpu_operations == MPI]
        device: cuda
      - <<: *tensorflow_gloo
        name: tensorflow-nccl-allreduce-gloo
        when: [tensorflow.version != none, torch.device == cuda, gpu_operations == NCCL]
        device: cuda
      - <<: *tensorflow_mpi
        name: tensorflow-nccl-allreduce-mpi
        when: [tensorflow.version != none, torch.device == cuda, gpu_operations == NCCL, proof.mpi != none]
        device: cuda
      - <<: *tensorflow_mpi
        name: tensorflow-cuda-aware-allreduce
        when: [tensorflow.version != none, torch.device == cuda, gpu_operations == MPI]
        device: cuda
      - &across_hosts
        name: horovod
        when: [frameworks.pytorch == yes, gpu_operations == NCCL]
        script: horovod/across_hosts.py
        hosts: "yes"
        env: {PROOF_IMPORT: horovod.torch}
        device: ${torch.device}
      - <<: *across_hosts  # these ranks have only Gloo, so MPI's GPU operations wait for horovodrun
        when: [frameworks.pytorch == yes, gpu_operations == MPI]
        device: cpu
      - name: horovodrun
        when: [frameworks.pytorch == yes]
        script: horovod/across_hosts.py
        device: ${torch.device}
        job: &horovodrun {launcher: horovod/launch_hosts.py, picks_interface: "yes"}
      - name: horovodrun-tensorflow
        when: [tensorflow.version != none]
        script: horovod/other_ranks.py
        args: [either, tensorflow]
        device: ${torch.device}
        job: *horovodrun
