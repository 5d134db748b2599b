"""A healthy made-up host, and one way to give it each cause that `doctor` can detect."""

import resource

from installkit.target import storage
from tests.support.hosts import MadeUpHost, torch_files

DEEPSPEED = {"__init__.py": "", "git_version_info.py": "installed_ops = {}\n"}
OP_FAILING = "class Op:\n    def load(self, verbose): raise ImportError({!r})\nALL_OPS = {{'cpu_adam': Op()}}\n"


class Ward(MadeUpHost):
    def __init__(self, world, monkeypatch):
        super().__init__(world.folder, world.prefix)
        self.monkeypatch, self.target = monkeypatch, {}
        self.gcc("12.2.0", "usr/bin/c++")
        self.gpus("8.0")
        self.env["CUDA_HOME"] = str(self.cuda("12.4", 13))
        self.torch("2.4.0+cu124", "12.4")
        self.package("deepspeed", "0.20.3", DEEPSPEED)
        self.mpi()
        self.file("sys/class/net/eth0/up")
        for name in ("ninja", "ssh"):
            self.program(f"usr/bin/{name}", "")

    def set(self, **variables):
        self.env |= {name: str(value) for name, value in variables.items()}

    def remove(self, *names):
        for name in names:
            (self.root / name).unlink()

    def raising(self, package, message, file="__init__.py"):
        self.file(self.site / package / file, f"raise ImportError({message!r})\n")

    def broken_op(self, message):
        self.file(
            self.site / "deepspeed/git_version_info.py", "installed_ops = {'cpu_adam': True}\n"
        )
        self.file(self.site / "deepspeed/ops/op_builder/all_ops.py", OP_FAILING.format(message))

    def horovod(self, extension=True, gloo=True):
        functions = f"gloo_built = lambda: {gloo}\nmpi_built = nccl_built = lambda: False\n"
        self.package("horovod", "0.28.1", {"__init__.py": "", "torch/mpi_ops.py": functions})
        if extension:
            self.file(self.site / "horovod/torch/mpi_lib_v2.so")

    def mpi4py(self, library="libopen-pal.so.40"):
        code = f"import mmap\nfile = open({str(self.file(library, 'x'))!r}, 'r+b')\nkept = mmap.mmap(file.fileno(), 0)\n"
        self.package("mpi4py", "4.1.2", {"__init__.py": "class rc: pass\n", "MPI.py": code})

    def receipt(self, inputs=None, **facts):
        data = {
            "package": "deepspeed",
            "version": "0.20.3",
            "install_id": "1",
            "inputs": inputs or {},
        }
        storage.save(
            self.prefix / ".installkit/packages/deepspeed.json",
            {**data, "facts": {name.replace("_", "."): value for name, value in facts.items()}},
        )

    def toolkit(self, version, torch, gcc="12.2.0", **options):
        self.set(CUDA_HOME=self.cuda(version, folder="other-cuda", **options))
        self.package("torch", torch, torch_files(torch, version))
        self.gcc(gcc, "usr/bin/c++")

    def little_room(self):
        self.file("dev/shm/there")
        self.monkeypatch.setattr(
            "shutil.disk_usage", lambda _: type("Usage", (), {"free": 64_000_000})
        )

    def newer_libstdcxx(self):
        self.file("usr/lib/libstdc++.so.6", "GLIBCXX_3.4.26\0")
        compiler = self.root / "usr/bin/c++"
        newer = self.file("gcc/libstdc++.so.6", "GLIBCXX_3.4.30\0")
        compiler.write_text(f"{compiler.read_text()}echo {newer}\n")

    def conda_linker(self):
        self.target["link_command"] = "gcc -B /conda/compiler_compat -shared"
        self.program(
            "usr/bin/mpicc",
            f'case "$1" in -B) echo compiler_compat/ld: failed; exit 1;; esac; echo gcc -I{self.root}/usr/include',
        )


CASES = {
    "driver-library-mismatch": lambda w: w.program(
        "usr/bin/nvidia-smi", "echo Driver/library version mismatch; exit 18"
    ),
    "driver-too-old": lambda w: w.gpus("8.0", driver="470.42.01"),
    "fabric-manager-down": lambda w: w.raising("torch", "Error 802: system not yet initialized"),
    "torch-cpu-only": lambda w: w.torch("2.4.0+cpu"),
    "no-kernel-image": lambda w: w.receipt(cuda_archs="9.0"),
    "torch-unknown-cuda-arch": lambda w: w.raising(
        "torch", "Unknown CUDA arch (12.0) or GPU not supported", "utils/cpp_extension.py"
    ),
    "no-gpu-visible-at-build": lambda w: w.remove("usr/bin/nvidia-smi"),
    "nccl-p2p-hang": lambda w: (
        w.gpus("8.0", "8.0"),
        w.file("sys/bus/pci/drivers/nvidia/0/iommu_group/type", "DMA-FQ"),
    ),
    "nccl-older-than-torch": lambda w: [
        w.package(f"nvidia-nccl-cu{major}", "2.20") for major in (11, 12)
    ],
    "nccl-built-for-other-cuda": lambda w: w.set(NCCL_HOME=w.nccl("nccl_2.8+cuda11.0")),
    "nccl-wrong-interface": lambda w: w.set(NCCL_SOCKET_IFNAME="ib0"),
    "cuda-toolkit-missing": lambda w: w.env.pop("CUDA_HOME"),
    "cuda-home-malformed": lambda w: w.set(CUDA_HOME=f":{w.env['CUDA_HOME']}"),
    "cuda-home-without-nvcc": lambda w: w.set(CUDA_HOME=w.prefix),
    "cuda-torch-mismatch": lambda w: w.set(CUDA_HOME=w.cuda("11.8")),
    "nvcc-too-old-for-gpu": lambda w: w.gpus("12.0"),
    "cuda-dev-headers-missing": lambda w: w.remove("usr/local/cuda-12.4/include/cusolverDn.h"),
    "cuda-libs-not-on-link-path": lambda w: w.remove("usr/local/cuda-12.4/lib64/libcurand.so"),
    "gcc-too-new-for-nvcc": lambda w: w.gcc("14.1.0", "usr/bin/c++"),
    "nvcc-gcc11-std-function": lambda w: w.toolkit("11.5", "1.11.0", "11.4.0"),
    "nvcc-pybind11-cast": lambda w: w.toolkit("12.1", "2.1.2"),
    "cxx-compiler-missing": lambda w: w.remove("usr/bin/c++"),
    "gcc-too-old": lambda w: w.gcc("4.8.5", "usr/bin/c++"),
    "python-headers-missing": lambda w: w.target.update(headers=w.root),
    "glibcxx-too-old": Ward.newer_libstdcxx,
    "conda-compiler-compat-ld": Ward.conda_linker,
    "ninja-missing": lambda w: w.remove("usr/bin/ninja"),
    "libaio-missing": lambda w: (
        w.set(DS_BUILD_AIO=1),
        w.program("usr/bin/c++", 'echo "#define __GNUC__ 12"; test "$1" != -shared'),
    ),
    "cmake4-old-minimum": lambda w: (
        w.horovod(False),
        w.program("usr/bin/cmake", "echo cmake version 4.0.1"),
    ),
    "horovod-cxx17": lambda w: w.horovod(False),
    "horovod-missing-includes": lambda w: (w.horovod(False), w.gcc("13.2.0", "usr/bin/c++")),
    "build-isolation-hides-torch": lambda w: (w.horovod(False), w.package("pip", "25.3")),
    "horovod-built-without-framework": lambda w: w.horovod(False),
    "horovod-no-controller": lambda w: w.horovod(gloo=False),
    "nvjitlink-shadowed": lambda w: w.raising(
        "torch", "libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4"
    ),
    "mkl-ijit-symbol": lambda w: w.raising(
        "torch", "libtorch_cpu.so: undefined symbol: iJIT_NotifyEvent"
    ),
    "setuptools-pkg-resources": lambda w: w.raising(
        "torch", "No module named 'pkg_resources'", "utils/cpp_extension.py"
    ),
    "deepspeed-too-old-for-torch": lambda w: w.raising(
        "deepspeed", "cannot import name 'log' from 'torch.distributed.elastic.agent.server.api'"
    ),
    "pydantic2-old-deepspeed": lambda w: w.raising(
        "deepspeed", "'FieldInfo' object has no attribute 'required'"
    ),
    "numpy2-old-deepspeed": lambda w: w.raising(
        "deepspeed", "cannot import name 'BUFSIZE' from 'numpy'"
    ),
    "triton-no-gpu-import": lambda w: w.raising(
        "deepspeed", "0 active drivers ([]). There should only be one."
    ),
    "extension-built-for-other-torch": lambda w: w.receipt({"torch": "2.3.0"}),
    "cxx11-abi-mismatch": lambda w: w.broken_op(
        "undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs"
    ),
    "prebuilt-op-missing-curand": lambda w: w.broken_op("undefined symbol: curandCreateGenerator"),
    "cpu-illegal-instruction": lambda w: w.file(
        w.site / "deepspeed/__init__.py", "import os; os.kill(os.getpid(), 4)"
    ),
    "ops-silently-not-prebuilt": lambda w: w.set(DS_BUILD_CPU_ADAM=1),
    "libmpi-not-loadable": lambda w: (
        w.mpi4py(),
        w.raising("mpi4py", "libmpi.so.12: cannot open shared object file", "MPI.py"),
    ),
    "mpi-dev-missing": lambda w: w.remove("usr/include/mpi.h"),
    "mpi-wrapper-compiler-missing": lambda w: w.program(
        "usr/bin/mpicc", f'echo gcc -I{w.root}/usr/include; test "$1" = -show'
    ),
    "mpi-launcher-mismatch": lambda w: w.mpi4py("libmpi.so.12"),
    "mpi-run-as-root": lambda w: (
        w.mpi4py(),
        w.monkeypatch.setattr("installkit.engine.doctor.default_mpi._is_root", lambda: True),
    ),
    "mpi-ssh-agent-missing": lambda w: (w.mpi4py(), w.remove("usr/bin/ssh")),
    "mpi-not-enough-slots": lambda w: (
        w.mpi4py(),
        w.gpus("8.0", "8.0"),
        w.file("proc/self/cgroup", "0::/"),
        w.file("sys/fs/cgroup/cpu.max", "1 1"),
    ),
    "shm-too-small": Ward.little_room,
    "disk-or-tmp-full": Ward.little_room,
    "memlock-limit": lambda w: (
        w.file("dev/infiniband/uverbs0"),
        w.monkeypatch.setattr(resource, "getrlimit", lambda _: (65536, 65536)),
    ),
    "jit-stale-lock": lambda w: w.file("home/.cache/torch_extensions/py311_cu124/fused_adam/lock"),
    "jit-cache-not-writable": lambda w: w.set(TORCH_EXTENSIONS_DIR=w.file("a-file") / "below"),
    "triton-cache-on-nfs": lambda w: (
        w.package("triton", "3.1"),
        w.file("proc/mounts", f"a / ext4 rw\nb {w.root}/home nfs4 rw\n"),
    ),
}
