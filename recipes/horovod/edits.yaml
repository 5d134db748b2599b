# Text here is literal: ${...} is CMake's, not a recipe variable. The KIT_ variables come from horovod.yaml.

# --- To build at all ---

- reason: gcc 13 no longer includes <stdexcept> by way of other headers.
  when: [compiler.version >= 13]
  file: horovod/common/common.h
  old: "#define HOROVOD_COMMON_H\n"
  new: "#define HOROVOD_COMMON_H\n#include <cstdint>\n#include <stdexcept>\n"

- reason: gcc 13 no longer includes <string> by way of other headers.
  when: [compiler.version >= 13, package.version >= 0.21]
  file: horovod/common/group_table.h
  old: "#define HOROVOD_GROUP_TABLE_H\n"
  new: "#define HOROVOD_GROUP_TABLE_H\n#include <cstdint>\n#include <string>\n"

- reason: Newer kernel headers end this struct in a flexible array, which no member may follow.
  when: [package.version < 0.28.1]
  file: third_party/gloo/gloo/common/linux.cc
  old: "  struct {\n    struct ethtool_link_settings req;\n    __u32 link_mode_data[link_mode_data_nwords];"
  new: "  union {\n    char room[sizeof(ethtool_link_settings) + 4 * link_mode_data_nwords];\n    ethtool_link_settings req;"

- reason: gcc 12 no longer includes <array> by way of other headers.
  when: [package.version < 0.28.1, compiler.version >= 12]
  file: third_party/gloo/gloo/transport/tcp/device.cc
  old: "#include <ifaddrs.h>\n"
  new: "#include <array>\n#include <ifaddrs.h>\n"

- reason: The extension is pinned to C++14, and torch's headers demand a newer standard.
  when: [torch.cxx_standard > 14]
  file: horovod/torch/CMakeLists.txt
  old: set(CMAKE_CXX_STANDARD 14)
  new: set(CMAKE_CXX_STANDARD $ENV{KIT_TORCH_CXX_STANDARD})

- reason: Gloo must be C++17 too, or it and the extension each define its constants and cannot be linked.
  when: [torch.cxx_standard > 14, package.version >= 0.23]
  file: CMakeLists.txt
  old: set(CMAKE_CXX_STANDARD 14)
  new: set(CMAKE_CXX_STANDARD 17)

- reason: >-
    Horovod imports torch eight times to learn what we know already, takes any toolkit in sight for a CPU build,
    and reports a setuptools fault as a torch without CUDA.
  when: [package.version >= 0.25]
  file: horovod/torch/CMakeLists.txt
  old: find_package(Pytorch "1.5.0" ${PYTORCH_REQUIRED})
  new: &torch_as_we_know_it |-
    set(PYTORCH_FOUND TRUE)
    set(Pytorch_VERSION "$ENV{KIT_TORCH_VERSION}")
    set(Pytorch_CUDA ${HAVE_CUDA})
    set(Pytorch_CXX11 $ENV{KIT_TORCH_CXX11_ABI})
    set(Pytorch_COMPILE_FLAGS "-D_GLIBCXX_USE_CXX11_ABI=${Pytorch_CXX11}")
    set(Pytorch_INCLUDE_DIRS "$ENV{KIT_TORCH_DIR}/include" "$ENV{KIT_TORCH_DIR}/include/torch/csrc/api/include")
    set(kit_libraries c10 torch torch_cpu torch_python)
    if(HAVE_CUDA)
        list(APPEND kit_libraries c10_cuda torch_cuda)
        list(APPEND Pytorch_LIBRARIES -lcudart)
    endif()
    foreach(kit_library IN LISTS kit_libraries)
        list(APPEND Pytorch_LIBRARIES "$ENV{KIT_TORCH_DIR}/lib/lib${kit_library}.so")
    endforeach()

- reason: Before 0.25 the same search for torch names an older minimum.
  when: [package.version < 0.25]
  file: horovod/torch/CMakeLists.txt
  old: find_package(Pytorch "1.2.0" ${PYTORCH_REQUIRED})
  new: *torch_as_we_know_it

- reason: torch 2.14 must be told whether a bool counts as an integer. It used not to.
  when: [package.version < 0.25, torch.version >= 2.14]
  file: horovod/torch/mpi_ops_v2.cc
  old: isIntegralType(tensor.scalar_type())
  new: isIntegralType(tensor.scalar_type(), false)

- reason: Python 3.12 has no distutils.
  file: horovod/torch/CMakeLists.txt
  old: from distutils.sysconfig import get_python_inc; print(get_python_inc())
  new: import sysconfig; print(sysconfig.get_path('include'))

- reason: horovodrun imports distutils, which Python 3.12 no longer has.
  when: [python.version >= 3.12]
  file: horovod/runner/js_run.py
  old: from distutils.spawn import find_executable
  new: from shutil import which as find_executable

- reason: A CPU build should not try out whichever nvcc is on the host.
  when: [torch.device == cpu, package.version >= 0.24.1]
  file: CMakeLists.txt
  old: "check_language(CUDA)\nif(NOT CMAKE_CUDA_COMPILER)"
  new: "if(FALSE)"

- reason: 0.24.0 tries out nvcc too, in other words.
  when: [torch.device == cpu, package.version == 0.24.0]
  file: CMakeLists.txt
  old: "check_language(CUDA)\n"
  new: ""

- reason: setuptools would download the run-time requirements into the source folder, even offline.
  file: setup.py
  old: require_list if is_build_action() else []
  new: "[]"

- reason: Ninja takes make's VERBOSE=1 for a target.
  file: setup.py
  old: make_args.append('VERBOSE=1')
  new: pass

# Older torches are left alone, so that their proven installs stay valid.
- reason: torch is linked before Gloo, so torch's own newer Gloo is called, and hvd.init crashes.
  when: [package.version < 0.27, torch.version >= 2.11]
  file: horovod/torch/CMakeLists.txt
  old: "list(APPEND PYTORCH_LINKER_LIBS ${Pytorch_LIBRARIES})\n"
  new: ""

- reason: torch is linked last instead.
  when: [package.version < 0.27, torch.version >= 2.11]
  file: horovod/torch/CMakeLists.txt
  old: ${PYTORCH_LINKER_LIBS})
  new: ${PYTORCH_LINKER_LIBS} ${Pytorch_LIBRARIES})

# --- To give the right numbers ---

# This is Horovod's only use of ncclAvg, and grouped allreduces share it. Reducescatter and the
# hierarchical and torus allreduces sum and then scale, as everything does before 0.26.
# NCCL's version is no condition: the library that is loaded may be older than the headers.
- reason: >-
    NCCL before 2.29.7 leaves the last elements of an average over one rank unwritten.
    Over one rank the sum is the average, and NCCL makes it with a plain copy.
  when: [torch.device == cuda, gpu_operations == NCCL, package.version >= 0.26]
  file: horovod/common/ops/nccl_operations.cc
  old: "    ncclOp = ncclAvg;\n"
  new: |2
        auto& members = global_state_->process_set_table.Get(first_entry.process_set_id);
        ncclOp = members.controller->GetSize() > 1 ? ncclAvg : ncclSum;

# --- To work across hosts ---
- reason: >-
    A process set forgets the chosen interface and listens on the host name's address,
    which on Debian and Ubuntu is loopback, so Gloo cannot connect two hosts.
  when: [package.version >= 0.23]
  file: horovod/common/gloo/gloo_context.cc
  old: |2-
      device_attr.iface = gloo_iface_;
      device_attr.ai_family = AF_UNSPEC;
      auto dev = CreateDevice(device_attr);

      global_ctx =
  new: |2-
      device_attr.iface = gloo_iface_ = global_context.gloo_iface_;
      device_attr.ai_family = AF_UNSPEC;
      auto dev = CreateDevice(device_attr);

      global_ctx =

# --- TensorFlow ---
- reason: The XLA ops are optional, and include headers that TensorFlow has moved.
  when: [tensorflow.version >= 2.6, package.version >= 0.23]
  file: horovod/tensorflow/CMakeLists.txt
  old: list(APPEND TF_SOURCES "${PROJECT_SOURCE_DIR}/horovod/tensorflow/xla_mpi_ops.cc")
  new: ""

- reason: TensorFlow no longer exports this function. A stream now gives its own CUDA handle.
  when: [torch.device == cuda, tensorflow.version >= 2.16]
  file: horovod/tensorflow/mpi_ops.cc
  old: "namespace stream_executor {\nnamespace gpu {\nGpuStreamHandle AsGpuStreamValue(Stream* stream);\n"
  new: |
    #include "xla/stream_executor/stream.h"
    namespace stream_executor {
    namespace gpu {
    static GpuStreamHandle AsGpuStreamValue(Stream* stream) {
      return static_cast<GpuStreamHandle>(stream->platform_specific_handle().stream);
    }

- reason: A Keras 3 variable wraps TensorFlow's, and lacks the ref() by which the tape tells its sources apart.
  when: [tensorflow.version >= 2.16, package.version >= 0.26]
  file: horovod/tensorflow/__init__.py
  old: "            gradients = super(self.__class__, self).gradient(target, sources, output_gradients)\n"
  new: |2
                sources = [s if hasattr(s, 'ref') else s.value for s in sources]
                gradients = super(self.__class__, self).gradient(target, sources, output_gradients)

- reason: The broadcast runs in a tf.function, which would take such a variable for a constant.
  when: [tensorflow.version >= 2.16, package.version >= 0.25]
  file: horovod/tensorflow/functions.py
  old: "    if inplace:\n"
  new: "    variables = [var if hasattr(var, 'ref') else var.value for var in variables]\n    if inplace:\n"

# --- Collectives on the GPU through MPI ---

- reason: Scaling runs on a stream that MPI does not wait for, so MPI may read what is not scaled yet.
  when: &mpi_on_gpu [torch.device == cuda, gpu_operations == MPI]
  file: horovod/common/ops/mpi_gpu_operations.cc
  old: "  // Do allreduce.\n"
  new: |2
      gpu_context_->StreamSynchronize(
          gpu_context_->streams[global_state_->current_nccl_stream][first_entry.device]);

- reason: Nor does the framework wait for that stream, so it may read a sum that is not an average yet.
  when: *mpi_on_gpu
  file: horovod/common/ops/mpi_gpu_operations.cc
  old: " entries, buffer_data, buffer_data, num_elements);\n"
  new: |2
     entries, buffer_data, buffer_data, num_elements);
        gpu_context_->StreamSynchronize(
            gpu_context_->streams[global_state_->current_nccl_stream][first_entry.device]);

- reason: Reducescatter scales its result in the same way.
  when: [torch.device == cuda, gpu_operations == MPI, package.version >= 0.27]
  file: horovod/common/ops/mpi_gpu_operations.cc
  old: "                  e.output->shape().num_elements());\n    }\n"
  new: |2
                      e.output->shape().num_elements());
        }
        gpu_context_->StreamSynchronize(
            gpu_context_->streams[global_state_->current_nccl_stream][first_entry.device]);

- reason: >-
    Open MPI copies GPU memory to the host for its other reductions, but MPI_Reduce_scatter adds it up
    in place with the CPU, and crashes. So that copy is made here.
  when: [torch.device == cuda, gpu_operations == MPI, mpi == openmpi, package.version >= 0.27]
  file: horovod/common/ops/mpi_gpu_operations.cc
  old: "  int op = MPI_Reduce_scatter(\n      sendbuf != nullptr ? sendbuf : MPI_IN_PLACE, recvbuf,\n"
  new: &through_host_memory |2
      auto& stream = gpu_context_->streams[global_state_->current_nccl_stream][first_entry.device];
      size_t item_size = mpi_context.GetMPITypeSize(first_entry.tensor->dtype()), items = 0;
      for (int count : recvcounts) items += count;
      std::vector<char> whole(items * item_size);
      std::vector<char> share(recvcounts[process_set.controller->GetRank()] * item_size);
      gpu_context_->MemcpyAsyncD2H(whole.data(), sendbuf ? sendbuf : recvbuf, whole.size(), stream);
      gpu_context_->StreamSynchronize(stream);
      int op = MPI_Reduce_scatter(
          whole.data(), share.data(),

- reason: Before 0.27 that call's buffer has another name.
  when: &older_buffer [torch.device == cuda, gpu_operations == MPI, mpi == openmpi, package.version >= 0.25, package.version < 0.27]
  file: horovod/common/ops/mpi_gpu_operations.cc
  old: "  int op = MPI_Reduce_scatter(\n      sendbuf != nullptr ? sendbuf : MPI_IN_PLACE, buffer_data,\n"
  new: *through_host_memory

- reason: So it gets the name that the copies use.
  when: *older_buffer
  file: horovod/common/ops/mpi_gpu_operations.cc
  old: "  // Do reducescatter.\n"
  new: "  void* recvbuf = buffer_data;\n"

- reason: This rank's share goes back to the GPU.
  when: [torch.device == cuda, gpu_operations == MPI, mpi == openmpi, package.version >= 0.25]
  file: horovod/common/ops/mpi_gpu_operations.cc
  old: "        \"MPI_Reduce_scatter failed, see MPI output for details.\");\n  }\n"
  new: |2
            "MPI_Reduce_scatter failed, see MPI output for details.");
      }
      gpu_context_->MemcpyAsyncH2D(recvbuf, share.data(), share.size(), stream);
      gpu_context_->StreamSynchronize(stream);

- reason: Adasum runs on the CPU. Horovod warns that it copies a GPU's tensor there, but does not, and crashes.
  when: &adasum [frameworks.pytorch == yes, torch.device == cuda, gpu_operations == MPI, package.version >= 0.23]
  file: horovod/torch/mpi_ops_v2.cc
  old: "int DoAllreduce(::torch::Tensor tensor,"
  new: |-
    int DoAllreduceCudaOnCPU(::torch::Tensor, ::torch::Tensor, int, const std::string&, int, double, double, int);
    int DoAllreduceWhereItIs(::torch::Tensor, ::torch::Tensor, int, const std::string&, int, double, double, int);

    int DoAllreduce(::torch::Tensor tensor, ::torch::Tensor output, int divisor, const std::string& name,
                    int op, double before, double after, int process_set) {
      bool needs_cpu = op == ReduceOp::ADASUM && tensor.is_cuda();
      auto reduce = needs_cpu ? DoAllreduceCudaOnCPU : DoAllreduceWhereItIs;
      return reduce(tensor, output, divisor, name, op, before, after, process_set);
    }

    int DoAllreduceWhereItIs(::torch::Tensor tensor,

- reason: So does a grouped Adasum.
  when: *adasum
  file: horovod/torch/mpi_ops_v2.cc
  old: "int DoGroupedAllreduce(const std::vector<::torch::Tensor>& tensors,"
  new: |-
    using Tensors = const std::vector<::torch::Tensor>&;
    int DoGroupedAllreduceCudaOnCPU(Tensors, Tensors, int, const std::string&, int, double, double, int);
    int DoGroupedAllreduceWhereItIs(Tensors, Tensors, int, const std::string&, int, double, double, int);

    int DoGroupedAllreduce(Tensors tensors, Tensors outputs, int divisor, const std::string& name,
                           int op, double before, double after, int process_set) {
      bool needs_cpu = op == ReduceOp::ADASUM && tensors[0].is_cuda();
      auto reduce = needs_cpu ? DoGroupedAllreduceCudaOnCPU : DoGroupedAllreduceWhereItIs;
      return reduce(tensors, outputs, divisor, name, op, before, after, process_set);
    }

    int DoGroupedAllreduceWhereItIs(const std::vector<::torch::Tensor>& tensors,

- reason: Reducescatter goes through the CPU here, and sums its copy of the tensor before that has arrived.
  when: &through_the_cpu
    [frameworks.pytorch == yes, torch.device == cuda, gpu_operations == MPI, mpi_operations == allreduce, package.version >= 0.28]
  file: horovod/torch/mpi_ops_v2.cc
  old: "/*non_blocking=*/true);\n  auto hvd_cpu_tensor = std::make_shared<TorchTensor>(cpu_tensor);\n\n  auto cpu_output = ::torch::empty(\n"
  new: "/*non_blocking=*/false);\n  auto hvd_cpu_tensor = std::make_shared<TorchTensor>(cpu_tensor);\n\n  auto cpu_output = ::torch::empty(\n"

- reason: So does a grouped reducescatter.
  when: *through_the_cpu
  file: horovod/torch/mpi_ops_v2.cc
  old: "    // and record completion event.\n    auto cpu_tensor =\n        tensors[i].to(::torch::Device(::torch::kCPU), /*non_blocking=*/true);"
  new: "    auto cpu_tensor = tensors[i].to(::torch::Device(::torch::kCPU));"

# --- One MPI ---

- reason: CMake would otherwise search for an MPI of its own, whichever launcher is used.
  when: [mpi != none]
  file: CMakeLists.txt
  old: "    find_package(MPI ${MPI_REQUIRED})"
  new: |2-
        set(MPI_CXX_COMPILER "$ENV{KIT_MPI_CXX}" CACHE FILEPATH "")
        set(MPI_C_COMPILER "$ENV{KIT_MPI_CC}" CACHE FILEPATH "")
        add_definitions(-DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX)
        find_package(MPI REQUIRED)

- reason: Open MPI 5 no longer takes these options with one dash, and looks for a program named `none`.
  when: [mpi == openmpi, mpi.major >= 5]
  file: horovod/runner/mpi_run.py
  old: "['-bind-to none', '-map-by slot']"
  new: "['--bind-to none', '--map-by slot']"

- reason: MPICH's launcher calls itself HYDRA, which horovodrun does not recognise.
  when: [mpi == mpich]
  file: horovod/runner/mpi_run.py
  old: "'MPICH' in output"
  new: any(name in output for name in ('MPICH', 'HYDRA'))

# --- To build fast ---

- reason: Debug symbols take a sixth of the time and nine tenths of the size. The optimisation level stays.
  when: [debug == no]
  file: CMakeLists.txt
  old: "# Default Macro"
  new: add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-g0>)

- reason: The kernels are compiled for both C++ ABIs, and only one is linked.
  when: [torch.device == cuda]
  file: CMakeLists.txt
  old: add_subdirectory(horovod/common/ops/cuda)
  new: add_subdirectory(horovod/common/ops/cuda EXCLUDE_FROM_ALL)

- reason: With an old-ABI torch a second Gloo is built, and the first is never linked.
  file: CMakeLists.txt
  old: add_subdirectory(third_party/gloo)
  new: add_subdirectory(third_party/gloo EXCLUDE_FROM_ALL)

- reason: Most of the time goes into parsing the same headers, so the sources are compiled in a few groups.
  file: horovod/torch/CMakeLists.txt
  old: set_target_properties(${PYTORCH_TARGET_LIB} PROPERTIES PREFIX "")
  new: |-
    set_target_properties(${PYTORCH_TARGET_LIB} PROPERTIES PREFIX "" UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    set_source_files_properties(${PYTORCH_SOURCES} PROPERTIES UNITY_GROUP torch)
    set(kit_number 0)
    foreach(kit_source IN LISTS SOURCES)
        math(EXPR kit_number "(${kit_number} + 1) % (($ENV{KIT_JOBS} + 1) / 2)")
        set_source_files_properties(${kit_source} PROPERTIES UNITY_GROUP common${kit_number})
    endforeach()

- reason: It parses torch's whole C++ front end, and uses only tensors and their Python binding.
  when: [torch.version >= 2.3]
  file: horovod/torch/adapter_v2.h
  old: "#include <torch/extension.h>\n#include <torch/torch.h>"
  new: "#include <torch/csrc/utils/pybind.h>\n#include <torch/types.h>"

- reason: It parses torch's whole C++ front end, and uses only tensors and their Python binding.
  when: [torch.version >= 2.3]
  file: horovod/torch/mpi_ops_v2.cc
  old: "#include <torch/extension.h>\n#include <torch/torch.h>"
  new: "#include <torch/csrc/utils/pybind.h>\n#include <torch/types.h>"
