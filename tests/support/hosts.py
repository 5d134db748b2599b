"""Made-up hosts for testing choices and parsers: scripts that answer as the real tools do."""

import shlex

from installkit.host.facts import Host
from installkit.host.search import Search

HEADERS = ("cuda_runtime.h", "cuda_runtime_api.h", "cublas_v2.h", "cusparse.h", "cusolverDn.h")


class MadeUpHost:
    def __init__(self, root, prefix=None):
        self.root, self.prefix = root, prefix or root / "env"
        self.site = next(self.prefix.glob("lib/python3*/site-packages"), self.prefix / "site")
        self.env = {"PATH": str(root / "usr/bin"), "HOME": str(root / "home")}

    def file(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def program(self, name, script):
        path = self.file(name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def gcc(self, version, name="usr/bin/g++"):
        macros = zip(("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"), version.split("."))
        return self.program(
            name, "\n".join(f"echo '#define {macro} {number}'" for macro, number in macros)
        )

    def cuda(self, version, newest_gcc=15, archs=(70, 80, 90), folder=None, headers=HEADERS):
        home = folder or f"usr/local/cuda-{version}"
        codes = " ".join(f"sm_{arch}" for arch in archs)
        self.program(
            f"{home}/bin/nvcc",
            f"echo 'Cuda compilation tools, release {version}, V{version}.89'; echo {codes}",
        )
        self.file(
            f"{home}/include/crt/host_config.h",
            f"#if __GNUC__ > {newest_gcc}\n#error unsupported\n",
        )
        for name in (
            *(f"include/{header}" for header in headers),
            "lib64/libcudart.so",
            "lib64/libcurand.so",
        ):
            self.file(f"{home}/{name}")
        return self.root / home

    def gpus(self, *archs, driver="580.65.06", held=(), mode="Default"):
        """`held` has the numbers of the GPUs whose memory another process has taken."""
        uuids = [self.uuid(number) for number in range(len(archs))]
        listing = [f"NVIDIA Test, {arch}, {driver}, {id}" for arch, id in zip(archs, uuids)]
        memory = ["100, 81000" if number in held else "81000, 0" for number in range(len(archs))]
        use = [f"{id}, {mebibytes}, {mode}" for id, mebibytes in zip(uuids, memory)]
        answers = {"*memory.free*": use, "*compute-apps*": [uuids[n] for n in held], "*": listing}
        cases = "".join(
            f"{query}) printf '%s\\n' {shlex.join(lines)};; " for query, lines in answers.items()
        )
        self.program("usr/bin/nvidia-smi", f'case "$1" in {cases}esac')

    @staticmethod
    def uuid(number):
        return f"GPU-{number}bcdef01-2345-6789-abcd-ef0123456789"

    def nccl(self, folder, version="2.18.3", lib="lib"):
        macros = zip(("MAJOR", "MINOR", "PATCH"), version.split("."))
        self.file(
            f"{folder}/include/nccl.h",
            "".join(f"#define NCCL_{name} {number}\n" for name, number in macros),
        )
        return self.file(f"{folder}/{lib}/libnccl.so.2").parent.parent

    def mpi(self, folder="usr", kind="openmpi", header_kind=None, wrappers=True):
        banner = (
            "mpirun (Open MPI) 4.1.4"
            if kind == "openmpi"
            else "HYDRA build details:\n Version: 4.2.0"
        )
        self.program(f"{folder}/bin/mpirun", f"echo '{banner}'")
        self.file(f"{folder}/lib/libmpi.so.{40 if kind == 'openmpi' else 12}")
        if wrappers:
            macro = "OPEN_MPI" if (header_kind or kind) == "openmpi" else "MPICH_VERSION"
            self.file(f"{folder}/include/mpi.h", f"#define {macro} 1\n")
            for name in ("mpicc", "mpicxx"):
                self.program(
                    f"{folder}/bin/{name}", f"echo gcc -I{self.root}/{folder}/include -lmpi"
                )

    def package(self, name, version, files=None):
        self.file(
            self.site / f"{name.replace('-', '_')}-{version}.dist-info/METADATA", f"Name: {name}\n"
        )
        for path, text in (files or {}).items():
            self.file(self.site / name / path, text)

    def torch(self, version, cuda=None, code=""):
        standard = 14 if version < "2.1" else 17
        self.package("torch", version, torch_files(version, cuda, standard, code))

    @property
    def search(self):
        return Search(self.env, self.prefix, (self.site,), self.root)

    @property
    def facts(self):
        return Host(self.search)


def with_gpus(world, *archs, **options):
    """Put a made-up nvidia-smi first on the world's PATH. Call again to change what it says."""
    host = MadeUpHost(world.folder / "host", world.prefix)
    host.gpus(*archs, **options)
    world.env["PATH"] = f"{host.env['PATH']}:{world.env['PATH']}"
    if world.env.get("CUDA_VISIBLE_DEVICES") == "":
        del world.env["CUDA_VISIBLE_DEVICES"]
    return host


def torch_files(version, cuda=None, standard=17, code=""):
    """Enough of torch to be read, and to pass for working."""
    number = "class Sum:\n    mul = sum = lambda self, *_: self\n    item = lambda self: 90\n"
    functions = "float32 = None\narange = ones = lambda *_, **__: Sum()\n"
    return {
        "__init__.py": f"from . import version\n{number}{functions}{code}\n",
        "version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\n",
        "include/ATen/ATen.h": f"#if __cplusplus < 20{standard}03L\n#error too old\n",
        "utils/__init__.py": "",
        "utils/cpp_extension.py": "def _get_cuda_arch_flags(): pass\n",
    }
