name: transformer-engine
description: NVIDIA's Transformer Engine for PyTorch.
steps:
  - include: transformer-engine-torch.yaml  # the one part to compile; it requires the other two
