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
    - Specify CUDA_TOOLKIT_ROOT_DIR
    - "Error: ... was requested, but nvcc was not found"
    - {text: "was requested, but nvcc was not found", weak: yes}
    - name 'bare_metal_version' is not defined
    - "[[Cannot find CUDA_HOME.|CUDA_HOME is not set|Could NOT find CUDA installation]]"
    - Your installed Caffe2 version uses CUDA but I cannot find the CUDA libraries
  lacks:
    - {kind: program cmake, owner: cuda}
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
    - "with CUDA ... (you have ...+cpu)"
    - PyTorch is not linked with support for cuda devices
  outranks: [cuda-toolkit-missing, extension-built-for-other-torch]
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
    - "is only supported on CUDA ... and above. Note: make sure nvcc"
    - The detected CUDA version ... mismatches the version that was used to compile
    - "PyTorch and torch_... were compiled with different CUDA"
    - CUDA compiler and CUDA toolkit headers are incompatible
  lacks:
    - {kind: symbol, owner: cuda, name: ^__cuda}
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
        header: "^(cu(da|blas|sparse|solver|rand|fft|Complex)\\w*\\.h|\
          (thrust|cub|nv|crt|cuda|cooperative_groups)/[\\w/.]+|nvrtc\\.h)$"
    - "[[cuda_runtime|cuda_runtime_api|cusolverDn|cusparse|cublas_v2|curand_kernel|cuda_fp16]].h: No
      such file or directory"
  lacks:
    - {kind: header, owner: cuda}
  remedy: >-
    Install the whole toolkit or its -dev packages. installkit also finds these headers in NVIDIA's
    wheels beside torch, and fetches a toolkit when they are nowhere.
  actions:
    - apply: {}

cuda-libs-not-on-link-path:
  summary: The linker cannot find a CUDA library by its unversioned name
  signs:
    - cannot find -l[[curand|cudart|cudart_static|cublas|cusparse|cusolver|cudadevrt]]
  lacks:
    - {kind: link, owner: cuda driver}
  remedy: >-
    conda keeps them in lib where builders look in lib64, and wheels lack the plain .so name. Link
    the names into a folder that is searched; installkit does that for its own builds.
  actions:
    - apply: {}

cuda-toolkit-too-old:
  summary: The source uses a part of CUDA that only a newer toolkit has
  signs:
    - "[[cuda_fp8|cuda_fp6|cuda_fp4|cuda_bf16|cuda_awbarrier]].h: No such file"
    - "identifier \"[[CUtensorMap...|__nv_fp8_...|__nv_fp4_...|cudaLaunchAttribute...|cudaLaunchConfig_t]]\" is undefined"
    - "Error: CUDA {version} or [[higher|later|newer]] is required"
  outranks: [cuda-dev-headers-missing]
  remedy: >-
    bfloat16 needs CUDA 11.0, FP8 11.8, and FP4 12.8. Build with the toolkit that your torch was made
    for, which installkit finds or fetches.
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
    - CUDA_ERROR_NO_BINARY_FOR_GPU
    # Kernels for one generation, which were launched on another.
    - "CUDA error (.../[[hopper|sm90|sm100]]/...): invalid argument"
    - {text: "CUDA error: invalid device function", without: [NCCL WARN]}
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
    - "[[CUDA_ERROR_UNSUPPORTED_PTX_VERSION|Triton Error [CUDA]: device kernel image is invalid]]"
    - "unsatisfied condition: cuda>="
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
  lacks:
    - {kind: symbol version, name: nvJitLink}
  remedy: Take the toolkit's lib64 off LD_LIBRARY_PATH; torch's wheels find their own libraries.
  actions: [unset LD_LIBRARY_PATH]

cuda-runtime-lib-missing:
  summary: A binary needs {missing|a CUDA library}, which is not here
  lacks:
    - {kind: library, owner: cuda cudnn nccl}
    - {kind: version, owner: cuda}
  remedy: >-
    If torch needs it, install torch's own NVIDIA wheels, as pip does. If an extension does, it was
    built for another CUDA major version than torch: rebuild it. This tells which.
  actions:
    - doctor: {}

cuda-library-shadowed:
  summary: An older CUDA library is loaded in place of the one that torch brings
  lacks:
    - {kind: symbol, owner: cuda}
  remedy: Take the toolkit's lib64 off LD_LIBRARY_PATH; torch's wheels find their own libraries.
  actions: [unset LD_LIBRARY_PATH]

cudnn-shadowed:
  summary: Another cuDNN on the loader's path is used with, or in place of, torch's own
  signs:
    - cuDNN version [[incompatibility|mismatch]]
    - "[[Loaded runtime CuDNN library: ... but source was compiled with|CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH]]"
    - "libcudnn...: [[undefined symbol|symbol _Z]]"
  lacks:
    - {kind: symbol version, owner: cudnn}
  remedy: Take the other cuDNN off LD_LIBRARY_PATH, or unload its module.
  actions: [unset LD_LIBRARY_PATH]

cudnn-dev-missing:
  summary: The build cannot find cuDNN, which is no part of the toolkit
  signs:
    - "[[Could not find cudnn_LIBRARY|Could not find CUDNN_INCLUDE_DIR|cuDNN not found.]]"
    - uses cuDNN but I cannot find the cuDNN libraries
    - {text: Could NOT find CUDNN, weak: yes}
  lacks:
    - {kind: header link cmake, owner: cudnn}
  remedy: >-
    torch's wheels bring it, in nvidia/cudnn under site-packages. Set CUDNN_PATH to that folder and
    add its include to CPATH, or let installkit build the package.

driver-library-missing:
  summary: The NVIDIA driver's library is not here
  lacks:
    - {kind: library, owner: driver}
  remedy: Run it on a GPU node, or start the container with --gpus all.
  actions: [nvidia-smi]

bitsandbytes-no-binary-for-cuda:
  summary: bitsandbytes has no binary for this CUDA, or loaded one for another
  signs:
    - "[[Required library version not found: libbitsandbytes|Could not find the bitsandbytes CUDA binary]]"
    - "[[Configured CUDA binary not found|CUDA Setup failed despite GPU being available]]"
    - "[[libbitsandbytes_cpu.so: undefined symbol|libbitsandbytes_cuda...: cannot open shared object]]"
    - "[[CUDA SETUP: CUDA detection failed|CUDA VERSION MISMATCH ... Requested CUDA version]]"
    - {text: installed version of bitsandbytes was compiled without GPU support, weak: yes}
  remedy: Upgrade it, as each release has binaries for the CUDA versions of its time, and unset BNB_CUDA_VERSION.
  actions:
    - pip-install: [--upgrade, bitsandbytes]

cuda-arch-unsupported:
  summary: No CUDA toolkit here can build for the architectures that were asked for
  remedy: >-
    Name architectures that it has with --set cuda_archs=, or use a torch and a toolkit that know
    these GPUs.

gpu-unsupported:
  summary: The package has no kernels for one of the GPUs
  remedy: It cannot run on such a GPU. If there are others, name only theirs with --set cuda_archs=.

own-archs:
  summary: The package is compiled for architectures of its own
  note: Each GPU that was asked for runs the newest of them that it can.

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
    Build for AMD's GPUs as each package's manual says, or use another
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

cuda-wheels-clash:
  summary: NVIDIA's wheels for two major versions of CUDA are in one environment
  remedy: >-
    Whichever is installed last gives both frameworks its library. Keep them in separate
    environments, or take versions for one CUDA: torch 2.10 is PyPI's last for CUDA 12. If a torch
    for another CUDA was here before, remove the wheels that it left.
