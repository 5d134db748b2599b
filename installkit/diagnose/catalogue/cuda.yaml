cuda-toolkit-missing:
  summary: There is no CUDA toolkit; the driver and torch's own libraries do not include nvcc
  signs:
    - CUDA_HOME does not exist, unable to compile CUDA op
    - CUDA_HOME environment variable is not set
    - CUDA_HOME not found, please install
    - "[[No|Failed to find]] [[CMAKE_CUDA_COMPILER could be found|nvcc. Compiler requires the CUDA
      toolkit]]"
    - {text: "Could not find nvcc, please set CUDAToolkit_ROOT", beside: [CMake Error]}
    - {text: "nvcc: [[command not found|not found]]", without: ["bin/nvcc: not found"]}
    - Command 'nvcc' not found
    - "No such file or directory: 'nvcc'"
    - CUDA library was not found (see error above)
    - text: cannot find CUDA_HOME via torch.utils.cpp_extension
      weak: yes
      without: [torch cuda version None]
  remedy: >-
    Install a toolkit of torch's CUDA major version, without its driver, and set CUDA_HOME; or let
    installkit fetch one. A CPU build of torch gives the same message: the first command prints None
    for one.
  actions:
    - run: python -c 'import torch; print(torch.version.cuda)'
    - apply: {}

torch-cpu-only:
  summary: torch is a CPU build, so nothing can be built or run for CUDA
  signs:
    - this PyTorch installation does not support CUDA
    - Torch not compiled with CUDA enabled
    - text: CUDA_HOME [[environment variable is not set|does not exist]]
      beside:
        - torch ...+cpu
        - torch_extensions/py..._cpu
        - torch cuda version None
        - torch.version.cuda[[:|=| is]] None
        - cpuonly
    - {text: "'NoneType' object has no attribute 'split'", beside: [torch.version.cuda.split]}
  outranks: [cuda-toolkit-missing]
  remedy: >-
    Replace torch by a CUDA build. Once it is removed, an apply installs the one that suits the
    driver.
  actions:
    - pip-uninstall: [torch]

cuda-torch-mismatch:
  summary: >-
    The toolkit is CUDA {nvcc_version|of one version}, and torch was built with {torch_cuda|another}
  signs:
    - Installed CUDA version {nvcc_version} does not match the version torch was compiled with
      {torch_cuda}, unable to compile
    - The detected CUDA version ({nvcc_version}) mismatches the version that was used to compile
      PyTorch ({torch_cuda})
    - "CUDAMismatchException:"
    - Cuda extensions are being compiled with a version of Cuda that does not match the version used
      to compile Pytorch
    - text: "[[Exception|AssertionError]]: Installed CUDA version {nvcc_version} does not match"
    - text: torch cuda version {torch_cuda} ... nvcc version {nvcc_version}
      differ: [torch_cuda, nvcc_version, 1]
      weak: yes
  remedy: >-
    Use a toolkit of the same major version as torch's CUDA {torch_cuda}; installkit picks or
    fetches one. Skipping the check only hides the mismatch.
  actions:
    - apply: {}

cuda-home-malformed:
  summary: CUDA_HOME holds a list, as PATH does, where one folder belongs
  signs:
    - text: "[[No such file or directory|Not a directory]]: {cuda_home}/bin/nvcc"
      holds: {cuda_home: "^:/|^/[^:]*:(/|$)"}
    - {text: "/bin/sh: ...: {cuda_home}/bin/nvcc: not found", holds: {cuda_home: "^:/|^/[^:]*:/"}}
  outranks: [cuda-home-without-nvcc, cuda-toolkit-missing]
  remedy: >-
    Set it to the toolkit's folder alone, and mend the line in your shell profile that appends to
    it.
  actions: ["export CUDA_HOME={good_home}"]

cuda-home-without-nvcc:
  summary: CUDA_HOME names {cuda_home|a folder}, which has no bin/nvcc
  signs:
    - text: "[[No such file or directory|Not a directory]]: {cuda_home}/bin/nvcc"
      holds: {cuda_home: "^[^:]*$"}
    - "/bin/nvcc: [[not found|No such file or directory]]"
    - "/bin/nvcc' failed: No such file or directory"
    - Unable to run {cuda_home}/bin/nvcc, unable to compile
    - /bin/nvcc is not a full path to an existing compiler
    - nvcc missing
  outranks: [cuda-toolkit-missing]
  remedy: >-
    A runtime, such as conda's cudatoolkit or pip's nvidia-cuda-nvcc-cu12, has no compiler. Point
    CUDA_HOME at a full toolkit, or unset it and let installkit find or fetch one.
  actions: [unset CUDA_HOME]

cuda-dev-headers-missing:
  summary: The CUDA toolkit is partial, and lacks {header|a header}
  signs:
    - text: "error: {header}: No such file or directory"
      holds:
        header: "^(cu(da|blas|sparse|solver|rand|fft|dnn|Complex)\\w*\\.h|\
          (thrust|cub|nv|crt|cuda|cooperative_groups)/[\\w/.]+|nvrtc\\.h)$"
    - "[[cuda_runtime|cuda_runtime_api|cusolverDn|cusparse|cublas_v2|curand_kernel|cuda_fp16]].h: No
      such file or directory"
  remedy: >-
    Install the whole toolkit or its -dev packages. installkit also finds these headers in NVIDIA's
    wheels beside torch, and fetches a toolkit when they are nowhere.
  actions:
    - apply: {}

cuda-libs-not-on-link-path:
  summary: The linker cannot find a CUDA library by its unversioned name
  signs:
    - cannot find -l[[curand|cudart|cudart_static|cublas|cusparse|cusolver|cudadevrt]]
    - text: cannot find -lcuda
      beside: [Error building extension, ninja, Failed building wheel, ld returned]
  remedy: >-
    conda keeps them in lib where builders look in lib64, and wheels lack the plain .so name. Link
    the names into a folder that is searched; installkit does that for its own builds.
  actions:
    - apply: {}

nvcc-too-old-for-gpu:
  summary: This nvcc cannot build for GPU architecture {arch_number|that was asked for}
  signs:
    - Unsupported gpu architecture '[[compute|sm]]_{arch_number}
    - Value 'sm_{arch_number} ...is not defined for option 'gpu-[[architecture|name|code]]'
  remedy: >-
    Use a newer toolkit and a torch to match: 8.6 needs CUDA 11.1, 8.9 and 9.0 need 11.8, and 10.0
    and 12.0 need 12.8. If it is an old architecture that the toolkit has dropped, take it out of
    TORCH_CUDA_ARCH_LIST.
  actions:
    - run: nvcc --list-gpu-code

torch-unknown-cuda-arch:
  summary: torch does not know the GPU architecture {arch|that was asked for}
  signs:
    - Unknown CUDA arch ({arch}) or GPU not supported
    - {text: "sm_{arch} is not compatible with the current PyTorch installation", weak: yes}
    - Unsupported TORCH_CUDA_ARCH_LIST entry
  remedy: Take it out of TORCH_CUDA_ARCH_LIST or, if it is your GPU's, use a newer torch.
  actions: [unset TORCH_CUDA_ARCH_LIST]

no-gpu-visible-at-build:
  summary: No GPU is visible to the build, and no architecture was named
  signs:
    - text: "IndexError: list index out of range"
      beside: [_get_cuda_arch_flags, "arch_list[-1]", "ccs[-1]"]
    - found no CUDA devices. Set TORCH_CUDA_ARCH_LIST
    - text: Found no NVIDIA driver on your system
      beside: [_get_cuda_arch_flags, building wheel, setup.py]
  remedy: Name the GPUs that will run it, with TORCH_CUDA_ARCH_LIST or with installkit's cuda_archs.
  actions:
    - apply: {settings: {cuda_archs: 9.0}}

no-kernel-image:
  summary: Something was built without code for this GPU
  signs:
    - no kernel image is available for execution on the device
    - cudaErrorNoKernelImageForDevice
  remedy: >-
    Rebuild the extension on this host, past any cached wheel. If plain torch fails too, it is torch
    that is too old for the GPU.
  actions:
    - apply: {force: yes}

driver-too-old:
  summary: The NVIDIA driver is older than the CUDA that torch or NCCL was built with
  signs:
    - The NVIDIA driver on your system is too old
    - CUDA driver version is insufficient for CUDA runtime version
    - "[[provided PTX was compiled with an unsupported toolchain|cudaErrorInsufficientDriver]]"
    - forward compatibility was attempted on non supported HW
  remedy: >-
    Install a torch build for an older CUDA (once torch is removed, an apply picks one), or ask for
    a newer driver.
  actions: [nvidia-smi]

driver-library-mismatch:
  summary: The driver was upgraded, and the old kernel module is still loaded
  signs:
    - Driver/library version mismatch
    - system has unsupported display driver / cuda driver combination
    - "NVRM: API mismatch"
  outranks: [driver-too-old]
  remedy: An administrator must reboot the host, or reload the NVIDIA kernel modules.

fabric-manager-down:
  summary: This NVSwitch host's fabric manager is not running, or is not the driver's version
  signs:
    - "[[Error|failure]] 802"
    - system not yet initialized
    - cudaErrorSystemNotReady
    - CUDA_ERROR_SYSTEM_NOT_READY
  remedy: >-
    An administrator must install nvidia-fabricmanager at the driver's exact version, and start it.
  actions: [systemctl status nvidia-fabricmanager]

nvjitlink-shadowed:
  summary: An older libnvJitLink on LD_LIBRARY_PATH is loaded in place of torch's own
  signs:
    - "undefined symbol: __nvJitLink..."
    - not defined in file libnvJitLink.so
  remedy: Take the toolkit's lib64 off LD_LIBRARY_PATH; torch's wheels find their own libraries.
  actions: [unset LD_LIBRARY_PATH]

cuda-arch-unsupported:
  summary: No CUDA toolkit here can build for the architectures that were asked for
  remedy: >-
    Name architectures that it has with --set cuda_archs=, or use a torch and a toolkit that know
    these GPUs.

gpu-unsupported:
  summary: The package has no kernels for one of the GPUs
  remedy: Build for the other GPUs with --set cuda_archs=, and hide this one with CUDA_VISIBLE_DEVICES.

gpu-unusable:
  summary: This host has a GPU that cannot be used
  remedy: An administrator must repair the driver; after an upgrade, a reboot does it.

gpus-hidden:
  summary: CUDA_VISIBLE_DEVICES names none of this host's GPUs
  remedy: Correct or unset it. To do without the GPUs, set it to nothing.
  actions: [nvidia-smi -L]

gpu-busy:
  summary: The GPU has no room, because its memory is full or another process has it exclusively
  signs:
    - CUDA-capable device(s) is/are busy or unavailable
    - all CUDA-capable devices are busy or unavailable
    - cudaErrorDevicesUnavailable
  remedy: >-
    The install is not at fault. See what holds the GPU, and name a free one in
    CUDA_VISIBLE_DEVICES. If only your job is there, each of its ranks needs a GPU of its own.
  actions: [nvidia-smi]

gpu-out-of-memory:
  summary: The GPU's memory ran out, which is no fault of the install
  noise: yes
  signs: [CUDA out of memory, "CUDA error: out of memory"]
  remedy: See whether another process holds it. If not, the job needs a smaller batch or model.
  actions: [nvidia-smi]

driver-needed:
  summary: There is no driver here to choose torch's CUDA by
  remedy: >-
    If theirs is older, name it with --set driver=VERSION before torch is installed. nvidia-smi on a
    GPU node prints it.

torch-rocm:
  summary: torch is a build for ROCm, and installkit builds only for CUDA and the CPU
  remedy: >-
    Nothing was changed. Build for AMD's GPUs as each package's manual says, or use another
    environment with --venv DIR.

torch-stepped-down:
  summary: No build of the default torch suits this host, so the nearest that does was taken
  note: The evidence says why. `--set torch=VERSION` takes that version or none.

building-for-cpu:
  summary: There is no GPU here, so the build is for the CPU
  remedy: To build for GPU nodes from here, name their architecture, as in --set cuda_archs=9.0.

ptx-not-built:
  summary: PTX was asked for, and the installed build has none
  remedy: PTX alone causes no rebuild. The next build has it; --force makes one now.

version-untested:
  summary: A version is newer than installkit's tables
  note: installkit tries it, and the proofs tell whether it works.
