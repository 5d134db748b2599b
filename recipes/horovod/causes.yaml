horovod-cxx17:
  summary: >-
    Horovod pins C++14, and this torch's headers need a newer standard; the compiler is not at fault
  signs:
    - text: >-
        [[You need C++17 to compile PyTorch|C++17 or later compatible compiler is required|C++20 or
        later compatible compiler is required]]
      beside: [horovod, mpi_ops_v2]
    - text: "[[optional|string_view|variant|is_same_v]]' in namespace 'std' does not name"
      beside: [horovod/torch]
  outranks: [horovod-missing-includes]
  remedy: Raise CMAKE_CXX_STANDARD in Horovod's CMake files, as installkit's recipes do.
  actions:
    - apply: {package: horovod}

horovod-missing-includes:
  summary: Horovod's headers rely on includes that gcc 13 no longer brings in
  signs:
    - text: >-
        '[[logic_error|runtime_error|invalid_argument]]'[[ is not a member of 'std'|不是'std'的成员]]
      beside: [horovod, common.h]
    - text: >-
        [['string' in namespace 'std' does not name a type|'string' is not a member of
        'std'|'std'中的'string'不是一个类型名]]
      beside: [horovod, group_table.h]
  remedy: Add <stdexcept> to common.h and <string> to group_table.h, as installkit's recipes do.
  actions:
    - apply: {package: horovod}

horovod-too-old:
  summary: The recipe does not support a Horovod before 0.20
  remedy: Use Horovod 0.20.3 with a torch before 1.11, or 0.24.3 with a newer one.

horovod-too-old-for-torch:
  summary: Horovod before 0.24 does not compile against torch 1.11 or newer
  remedy: Use Horovod 0.24.3 or newer, or a torch before 1.11.

horovod-built-without-framework:
  summary: >-
    Horovod was installed without its extension for the framework; the reason was only in the
    build's log
  signs:
    - text: "[[ImportError|Error]]: Extension horovod.[[torch|tensorflow|mxnet]] has not been built"
      without: [Checking whether extension]
    - {text: Extension horovod.torch has not been built, weak: yes}
    - "Available Frameworks: [ ] TensorFlow [ ] PyTorch [ ] MXNet"
    - module 'horovod.torch' has no attribute '[[init|nccl_built|gloo_built|mpi_built]]'
    - "[[cannot import name 'mpi_lib_v2'|cannot import name 'mpi_lib']]"
    - {text: "Extension horovod.[[tensorflow|mxnet]] has not been built: ...not found", weak: yes}
  outranks: [horovod-no-controller]
  remedy: Rebuild it with the framework required, so that the real error shows.
  actions:
    - apply: {package: horovod}

horovod-no-controller:
  summary: Horovod has no controller; either none was built, or its extension does not load
  signs:
    - Neither MPI nor Gloo support has been built
    - "[[Gloo|MPI]] support has not been built"
    - "Available Controllers: [ ] MPI [ ] Gloo"
    - One of Gloo or MPI are required for Horovod to run
  remedy: Rebuild it. Gloo needs only CMake; a plain `pip install` over the old one does nothing.
  actions:
    - apply: {package: horovod}

horovod-submodules-missing:
  summary: This Horovod checkout lacks its submodules
  signs:
    - third_party/[[gloo|compatible_gloo]] does not contain a CMakeLists.txt file
    - file COPY cannot find ...third_party/gloo
    - text: "[[Eigen/Core|LBFGS.h|flatbuffers/flatbuffers.h]]: No such file"
      beside: [horovod]
    - text: "[[boost/lockfree/spsc_queue.hpp|HTTPRequest.hpp]]: No such file"
      beside: [horovod]
  remedy: Fetch them, or build from the source archive, which has them.
  actions: [git submodule update --init --recursive]

nccl-static-link:
  summary: >-
    Horovod links NCCL statically by default, and the archive is missing or clashes with the shared
    CUDA runtime
  signs:
    - cannot find -lnccl_static
    - {text: CUDA driver is a stub library, beside: [NCCL]}
    - libnccl_static.a...[[undefined reference|relocation|unable to initialize]]
  outranks: [nccl-not-found]
  remedy: Rebuild with the shared library, as installkit does.
  actions: [export HOROVOD_NCCL_LINK=SHARED]

horovod-extension-broken:
  summary: Horovod's extension does not load
  signs: [Failed to determine if ... support has been built]
  likely: [extension-built-for-other-torch, horovod-built-without-framework, libmpi-not-loadable]
  remedy: Importing it shows the real error.
  actions:
    - run: python -c 'import torch, horovod.torch.mpi_lib_v2'

# Additions to entries of installkit's own catalogue.
newer-cxx-standard:
  likely: [horovod-cxx17, gcc-too-old]

wheel-build-failed:
  likely: [build-isolation-hides-torch, horovod-cxx17, cmake4-old-minimum, mpi-dev-missing]

build-isolation-hides-torch:
  signs:
    - {text: No module named 'packaging', beside: [pip-build-env, building wheel for horovod]}

cxx11-abi-mismatch:
  outranks: [horovod-no-controller, horovod-built-without-framework]

setuptools-pkg-resources:
  outranks: [horovod-built-without-framework]

extension-built-for-other-torch:
  outranks: [horovod-no-controller, horovod-built-without-framework]
  signs: ["HorovodVersionMismatchError:"]

gcc-too-old:
  outranks: [horovod-cxx17]

windows-unsupported:
  signs:
    - {text: "[[Microsoft Visual C++ 14.0|cl.exe' failed|WinError 2]]", beside: [horovod]}

cuda-toolkit-missing:
  signs: [Cannot find `nvcc`. `nvcc` is required to build Horovod]

mpi-dev-missing:
  signs:
    - {text: horovod does not find an installed MPI, weak: yes}

nccl-not-found:
  remedy: >-
    torch's wheels bring an NCCL, which installkit builds against. To build Horovod by hand, set
    HOROVOD_NCCL_INCLUDE, HOROVOD_NCCL_LIB and HOROVOD_NCCL_LINK=SHARED.
