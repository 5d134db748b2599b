"""Short trial builds, which fail at once where the real build would fail in minutes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from installkit.builder.toolset import Toolset
from installkit.core.process.log import Log
from installkit.core.process.parallel import run_parallel
from installkit.core.process.run import Argv, Outcome
from installkit.diagnose.failures import diagnose_failure
from installkit.diagnose.first_error import first_error
from installkit.host.mpi import cuda_switches
from installkit.host.search import first_file
from installkit.toolchain.archs import base_arch
from installkit.toolchain.choice import Objection

_SECONDS = 180
# ATen's CUDA context includes all of these, so every torch extension needs them.
_TORCH_CUDA_HEADERS = ("cuda_runtime_api.h", "cublas_v2.h", "cusparse.h", "cusolverDn.h")
_PLAIN_CXX = "#include <string>\nstd::string trial(int n) { return std::to_string(n); }\n"
_TORCH_CXX = (
    "#include <c10/util/Exception.h>\nconst char* trial(const c10::Error& e) { return e.what(); }\n"
)
_CUDA = """#include <functional>
#include <cuda_fp16.h>
__global__ void twice(__half* x) { x[0] = __float2half(2 * __half2float(x[0])); }
void trial(__half* x) { twice<<<1, 1>>>(x); }
"""
_MPI = """#include <mpi.h>
#include <stdio.h>
extern "C" int MPIX_Query_cuda_support(void) __attribute__((weak));
int main(int argc, char** argv) {
  int size;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("size=%d\\n", size);
  if (argc > 1 && MPIX_Query_cuda_support) printf("cuda=%d\\n", MPIX_Query_cuda_support());
  return MPI_Finalize();
}
"""


def objection_from(outcome: Outcome, what: str, cause: str) -> Objection:
    root = diagnose_failure(what, outcome, cause)[0]
    reason = first_error(outcome.output.splitlines()) or outcome.last_line
    return Objection(root.id, f"{what} failed: {reason}")


class Trial:
    def __init__(self, toolset: Toolset, base: Mapping[str, str], folder: Path, log: Log) -> None:
        self.tools = toolset
        self.folder = folder / f"trial-{os.urandom(4).hex()}"
        self.folder.mkdir()
        self.env = toolset.environment(base, self.folder)
        self.log = log

    def _attempt(self, what: str, cause: str, argv: Argv) -> Objection | None:
        outcome = self.log.run(argv, env=self.env, cwd=self.folder, timeout=_SECONDS, live=False)
        return None if outcome.ok else objection_from(outcome, what, cause)

    def _source(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return name

    def compiler(self) -> Objection | None:
        return next(filter(None, run_parallel([self._cxx, self._nvcc])), None)

    def _cxx(self) -> Objection | None:
        torch = self.tools.torch
        argv = [self.env["CXX"], "-shared", "-fPIC", "-o", "cxx.so"]
        if torch and torch.folder:
            argv.append(f"-std=c++{torch.cxx_standard}")
            argv.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.cxx11_abi)}")
            argv += [f"-I{torch.folder}/include", self._source("t.cc", _TORCH_CXX)]
            argv += [f"-L{torch.folder}/lib", "-lc10"]
            return self._attempt("a trial build against torch", "toolchain-trial-failed", argv)
        argv.append(self._source("t.cc", _PLAIN_CXX))
        return self._attempt("a trial build", "cxx-compiler-missing", argv)

    def _nvcc(self) -> Objection | None:
        if not self.tools.toolkit:
            return None
        argv = [str(self.tools.toolkit.nvcc), "-ccbin", self.env["CXX"]]
        argv += ["-std=c++14", "-Xcompiler=-fPIC"]
        argv += [f"-arch=sm_{base_arch(arch).replace('.', '')}" for arch in self.tools.archs[-1:]]
        argv += ["-c", self._source("t.cu", _CUDA), "-o", "cuda.o"]
        if objection := self._attempt("a trial compile with nvcc", "toolchain-trial-failed", argv):
            return objection
        link = [self.env["CXX"], "-shared", "cuda.o", "-lcudart", "-o", "cuda.so"]
        return self._attempt("a trial link with CUDA's runtime", "cuda-libs-not-on-link-path", link)

    def library(self, header: str, name: str) -> Objection | None:
        argv = [self.env.get("CXX", "c++"), "-shared", "-fPIC", "-o", "library.so"]
        argv += [self._source("library.cc", f"#include <{header}>\n"), f"-l{name}"]
        return self._attempt(f"a trial build with -l{name}", "library-missing", argv)

    def mpi(self, launch_env: Mapping[str, str], *, on_gpu: bool = False) -> Objection | None:
        """Build with the wrapper's flags, and start two ranks with the launcher.

        With `on_gpu`, the ranks also ask their MPI whether it takes GPU memory.
        """
        mpi = self.tools.mpi
        assert mpi and mpi.library
        argv = [self.env["CXX"], "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
        argv += [self._source("mpi.cc", _MPI), *mpi.flags]
        argv += ["-o", "ranks", "-Xlinker", f"-rpath={mpi.library.parent}"]
        if objection := self._attempt("a trial build with MPI", "mpi-cxx-test-fails", argv):
            return objection
        launch = [*mpi.command("2", launch_env), "./ranks"]
        if on_gpu:
            launch, launch_env = [*launch, "cuda"], {**launch_env, **cuda_switches(mpi.kind)}
        outcome = self.log.run(launch, env=launch_env, cwd=self.folder, timeout=60, live=False)
        if not outcome.ok:
            return objection_from(outcome, "starting two ranks", "mpi-unusable")
        if outcome.output.count("size=2") != 2:
            reason = "its launcher starts ranks that do not see each other"
            return Objection("mpi-launcher-mismatch", reason)
        if "cuda=0" in outcome.output:
            reason = "it was built with CUDA support, but says that it has none when it runs"
            return Objection("mpi-not-cuda-aware", reason)
        return None


def missing_cuda_headers(toolset: Toolset) -> Objection | None:
    torch_has_wheels_to_come = toolset.torch and not toolset.torch.folder
    wanted = ["crt/host_config.h", *(() if torch_has_wheels_to_come else _TORCH_CUDA_HEADERS)]
    if missing := [name for name in wanted if not first_file(toolset.cuda_includes(), name)]:
        return Objection("cuda-dev-headers-missing", f"it lacks {', '.join(missing)}")
    return None
