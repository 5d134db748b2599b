"""The NVIDIA driver and GPUs."""

from __future__ import annotations

import re
import sys

from installkit.host.search import Search, text_of
from installkit.model.records import dataclass
from installkit.process.run import run

# Ask the driver's library, because drivers before 510 have no `compute_cap` field and some
# containers have no nvidia-smi.
_ASK_LIBCUDA = """
import ctypes, sys
cuda = ctypes.CDLL("libcuda.so.1")
status = cuda.cuInit(0)
if status:
    sys.exit("cuInit failed with CUDA error %d" % status)
count, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
name = ctypes.create_string_buffer(99)
cuda.cuDeviceGetCount(ctypes.byref(count))
for device in range(count.value):
    cuda.cuDeviceGetName(name, 99, device)
    cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), device)
    print("%s, %d.%d, %s" % (name.value.decode(), major.value, minor.value, sys.argv[1]))
"""


@dataclass(frozen=True)
class Gpu:
    name: str
    arch: str


@dataclass(frozen=True)
class Gpus:
    devices: tuple[Gpu, ...] = ()
    driver: str = ""
    problem: str = ""  # there is a GPU, but it cannot be used

    @property
    def present(self) -> bool:
        return bool(self.devices or self.problem)

    @property
    def archs(self) -> list[str]:
        return sorted({gpu.arch for gpu in self.devices}, key=float)


def parse_gpus(output: str) -> Gpus:
    """Parse lines of `name, compute capability, driver version`."""
    rows = re.findall(r"(?m)^([^\n]{1,200}), ([0-9]{1,3}\.[0-9]), ([0-9.]{0,20})\r?$", output)
    return Gpus(tuple(Gpu(name, arch) for name, arch, _ in rows), rows[0][2] if rows else "")


def parse_kernel_driver(text: str) -> str:
    found = re.search(r"NVRM version:.{0,100}? ([0-9]{3,4}\.[0-9.]+) ", text)
    return found[1] if found else ""


def find_gpus(search: Search) -> Gpus:
    if search.env.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return Gpus()
    complaint = ""
    for program in search.on_path("nvidia-smi")[:1]:
        query = "--query-gpu=name,compute_cap,driver_version"
        outcome = run([program, query, "--format=csv,noheader"], env=search.env)
        if outcome.ok and (gpus := parse_gpus(outcome.output)).devices:
            return gpus
        if "No devices were found" in outcome.output:
            return Gpus()
        complaint = " ".join(outcome.output.split())[:300] or f"nvidia-smi {outcome.ending}"
    if not search.matching("dev/nvidia[0-9]*"):
        # A login node often has nvidia-smi and no GPU. A version mismatch, though, means that a
        # kernel module is loaded.
        return Gpus(problem=complaint if "mismatch" in complaint else "")
    driver = parse_kernel_driver(text_of(search.root / "proc/driver/nvidia/version"))
    outcome = run([sys.executable, "-I", "-c", _ASK_LIBCUDA, driver], env=search.env)
    if (gpus := parse_gpus(outcome.output)).devices:
        return gpus
    return Gpus(driver=driver, problem=complaint or outcome.last_line)
