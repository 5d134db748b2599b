# The frameworks other than PyTorch. Horovod is built for them on the CPU alone.
- name: tensorflow
  distributions: tensorflow(-cpu|-gpu|-aarch64)?|tf-nightly(-cpu)?
  library_dirs: [tensorflow, tensorflow/python]
- name: mxnet
  distributions: mxnet(-mkl|-cu\w+)?
  gpu_distributions: mxnet-cu\w+
  library_dirs: [mxnet]
