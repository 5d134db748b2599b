name: deepspeed
description: DeepSpeed with its ops prebuilt, so that nothing is compiled in the middle of a launch.
vars:
  deepspeed: {default: auto, description: "A version; auto keeps the installed one, or else installs 0.20.3"}
  ops:
    default: auto
    description: Comma-separated names, or all; auto is cpu_adam, fused_adam and what is there
  ds_config: {default: none, description: "DeepSpeed's or accelerate's configuration file; its ops are added"}
  skip_cuda_check: {default: "no", choices: ["no", "yes"], description: Set DS_SKIP_CUDA_CHECK for the build}
steps:
  - include: parts/torch.yaml  # torch, the CUDA toolkit and the compiler

  - name: deepspeed
    build:
      package: deepspeed==${deepspeed}
      default: 0.20.3
      sha256:
        0.20.3: b6a69c34d728f1dca755a55607147f3a27704bc1016d6fdb377c6ee4dcfb6130
        0.20.2: 9270360a8e1df5c1f0d95ad07b4c1cd6addaab10baac9a40160410eb7891dfb4
        0.19.9: e14b514e243a92ad80bd92f74c835ef76a5c27eec23fae019807458fc9a8cb95
        0.16.9: 88dc08986cd321047c37c2d0f1edd6faac498a1b52eb486d559164362c6b9011
        0.15.4: 60e7c044b7fc386cdad1206212d22b6963ea551f656ed51f7cb34b299459bf2c
        0.14.4: bb2f404b4a1d06aedd40c64d661f71307c22945d04a42d397ad39bbfeef9c8b8
        0.13.5: 05404e083b5df36dcfe36884565dcb1d9fd1165e443a82c1c09370293943f6d1
      against: [torch, cuda]
      edits: deepspeed/edits.yaml
      variables: deepspeed/variables.json
      probe: deepspeed/probe.py
      causes: deepspeed/causes.yaml
      tools: {ninja: ">=1.10"}
      requires:
        - numpy
        - packaging
        - psutil
        - py-cpuinfo
        - {name: "setuptools<70", when: [torch.version < 2.2]}  # its extension builder imports pkg_resources.packaging
        - {name: wheel, when: [torch.version < 2.2]}
      dependencies:
        - setuptools  # torch's extension loader imports it, and Python 3.12 venvs have none
        - {name: nvidia-ml-py, when: [torch.device == cuda, package.version >= 0.15]}  # setup.py only says so while it builds
      libraries:
        - {conda: libaio, header: libaio.h, link: aio, ops: [async_io, gds], id: libaio-missing, provide: "${provide}"}
      cuda_minors:  # each release lists those of its time, until 0.20 accepts any
        - {versions: "<=12.1", when: [skip_cuda_check == no, package.version < 0.12.1]}
        - {versions: "<=12.3", when: [skip_cuda_check == no, package.version < 0.14.3]}
        - {versions: "<=12.5", when: [skip_cuda_check == no, package.version < 0.15.3]}
        - {versions: "<=12.6", when: [skip_cuda_check == no, package.version < 0.16.4]}
        - {versions: "<=12.8", when: [skip_cuda_check == no, package.version < 0.17.2]}
        - {versions: "<=12.9", when: [skip_cuda_check == no, package.version < 0.20]}
      debug: ${debug}
      ops:
        script: deepspeed/ops.py
        names: ${ops}
        config: ${ds_config}
        config_script: deepspeed/config.py
        default: [cpu_adam, {name: fused_adam, when: [torch.device == cuda]}]
        # What a ZeRO run with Adam or AdamW would JIT-build.
        always:
          - cpu_adam  # with offload
          - fused_adam  # without; the CPU accelerator has an op of this name too
          - {name: deepspeed_shm_comm, when: [torch.device == cpu]}
          - {name: utils, when: [package.version < 0.10]}
      unity: "yes"
      compatibility:
        - when: [torch.device == cpu]
          needs: deepspeed>=0.10.2
          reason: Older releases cannot train without a GPU.
          remedy: Use --set deepspeed=0.10.2 or newer, or build for a GPU with --set cuda_archs=9.0 or the like.
        - when: [package.version < 0.14.4]
          needs: torch<2.4
          id: deepspeed-too-old-for-torch
          reason: It imports names that torch 2.4 removed.
          remedy: Use --set deepspeed=0.14.4 or newer with this torch, or --set torch=2.3.1 with this DeepSpeed.
        - when: [package.version < 0.14.4]
          needs: numpy<2
          id: numpy2-old-deepspeed
          reason: It imports numpy.BUFSIZE, which numpy 2 removed.
          remedy: Use --set deepspeed=0.14.4 or newer with this numpy, or numpy 1.26.4 with this DeepSpeed.
        - when: [torch.version < 2.3]
          needs: numpy<2
          id: numpy2-old-torch
          reason: This torch was built for numpy 1, and cannot exchange arrays with numpy 2.
          remedy: Use numpy 1.26.4 with this torch, or --set torch=2.3.1 or newer.
        - when: [package.version < 0.11]
          needs: pydantic<2
          id: pydantic2-old-deepspeed
          reason: Its configuration classes use pydantic 1's fields.
          remedy: Use --set deepspeed=0.11.1 or newer with this pydantic, or pydantic 1.10 with this DeepSpeed.
        - when: [torch.version < 2.2]
          needs: setuptools<70
          id: setuptools-pkg-resources
          reason: DeepSpeed loads torch's extension builder, which needs the pkg_resources.packaging that setuptools 70 removed.
          remedy: Use setuptools 69.5.1 with this torch, or --set torch=2.2.2 or newer.
    env:
      - set:
          DS_ACCELERATOR: ${torch.device}  # left to itself it builds for the CPU wherever it sees no GPU
          DS_ENABLE_NINJA: 1
          DS_NVCC_THREADS: 1  # the files are compiled side by side already
          KIT_CPU_FLAGS: ${cpu.flags}  # the edits read this
          CPPFLAGS: ${cpu.flags}
      - when: [skip_cuda_check == yes]
        set: {DS_SKIP_CUDA_CHECK: 1}
        warning: DS_SKIP_CUDA_CHECK is set, so DeepSpeed will not check the toolkit against torch; only the proofs will.
    export:
      - when: [torch.device == cuda]
        set: {CUDA_HOME: "${cuda.home}"}  # for ds_report, and for ops that were left to JIT
      - when: [with_cuda == no]
        set: {DS_ACCELERATOR: cpu}  # on a GPU host it would disregard the prebuilt ops
      - when: [torch.device == cpu, package.version < 0.14.1]
        set: {DS_ACCELERATOR: cpu}  # it would take CUDA even with no GPU
    verify:
      - &ops
        name: ops
        script: deepspeed/check_ops.py
        args: ["${built.ops}"]
        env:
          # Ops built for CUDA only count under that accelerator, which needs a GPU to be chosen.
          - {when: [built.cuda.archs != none], set: {DS_ACCELERATOR: cuda}}
      - {<<: *ops, name: gpu-ops, when: [torch.device == cuda], device: cuda}
      - &zero
        name: zero
        script: deepspeed/zero_ranks.py
        device: ${torch.device}
        ranks: 2
        alone: "yes"
        every_gpu: "yes"
        launcher: [deepspeed/launch.py, "${python.scripts}"]
      - {<<: *zero, name: config, when: [package.config != none], args: ["${package.config}"]}
      - {name: deepspeed, script: deepspeed/across_hosts.py, hosts: "yes", device: "${torch.device}"}
      - name: deepspeed-launcher
        script: deepspeed/across_hosts.py
        device: ${torch.device}
        job: {launcher: deepspeed/launch_hosts.py, settings_file: .deepspeed_env}
