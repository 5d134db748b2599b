build-isolation-hides-torch:
  summary: pip builds in an isolated environment that cannot see torch
  signs:
    - Unable to pre-compile ops without torch installed
    - Unable to pre-compile ..., please first install torch
    - "(message): Could NOT find Pytorch"
    - text: No module named 'torch'
      beside: [pip-build-env, Getting requirements to build wheel, build_meta.py, builds-v0]
      without: [-- Could NOT find Pytorch]
    - text: "Could NOT find Pytorch (missing: Pytorch_VERSION)"
      beside: [pip-build-env]
      weak: yes
  outranks: [windows-unsupported]
  remedy: >-
    Install torch first, and build with --no-build-isolation. installkit builds against the target's
    torch.
  actions:
    - apply: {}

setuptools-pkg-resources:
  summary: This torch's extension builder needs pkg_resources, which newer setuptools has dropped
  signs:
    - cannot import name 'packaging' from 'pkg_resources'
    - No module named 'pkg_resources'
    - module 'pkg_resources' has no attribute 'packaging'
  outranks: [torch-cpu-only, build-isolation-hides-torch]
  remedy: Use setuptools 69.5.1 with this torch, or a torch from 2.2 on.
  actions:
    - pip-install: [setuptools==69.5.1]

extension-built-for-other-torch:
  summary: The extension was built for another torch than the one installed
  signs:
    - PyTorch version mismatch! ... Install torch version={built_version}, Runtime torch
      version={torch_version}
    - Framework pytorch installed with version {built_version} ... but found version
    - "undefined symbol: _Z[[N|NK|TIN|TVN|TSN]][[3c10|2at|5torch|6caffe2]]..."
    - "undefined symbol: [[THP|THC|_ZN8pybind116detail11type_casterIN2at]]..."
  remedy: Rebuild it against this torch, past pip's cache. An apply notices the change and does so.
  actions:
    - apply: {}

torch-wheel-not-found:
  summary: The index has no such torch for this Python and platform
  signs:
    - No matching distribution found for torch...
    - Could not find a version that satisfies the requirement torch...
    - torch-...whl is not a supported wheel on this platform
    - there is no version of torch==
  remedy: >-
    A build such as +cu118 is only on PyTorch's own index, and each release has wheels for a few
    Python versions only.
  actions:
    - run: python -m pip index versions torch

network-timeout:
  summary: The connection to the package index failed
  signs:
    - text: >-
        [[The read operation timed out|Read timed out.|ConnectTimeoutError|Connection broken:
        |IncompleteRead(]]
      beside:
        - pip/_vendor
        - pip._vendor
        - Could not install packages
        - No matching distribution
        - Could not find a version
        - "ERROR: Exception"
      without: [Successfully installed]
    - text: >-
        [[Temporary failure in name resolution|NewConnectionError|Cannot connect to proxy|too many
        503 error responses]]
      beside: [No matching distribution, Could not find a version, Could not install packages]
    - text: "[[The read operation timed out|Read timed out.|ConnectTimeoutError]]"
      beside: [pythonhosted.org, download.pytorch.org, pypi, .whl, Downloading]
      without: [Successfully installed, huggingface]
      weak: yes
    - "[[CondaHTTPError: HTTP 000|Failed to download distribution due to network timeout|error:
      incomplete-download]]"
  outranks: [torch-wheel-not-found]
  remedy: >-
    Try again with a longer timeout or a nearer mirror, or carry the wheels over with `installkit
    bundle`.
  actions: [export PIP_DEFAULT_TIMEOUT=120]

disk-or-tmp-full:
  summary: A disk filled up, which is more often a small /tmp than the target's
  signs:
    - text: "[[No space left on device|Disk quota exceeded]]"
      beside:
        - pip
        - nvcc
        - cc1plus
        - error writing to
        - "ld:"
        - final link failed
        - .whl
        - ninja
        - compilation terminated
        - error closing
        - ptxas
        - conda install
      without: [NCCL WARN]
    - text: "[Errno 28] No space left on device"
      weak: yes
      without: [checkpoint, torch.save, semlock, multiprocessing]
  remedy: Free some space, or point TMPDIR at a larger disk.
  actions: [df -h /tmp ~ ., mkdir -p ~/tmp && export TMPDIR=~/tmp]

mkl-ijit-symbol:
  summary: conda's torch needs a symbol that MKL 2024.1 removed
  signs:
    - "undefined symbol: iJIT_..."
    - undefined reference to `iJIT_...
  remedy: Hold MKL at 2024.0, or install torch with pip.
  actions:
    - conda-install: [mkl=2024.0]

jit-stale-lock:
  summary: A killed JIT build left its lock, and every later load waits for it
  signs:
    - file_baton.py", line ..., in wait
    - wait (torch/utils/file_baton.py
    - baton.wait()
  remedy: Make sure that nothing is building, and remove the op's folder. Prebuilt ops take no lock.
  actions: ["rm -r {folder|~/.cache/torch_extensions}"]

jit-cache-not-writable:
  summary: torch's JIT build folder belongs to someone else, or is read-only
  signs: ["[[Permission denied|Read-only file system]]: ...torch_extensions"]
  remedy: Give yourself a folder of your own.
  actions: [export TORCH_EXTENSIONS_DIR=~/.cache/my_torch_extensions]

torch-broken:
  summary: torch is installed and does not work
  note: The evidence has its error. Reinstall torch, or ask for another with `--set torch=VERSION`.

torch-unsupported:
  summary: The recipe does not support this torch
  remedy: Ask for another with --set torch=VERSION.

numpy2-old-torch:
  summary: This torch was built for numpy 1, and cannot exchange arrays with numpy 2
  remedy: Use numpy 1.26.4 with this torch, or --set torch=2.3.1 or newer.

packages-incompatible:
  summary: The recipe knows that two of the packages do not work together
  note: The finding gives the reason, and a version that does work.

framework-missing:
  summary: A framework that was asked for is not installed
  remedy: Install it, or leave it out with --set frameworks=NAME,NAME.

framework-unsupported:
  summary: The recipe cannot build for this version or variant of a framework
  remedy: Install one that is supported, or leave it out with --set frameworks=NAME,NAME.

framework-broken:
  summary: A framework is installed and cannot be imported
  note: Repair it, or leave it out with `--set frameworks=NAME,NAME`.
