name: torch-scatter
description: PyTorch Geometric's scatter ops, for the GPU when there is one.
vars:
  scatter: {default: 2.1.2, description: torch-scatter's version}
steps:
  - include: parts/torch.yaml  # shipped: torch, the CUDA toolkit and the compiler

  - name: torch-scatter
    build:
      package: torch-scatter==${scatter}
      sha256: {2.1.2: 69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47}
      tools: {ninja: ">=1.10"}
      unity: "yes"
      edits:
        - reason: Without Ninja its files are compiled one at a time.
          file: setup.py
          old: use_ninja=False
          new: use_ninja=True
    env:
      - {when: [torch.device == cuda], set: {FORCE_ONLY_CUDA: 1}}
      - {when: [torch.device == cpu], set: {FORCE_ONLY_CPU: 1}}
    verify:
      - import: torch_scatter
      - name: sums
        run:
          - ${python}
          - -c
          - |
            import torch, torch_scatter
            values, ends = torch.tensor([1.0, 2.0, 4.0]), torch.tensor([0, 2, 3])
            assert torch_scatter.segment_csr(values, ends).tolist() == [3.0, 4.0]
