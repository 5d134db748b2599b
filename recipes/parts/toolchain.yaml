description: torch, and the CUDA toolkit and compiler that suit it.
vars:
  torch: {default: auto, description: "A version; auto keeps the installed one, or else installs 2.13.0"}
  torch_index: {default: auto, description: "PyTorch's wheel index or a mirror, in place of pip's index"}
  with_cuda: {default: auto, choices: [auto, required, "no"], description: "auto builds for CUDA when there is a GPU"}
  cuda_archs: {default: auto, description: "GPU architectures such as 8.0,9.0; auto adds this host's"}
  cuda_home: {default: auto, description: The CUDA toolkit}
  cxx: {default: auto, description: The C++ compiler}
  cpu_arch: {default: auto, description: "The oldest CPU to run on: x86-64, x86-64-v2, -v3, -v4 or native"}
  debug: {default: "no", choices: ["no", "yes"], description: Keep debug symbols}
steps:
  - name: torch
    torch: {version: "${torch}", default: 2.13.0, supported: ">=1.5", cuda: "${with_cuda}", index: "${torch_index}"}

  - name: cuda
    when: [torch.device == cuda]
    cuda: {archs: "${cuda_archs}", home: "${cuda_home}"}

  - name: compiler
    compiler: {gcc: ">=5", cxx: "${cxx}", cpu_arch: "${cpu_arch}"}  # torch raises the floor, nvcc sets the ceiling
