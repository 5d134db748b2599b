name: transformer-engine-torch
description: Transformer Engine's PyTorch extension, with its Python package and its prebuilt core.
vars:
  transformer-engine-torch: {default: auto, description: "A version; auto keeps the installed one, or else installs 2.21.0"}
steps:
  - include: parts/torch.yaml
    with: {with_cuda: required}

  - name: transformer-engine-torch
    build:
      package: transformer-engine-torch==${transformer-engine-torch}
      default: 2.21.0
      sha256:
        2.21.0: 76c2d88c5558129a9e1885393f42afec85291b351a40efe8e10cb7d57839a3b7
      against: [torch, cuda]
      tools: {ninja: ">=1.10"}
      requires: [packaging, wheel]
      dependencies: ["transformer-engine==${package.version}"]  # the import fails on any other
      debug: ${debug}
      memory: 3
      units:  # each file spends most of its time on torch's headers
        - {files: pybind.cpp, seconds: 150}
        - {files: "*.cpp", seconds: 30, merge: ".+"}
      compatibility:
        - when: [torch.cuda < 12]
          needs: torch>=2.8
          reason: Transformer Engine needs a torch for CUDA 12 or 13.
          remedy: Use --set torch=2.10.0 or newer.
        - when: [package.version >= 2.21, torch.cuda < 13]
          needs: nvidia-cudnn-cu12>=9.12
          reason: It refuses an older cuDNN when it is imported, and torch pins this one.
          remedy: Use a newer torch, or --set transformer-engine-torch=2.9.0.
    env:
      NVTE_PYTORCH_FORCE_BUILD: "TRUE"  # else it installs an unchecked download
      NVTE_NO_LOCAL_VERSION: 1
    verify:
      - {name: loads, script: transformer-engine/check_layers.py}
      - {name: layers, script: transformer-engine/check_layers.py, device: cuda}
