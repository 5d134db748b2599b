deepspeed-too-old-for-torch:
  summary: This DeepSpeed imports names that newer torch has removed
  signs:
    - cannot import name '[[log|_get_socket_with_port]]' from
      'torch.distributed.elastic.agent.server.api'
    - {text: No module named 'torch._six', beside: [deepspeed]}
  lacks:
    - {kind: module name, owner: torch, name: ^torch\.(_six|distributed\.elastic), by: deepspeed}
  remedy: Use DeepSpeed 0.14.4 or newer, or a torch before 2.4.
  actions:
    - apply: {package: deepspeed, settings: {deepspeed: 0.20.3}}

pydantic2-old-deepspeed:
  summary: This DeepSpeed was written for pydantic 1
  signs:
    - "'FieldInfo' object has no attribute '[[required|field_info]]'"
    - text: "[[PydanticUserError|pydantic.errors.PydanticSchemaGenerationError]]:"
      beside: [deepspeed]
  remedy: Hold pydantic below 2, or use a newer DeepSpeed.
  actions:
    - pip-install: [pydantic<2]

numpy2-old-deepspeed:
  summary: This DeepSpeed imports a name that numpy 2 removed
  signs: [cannot import name 'BUFSIZE' from 'numpy']
  remedy: Hold numpy below 2, or use DeepSpeed 0.14.4 or newer.
  actions:
    - pip-install: [numpy<2]

libaio-missing:
  summary: The async_io op needs libaio's headers and library
  signs:
    - Unable to pre-compile async_io
    - Unable to JIT load the async_io op due to it not being compatible
    - "libaio.h: No such file or directory"
    - {text: cannot find -laio, beside: [Error building extension 'async_io']}
    - "[[libaio.so.1: cannot open shared object file|undefined symbol: io_pgetevents]]"
  remedy: >-
    Install libaio-dev (libaio-devel on RHEL), or leave async_io out. Without root, put micromamba,
    mamba or conda on PATH, and an apply with --set ops=async_io fetches it.

op-needs-optional-dependency:
  summary: An op that was asked for needs oneCCL, CUTLASS, deepspeed-kernels or torch 1
  signs:
    - "oneapi/ccl.hpp: No such file"
    - Didn't find CCL_ROOT
    - Unable to [[pre-compile|JIT load the]]
      [[sparse_attn|evoformer_attn|fp_quantizer|gds|cutlass_ops|ragged_device_ops]]
    - No module named 'dskernels'
    - "error: cutlass/...: No such file"
  remedy: >-
    Name the ops that you need instead of DS_BUILD_OPS=1. installkit's ops=all builds what it can,
    and lists the rest.
  actions:
    - apply: {package: deepspeed, settings: {ops: all}}

ops-silently-not-prebuilt:
  summary: >-
    pip kept an installed or cached DeepSpeed, so the ops that were asked for were never built
  signs:
    - text: >-
        [[Using cached deepspeed-...-py3-none-any.whl|Requirement already satisfied:
        deepspeed|cpu_adam [NO] [OKAY]|fused_adam [NO] [OKAY]]]
      beside: ["DS_BUILD_[[OPS|CPU_ADAM|FUSED_ADAM]]=1 ...pip"]
      weak: yes
  remedy: >-
    pip's cache takes no account of DS_BUILD variables. An apply builds the ops and loads each one.
  actions:
    - apply: {package: deepspeed}

prebuilt-op-missing-curand:
  summary: This old DeepSpeed links its op without cuRAND
  signs: ["undefined symbol: curand..."]
  remedy: Use DeepSpeed 0.6.2 or newer.
  actions:
    - apply: {package: deepspeed, settings: {deepspeed: 0.20.3}}

triton-no-gpu-import:
  summary: Triton wants a GPU as soon as DeepSpeed imports it, and this node has none
  signs: ["0 active drivers ([]). There should only be one"]
  remedy: Use a newer DeepSpeed, or remove Triton from environments that run without a GPU.
  actions:
    - pip-uninstall: [triton]

triton-cache-on-nfs:
  summary: Triton's autotune cache is on NFS, where its file locks hang
  signs:
    - text: >-
        [[Stale file handle|No locks
        available|filelock/_unix.py|filelock/_api.py|KeyboardInterrupt]]
      beside: [.triton/autotune, matmul_ext.py]
  remedy: Keep the cache on a local disk.
  actions: [export TRITON_CACHE_DIR=/tmp/triton-$USER]

cpu-adam-simd-flags:
  summary: The build asks for AVX-512 code with a -march that has no AVX-512
  signs:
    - inlining failed in call to ...always_inline..._mm[[512|256]]_...target specific option
      mismatch
    - "'_mm512_...' was not declared in this scope"
    - "'__m512' does not name a type"
  remedy: >-
    Give the compiler a -march that matches the SIMD width. installkit sets both from cpu_arch.
  actions:
    - apply: {package: deepspeed}

cufile-probe-noise:
  summary: >-
    DeepSpeed's test link for GPUDirect Storage failed, which only matters if you want the gds op
  noise: yes
  signs:
    - "libcufile.so: undefined reference to"
    - needed by ...libcufile.so, not found
    - cannot find -lcufile
  remedy: Ignore it. If something did fail, its cause is elsewhere in the log.

mpi4py-needed-without-launcher:
  summary: >-
    DeepSpeed was started without a launcher, and fell back to MPI to find its ranks; MPI is not
    what is missing
  signs:
    - text: No module named 'mpi4py'
      beside: [mpi_discovery, attempting to detect MPI environment]
  remedy: Start it with `deepspeed` or `torchrun`, which set RANK, WORLD_SIZE and the rest.
  actions:
    - run: deepspeed train.py

deepspeed-misreads-sm120:
  summary: This DeepSpeed cuts a two-digit GPU architecture short, as in compute_1.
  signs: ["Unsupported gpu architecture 'compute_1.'"]
  outranks: [nvcc-too-old-for-gpu]
  remedy: Use a newer DeepSpeed. A newer nvcc does not help.
  actions:
    - apply: {package: deepspeed, settings: {deepspeed: 0.20.3}}

hostname-without-dash-I:
  summary: DeepSpeed calls `hostname -I`, which this host's hostname lacks
  signs:
    - "hostname: [[invalid|unrecognized|illegal]] option ...I"
    - Command '['hostname -I']' returned non-zero
  remedy: Use DeepSpeed 0.16.4 or newer, or start it with a launcher that sets MASTER_ADDR.
  actions:
    - apply: {package: deepspeed, settings: {deepspeed: 0.20.3}}

op-jit-build-failed:
  summary: A JIT build of an op failed
  signs:
    - "[[fused_adam|cpu_adam|utils|transformer_inference]].so: cannot open shared object file"
    - object has no attribute 'ds_opt_[[adam|lion|adagrad]]'
    - op, which failed to build/load
    - Error building extension '[[fused_adam|cpu_adam|utils|transformer_inference]]'
  likely: [cuda-torch-mismatch, cuda-dev-headers-missing, gcc-too-old, cuda-libs-not-on-link-path]
  remedy: >-
    The real error is the first one that the building rank printed. The first command checks for
    these; the second builds the op ahead of time.
  actions:
    - doctor: {package: deepspeed}
    - apply: {package: deepspeed}

ops-not-prebuilt:
  summary: DeepSpeed has ops that are left to JIT
  fixed: yes
  remedy: Each is compiled in the middle of the first launch that needs it. An apply prebuilds them.
  actions:
    - apply: {package: deepspeed}

deepspeed-env-malformed:
  summary: .deepspeed_env has lines that are not NAME=VALUE
  remedy: Remove them.

# Additions to entries of installkit's own catalogue.
extension-built-for-other-torch:
  signs:
    - "[[PyTorch|CUDA]] version mismatch! DeepSpeed ops were compiled"
    - text: deepspeed wheel compiled w. torch {built_version}
      beside: ["torch version {torch_version} ... deepspeed install path"]
      without: ["cpu_adam [NO]"]
      differ: [built_version, torch_version, 2]
      weak: yes

wheel-build-failed:
  likely: [cuda-toolkit-missing, cuda-torch-mismatch, libaio-missing, op-needs-optional-dependency]

windows-unsupported:
  signs:
    - {text: "[[Microsoft Visual C++ 14.0|cl.exe' failed|WinError 2]]", beside: [deepspeed]}

config-invalid:
  summary: The file that --ds-config names cannot be used
  note: The finding says why. Nothing was changed.

deepspeed-env-malformed:
  summary: The launcher cannot read a line of .deepspeed_env
  signs:
    - {text: "ValueError: not enough values to unpack", beside: ["key, val = var.split"]}
  remedy: Every line must be NAME=VALUE. Remove blank lines and comments, in this folder's file and in your home's.
