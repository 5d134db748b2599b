cxx-compiler-missing:
  summary: There is no working C++ compiler
  signs:
    - "[[cannot execute|error trying to exec]] 'cc1plus'"
    - Command '['which', '[[c++|g++]]']' returned non-zero
    - "unable to execute '...[[gcc|g++|c++]]': No such file or directory"
    - "command '...[[gcc|g++|c++]]' failed: No such file or directory"
    - "No such file or directory: '[[g++|c++|gcc|x86_64-linux-gnu-gcc]]'"
    - "[[/bin/sh: 1|/bin/sh|bash]]: [[c++|g++|gcc]]: [[not found|command not found]]"
    - No CMAKE_CXX_COMPILER could be found
    - CMAKE_CXX_COMPILER not set, after EnableLanguage
    - Failed to find C compiler. Please specify via CC
    - Failed to preprocess host compiler properties
    - No working C++ compiler found
    - no acceptable C compiler found
    - Could not find compiler set in environment variable [[CXX|CC]]
  lacks:
    - {kind: program, owner: compiler}
  outranks: [libaio-missing, mpi-dev-missing]
  remedy: Install g++ (gcc-c++ on RHEL), or let installkit fetch conda-forge's, which needs no root.
  actions:
    - apply: {}

gcc-too-old:
  summary: The C++ compiler in use is too old for torch's headers
  signs:
    - "[[We need GCC {needed_version} or later|too old version of GCC]]"
    - You need C++14 to compile PyTorch
    - C++14 or later compatible compiler is required
    - flag is not supported with the configured host compiler
    - unrecognized [[command line|command-line]] option '-std=[[c|gnu]]++[[14|17|20]]'
    - is less than the minimum required version by CUDA
    - requires the language dialect "CXX[[14|17|20]]"
    - "'for' loop initial declarations are only allowed in C99"
    - unrecognized [[command line|command-line]] option '-std=c++11'
    - "[[GCC|g++]] [[version must be|version has to be]] at least"
    - text: Your compiler (...++ {gcc_version}) may be ABI-incompatible with PyTorch
      weak: yes
    - text: Your compiler ... may be ABI-incompatible with PyTorch
      weak: yes
      beside: [Error building extension]
  lacks:
    - {kind: header, owner: libstdc++}
  remedy: >-
    Load a newer gcc and g++ ({needed_version|9} or later; devtoolset on CentOS 7), and set CXX:
    builds run `c++`, which may not be the `gcc` that you checked. installkit picks one that suits,
    or fetches it.
  actions: [c++ --version]

gcc-too-new-for-nvcc:
  summary: nvcc's host compiler is newer than the gcc {newest_version|version} that it accepts
  signs:
    - unsupported GNU version! gcc versions later than {newest_version}
    - unsupported GNU version
    - is greater than the maximum required version by CUDA
    - gcc versions later than {newest_version} are not supported
  remedy: >-
    Set CC and CXX to an older gcc, or use a newer toolkit. installkit picks such a pair, or fetches
    the compiler.
  actions: ["micromamba create -y -p ~/gcc -c conda-forge gxx_linux-64={newest_version}"]

nvcc-gcc11-std-function:
  summary: >-
    nvcc 11.5 and early 11.6 cannot parse gcc 11's headers, although they list it as supported
  signs:
    - "std_function.h:...error: parameter packs not expanded"
    - std_function.h:...参数包
  remedy: >-
    Use g++ 10 as the host compiler, or CUDA 11.7 or newer. installkit's trial compile moves on to
    the next compiler.
  actions: [export CC=gcc-10 CXX=g++-10]

nvcc-pybind11-cast:
  summary: nvcc 12.0 to 12.2 cannot parse this pybind11 with gcc 12
  signs: ["cast.h:...error: expected template-name before '<' token"]
  remedy: Use CUDA 12.3 or newer, gcc 11, or a torch with a newer pybind11.

nvcc-newer-glibc:
  summary: CUDA's headers declare rsqrt, sinpi or cospi differently from this newer glibc
  signs:
    - exception specification is incompatible with that of previous function
      "[[rsqrt|rsqrtf|sinpi|sinpif|cospi|cospif]]"
  remedy: >-
    Make the toolkit's headers system headers, as installkit's builds do, or use CUDA 13.2 or newer.
    Another gcc will not help.
  actions:
    - export CPLUS_INCLUDE_PATH="${CUDA_HOME:-/usr/local/cuda}/include${CPLUS_INCLUDE_PATH:+:$CPLUS_INCLUDE_PATH}"

compiler-oom-killed:
  summary: The compiler was killed for lack of memory
  signs:
    - Killed signal terminated program
    - Killed ... cc1plus
    - "internal compiler error: Killed"
    - "[[virtual memory exhausted|cc1plus: out of memory allocating]]"
    - "nvcc error : '...' died due to signal 9"
    - "FAILED: [code=137]"
    - "[[ptxas|cicc|cudafe++]]' died due to signal 9"
    - "[[LLVM ERROR: out of memory|catastrophic error: out of memory|ptxas fatal: Memory allocation failure]]"
    - {text: "Killed ninja: build stopped", weak: yes}
  remedy: Each compiler needs about 2.5 GB. Use fewer jobs, or ask the scheduler for more memory.
  actions: [export MAX_JOBS=1]

python-headers-missing:
  summary: This Python has no development headers
  signs:
    - "[[Python|pyconfig]].h: No such file or directory"
    - "'Python.h' file not found"
  lacks:
    - {kind: header, owner: python}
  outranks: [mpi-dev-missing]
  remedy: >-
    Install its -dev package (python3-dev, or python3-devel on RHEL), or use a Python from conda,
    pyenv or uv.

glibcxx-too-old:
  summary: >-
    Python loads a libstdc++ without GLIBCXX {glibcxx_version|symbols}, which the compiler used
  signs:
    - version `GLIBCXX_{glibcxx_version}' not found
    - version `CXXABI_...' not found
  lacks:
    - {kind: version symbol, owner: libstdc++}
  remedy: >-
    In a conda environment, update its C++ runtime. installkit's builds link the newer parts
    statically.
  actions:
    - conda-install: [-c, conda-forge, libstdcxx-ng]

conda-compiler-compat-ld:
  summary: conda's own linker cannot see the libraries that the system's MPI depends on
  signs:
    - "compiler_compat/ld: ...[[libmpi|libmpich]].so...: undefined reference to"
    - "compiler_compat/ld: ...[[libmpi|libmpich]].so...未定义的引用"
    - "compiler_compat/ld: warning: ..., needed by ...[[libmpi|libmpich]].so"
    - {text: "[[libmpi|libmpich]].so: undefined reference to", beside: [compiler_compat]}
    - {text: Cannot link MPI programs, beside: [compiler_compat/ld]}
    - "compiler_compat/ld: cannot find [[/lib64|/usr/lib64]]/lib[[pthread|c]]"
  outranks: [mpi-dev-missing, mpi-cxx-test-fails]
  remedy: >-
    Build with the system's linker, as installkit does, or install conda-forge's build of the
    package.
  actions:
    - apply: {}

ninja-missing:
  summary: There is no `ninja` on PATH, perhaps although its package is installed
  signs:
    - Ninja is required to load C++ extension...
    - due to ninja not being installed
    - "No such file or directory: 'ninja'"
    - "Permission denied: 'ninja'"
    - unable to find a build program corresponding to "Ninja"
  lacks:
    - {kind: program, name: (^|/)ninja$}
  outranks: [cxx-compiler-missing]
  remedy: >-
    Activate the environment on every node, or prebuild the ops so that nothing needs Ninja at run
    time.
  actions:
    - pip-install: [ninja]

cmake4-old-minimum:
  summary: CMake 4 refuses a project that declares a minimum below 3.5
  signs: [Compatibility with CMake < 3.5 has been removed]
  remedy: Set the variable below, or use CMake 3. installkit's recipes set it where it is needed.
  actions: [export CMAKE_POLICY_VERSION_MINIMUM=3.5]

cxx11-abi-mismatch:
  summary: The extension and torch were built with different C++ ABIs
  signs:
    - text: "undefined symbol: _Z{symbol}[[__cxx11|RKSs|ESs]]..."
      holds: {symbol: ^\w*(3c10|2at|5torch|6caffe2)\w*$}
    - "undefined symbol: _Z...c10...B5cxx11"
  lacks:
    - {kind: symbol, owner: torch tensorflow, name: '__cxx11|B5cxx11|[EK]Ss'}
  outranks: [extension-built-for-other-torch]
  remedy: >-
    Rebuild the extension against the installed torch, past any cached wheel. A changed torch
    version can look the same.
  actions:
    - run: python -c 'import torch; print(torch.compiled_with_cxx11_abi())'

cpu-illegal-instruction:
  summary: A binary uses instructions that this CPU lacks
  signs:
    - Illegal instruction [[(core dumped)|(4)]]
    - "[[Signal|Fatal Python error]]: Illegal instruction"
    - "[[exited on|Caught|terminated with|Received]] signal 4"
    - "[[Signal 4 (SIGILL)|signal SIGILL|exits with return code = -4|Illegal instruction (signal
      4)]]"
    - text: Illegal instruction
      weak: yes
      without: [an illegal instruction was encountered, CUDA, Warp]
  remedy: >-
    Rebuild on this node, or for the oldest one. Clear a JIT cache that nodes of different kinds
    share.
  actions:
    - apply: {settings: {cpu_arch: x86-64-v2}}

windows-unsupported:
  summary: This is native Windows, where Linux-only packages and ops do not build
  signs:
    - text: >-
        [[CMAKE_CXX_COMPILER not set|Unable to pre-compile async_io|Unable to pre-compile
        sparse_attn]]
      beside: [NMake, AppData, C:Users, win-amd64, LNK1181]
    - "Cannot open include file: '[[unistd|libaio|sys/mman|dlfcn]].h'"
    - "LNK1181: ...[[aio|cufile]].lib"
    - No module named 'fcntl'
    - text: "[[No matching distribution found for|no wheels with a matching...]] [[triton|nvidia-nccl|uvloop|vllm]]"
      beside: [AppData, win_amd64, C:Users]
  outranks: [version-not-found, libaio-missing, cxx-compiler-missing, op-needs-optional-dependency, mpi-dev-missing]
  remedy: Work in WSL 2, or use one of the package's own Windows wheels.
  actions: [wsl --install]

gcc-unsuitable:
  summary: The compiler is not a gcc that suits the recipe and torch
  remedy: Load or install one, and name it with --set cxx=PATH if it is not on PATH.

toolchain-trial-failed:
  summary: A small trial build with this compiler or toolkit failed
  note: >-
    The evidence has the compiler's message. Name another with `--set cxx=PATH` or `--set
    cuda_home=DIR`.

toolchain-choice:
  summary: installkit picked one of several compilers, toolkits or libraries
  note: The evidence says why the others were passed over.

toolchain-provided:
  summary: The host lacks a compiler, a toolkit or a CUDA-aware MPI, so installkit fetches one
  remedy: Build tools go into the cache, and an MPI into the environment. To refuse instead, use --set provide=no.
