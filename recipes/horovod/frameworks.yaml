# The frameworks other than PyTorch.
- name: tensorflow
  distributions: tensorflow(-cpu|-gpu|-aarch64)?|tf-nightly(-cpu)?
  gpu_extra: and-cuda
  library_dirs: [tensorflow, tensorflow/python]
- name: mxnet
  distributions: mxnet(-mkl|-cu\w+)?
  gpu_distributions: mxnet-cu\w+  # these end at CUDA 11.7, which has no code for Hopper or later GPUs
  library_dirs: [mxnet]
