deepspeed-too-old-for-torch:
  summary: This DeepSpeed imports names that newer torch has removed
  signs:
    - cannot import name '[[log|_get_socket_with_port]]' from 'torch.distributed.elastic.agent.server.api'
    - {text: "No module named 'torch._six'", beside: [deepspeed]}
  remedy: Use DeepSpeed 0.14.4 or newer, or a torch before 2.4.
  commands: [installkit apply deepspeed --set deepspeed=0.20.3]

pydantic2-old-deepspeed:
  summary: This DeepSpeed was written for pydantic 1
  signs:
    - "'FieldInfo' object has no attribute '[[required|field_info]]'"
    - {text: "[[PydanticUserError|pydantic.errors.PydanticSchemaGenerationError]]:", beside: [deepspeed]}
  remedy: Hold pydantic below 2, or use a newer DeepSpeed.
  commands: ["{python|python} -m pip install 'pydantic<2'"]

numpy2-old-deepspeed:
  summary: This DeepSpeed imports a name that numpy 2 removed
  signs: ["cannot import name 'BUFSIZE' from 'numpy'"]
  remedy: Hold numpy below 2, or use DeepSpeed 0.14.4 or newer.
  commands: ["{python|python} -m pip install 'numpy<2'"]

libaio-missing:
  summary: The async_io op needs libaio's headers and library
  signs:
    - Unable to pre-compile async_io
    - Unable to JIT load the async_io op due to it not being compatible
    - "libaio.h: No such file or directory"
    - {text: cannot find -laio, beside: [Error building extension 'async_io']}
    - "[[libaio.so.1: cannot open shared object file|undefined symbol: io_pgetevents]]"
  remedy: Install libaio-dev (libaio-devel on RHEL, libaio from conda-forge), or leave async_io out.

op-needs-optional-dependency:
  summary: An op that was asked for needs oneCCL, CUTLASS, deepspeed-kernels or torch 1
  signs:
    - "oneapi/ccl.hpp: No such file"
    - Didn't find CCL_ROOT
    - Unable to [[pre-compile|JIT load the]] [[sparse_attn|evoformer_attn|fp_quantizer|gds|cutlass_ops|ragged_device_ops]]
    - No module named 'dskernels'
    - "error: cutlass/...: No such file"
  remedy: Name the ops that you need instead of DS_BUILD_OPS=1. installkit's ops=all builds what it can, and lists the rest.
  commands: [installkit apply deepspeed --set ops=all]

ops-silently-not-prebuilt:
  summary: pip kept an installed or cached DeepSpeed, so the ops that were asked for were never built
  signs:
    - text: "[[Using cached deepspeed-...-py3-none-any.whl|Requirement already satisfied: deepspeed|cpu_adam [NO] [OKAY]|fused_adam [NO] [OKAY]]]"
      beside: ["DS_BUILD_[[OPS|CPU_ADAM|FUSED_ADAM]]=1 ...pip"]
      weak: yes
  remedy: pip's cache takes no account of DS_BUILD variables. An apply builds the ops and loads each one.
  commands: [installkit apply deepspeed]

prebuilt-op-missing-curand:
  summary: This old DeepSpeed links its op without cuRAND
  signs: ["undefined symbol: curand..."]
  remedy: Use DeepSpeed 0.6.2 or newer.
  commands: [installkit apply deepspeed --set deepspeed=0.20.3]

triton-no-gpu-import:
  summary: Triton wants a GPU as soon as DeepSpeed imports it, and this node has none
  signs: ["0 active drivers ([]). There should only be one"]
  remedy: Use a newer DeepSpeed, or remove Triton from environments that run without a GPU.
  commands: ["{python|python} -m pip uninstall -y triton"]

triton-cache-on-nfs:
  summary: Triton's autotune cache is on NFS, where its file locks hang
  signs:
    - text: "[[Stale file handle|No locks available|filelock/_unix.py|filelock/_api.py|KeyboardInterrupt]]"
      beside: [.triton/autotune, matmul_ext.py]
  remedy: Keep the cache on a local disk.
  commands: ["export TRITON_CACHE_DIR=/tmp/triton-$USER"]
