name: two-ranks
description: torch-scatter, proven on two ranks.
vars:
  scatter: {default: 2.1.2, description: torch-scatter's version}
steps:
  - include: parts/torch.yaml  # shipped: torch, the CUDA toolkit and the compiler

  - name: torch-scatter
    build:
      package: torch-scatter==${scatter}
      sha256: {2.1.2: 69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47}
    env:
      - {when: [torch.device == cuda], set: {FORCE_ONLY_CUDA: 1}}
      - {when: [torch.device == cpu], set: {FORCE_ONLY_CPU: 1}}
    verify:
      - import: torch_scatter
      - script: two-ranks/sums.py
        ranks: 2
        device: ${torch.device}
