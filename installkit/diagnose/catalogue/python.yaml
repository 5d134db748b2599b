build-isolation-hides-torch:
  summary: pip builds in an isolated environment that cannot see torch
  signs:
    - Unable to pre-compile ops without torch installed
    - Unable to pre-compile ..., please first install torch
    - "(message): Could NOT find Pytorch"
    - text: No module named 'torch'
      beside: [pip-build-env, Getting requirements to build wheel, build_meta.py, "builds-v0"]
      without: [-- Could NOT find Pytorch]
    - {text: "No module named 'packaging'", beside: [pip-build-env, building wheel for horovod]}
    - {text: "Could NOT find Pytorch (missing: Pytorch_VERSION)", beside: [pip-build-env], weak: yes}
  outranks: [windows-unsupported]
  remedy: Install torch first, and build with --no-build-isolation. installkit builds against the target's torch.
  commands: ["installkit apply {recipe|horovod}"]

setuptools-pkg-resources:
  summary: This torch's extension builder needs pkg_resources, which newer setuptools has dropped
  signs:
    - cannot import name 'packaging' from 'pkg_resources'
    - No module named 'pkg_resources'
    - module 'pkg_resources' has no attribute 'packaging'
  outranks: [torch-cpu-only, build-isolation-hides-torch, horovod-built-without-framework]
  remedy: Use setuptools 69.5.1 with this torch, or a torch from 2.2 on.
  commands: ["{python|python} -m pip install setuptools==69.5.1"]

extension-built-for-other-torch:
  summary: The extension was built for another torch than the one installed
  signs:
    - PyTorch version mismatch! ... Install torch version={built_version}, Runtime torch version={torch_version}
    - "[[PyTorch|CUDA]] version mismatch! DeepSpeed ops were compiled"
    - "HorovodVersionMismatchError:"
    - Framework pytorch installed with version {built_version} ... but found version
    - "undefined symbol: _Z[[N|NK|TIN|TVN|TSN]][[3c10|2at|5torch|6caffe2]]..."
    - "undefined symbol: [[THP|THC|_ZN8pybind116detail11type_casterIN2at]]..."
    - text: deepspeed wheel compiled w. torch {built_version}
      beside: ["torch version {torch_version} ... deepspeed install path"]
      without: ["cpu_adam [NO]"]
      differ: [built_version, torch_version, 2]
      weak: yes
  outranks: [horovod-no-controller, horovod-built-without-framework]
  remedy: Rebuild it against this torch, past pip's cache. An apply notices the change and does so.
  commands: ["installkit apply {recipe|horovod}"]

torch-wheel-not-found:
  summary: The index has no such torch for this Python and platform
  signs:
    - No matching distribution found for torch...
    - Could not find a version that satisfies the requirement torch...
    - "torch-...whl is not a supported wheel on this platform"
    - "there is no version of torch=="
  remedy: A build such as +cu118 is only on PyTorch's own index, and each release has wheels for a few Python versions only.
  commands: ["{python|python} -m pip index versions torch"]

network-timeout:
  summary: The connection to the package index failed
  signs:
    - text: "[[The read operation timed out|Read timed out.|ConnectTimeoutError|Connection broken: |IncompleteRead(]]"
      beside: [pip/_vendor, pip._vendor, Could not install packages, No matching distribution, Could not find a version, "ERROR: Exception"]
      without: [Successfully installed]
    - text: "[[Temporary failure in name resolution|NewConnectionError|Cannot connect to proxy|too many 503 error responses]]"
      beside: [No matching distribution, Could not find a version, Could not install packages]
    - text: "[[The read operation timed out|Read timed out.|ConnectTimeoutError]]"
      beside: [pythonhosted.org, download.pytorch.org, pypi, .whl, Downloading]
      without: [Successfully installed, huggingface]
      weak: yes
    - "[[CondaHTTPError: HTTP 000|Failed to download distribution due to network timeout|error: incomplete-download]]"
  outranks: [torch-wheel-not-found]
  retry: "yes"
  remedy: Try again with a longer timeout or a nearer mirror, or carry the wheels over with `installkit bundle`.
  commands: [export PIP_DEFAULT_TIMEOUT=120]

disk-or-tmp-full:
  summary: A disk filled up, which is more often a small /tmp than the target's
  signs:
    - text: "[[No space left on device|Disk quota exceeded]]"
      beside: [pip, nvcc, cc1plus, "error writing to", "ld:", "final link failed", .whl, ninja, "compilation terminated", "error closing", "ptxas", conda install]
      without: [NCCL WARN]
    - {text: "[Errno 28] No space left on device", weak: yes, without: [checkpoint, torch.save, semlock, multiprocessing]}
  retry: once space is freed
  remedy: Free some space, or point TMPDIR at a larger disk.
  commands: [df -h /tmp ~ ., "mkdir -p ~/tmp && export TMPDIR=~/tmp"]

mkl-ijit-symbol:
  summary: conda's torch needs a symbol that MKL 2024.1 removed
  signs: ["undefined symbol: iJIT_...", "undefined reference to `iJIT_..."]
  remedy: Hold MKL at 2024.0, or install torch with pip.
  commands: [conda install -y mkl=2024.0]

jit-stale-lock:
  summary: A killed JIT build left its lock, and every later load waits for it
  signs: ["file_baton.py\", line ..., in wait", "wait (torch/utils/file_baton.py", "baton.wait()"]
  retry: once the lock is removed
  remedy: Make sure that nothing is building, and remove the op's folder. Prebuilt ops take no lock.
  commands: ["rm -r {folder|~/.cache/torch_extensions}"]

jit-cache-not-writable:
  summary: torch's JIT build folder belongs to someone else, or is read-only
  signs: ["[[Permission denied|Read-only file system]]: ...torch_extensions"]
  remedy: Give yourself a folder of your own.
  commands: ["export TORCH_EXTENSIONS_DIR=~/.cache/my_torch_extensions"]
