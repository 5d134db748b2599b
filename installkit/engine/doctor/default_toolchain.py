"""The compiler and toolkit that a JIT build, or one by hand, would take. They meet the objections that apply makes."""

from __future__ import annotations

import os
from collections.abc import Iterator

from installkit.build.toolset import Toolset
from installkit.engine.doctor.patient import Patient
from installkit.host.cuda import Toolkit
from installkit.host.search import first_file
from installkit.model.findings import Finding
from installkit.model.versions import release
from installkit.process.run import run
from installkit.toolchain.compiler import CompilerNeeds
from installkit.toolchain.cuda import ToolkitNeeds

_HEADERS = ("cuda_runtime_api.h", "cublas_v2.h", "cusparse.h", "cusolverDn.h")


def _working_toolkit(patient: Patient) -> Toolkit | None:
    toolkit = patient.toolkit if patient.torch and patient.torch.cuda else None
    return toolkit if toolkit and not toolkit.problem else None


def compiler(patient: Patient) -> Iterator[Finding]:
    default, toolkit = patient.compiler, _working_toolkit(patient)
    objection = CompilerNeeds("", patient.torch, toolkit).object_to(default)
    if objection and objection.cause != "gcc-unsuitable":
        yield patient.finding(
            objection.cause,
            patient.toolchain_severity,
            [f"{default}: {objection.reason}"],
            needed_version=patient.torch and patient.torch.oldest_gcc,
            newest_version=toolkit and toolkit.newest_gcc,
        )
    elif (
        not objection and Toolset(patient.target, patient.search, default).needs_static_libstdcxx()
    ):
        yield patient.finding(
            "glibcxx-too-old", patient.build_severity, [f"{default} has a newer libstdc++"]
        )
    if not (patient.target.headers / "Python.h").is_file():
        yield patient.finding(
            "python-headers-missing",
            patient.toolchain_severity,
            [f"no Python.h in {patient.target.headers}"],
        )


def toolkit(patient: Patient) -> Iterator[Finding]:
    default, torch = patient.toolkit, patient.torch
    if default and default.problem and default.origin.startswith("$"):
        good = next(
            (home for home in str(default.home).split(":") if os.path.isfile(f"{home}/bin/nvcc")),
            "",
        )
        evidence = [f"{default}: {default.problem}"]
        yield patient.finding(
            default.cause, "warning", evidence, cuda_home=default.home, good_home=good
        )
    elif not torch or not torch.cuda:
        return
    elif not default:
        yield patient.finding(
            "cuda-toolkit-missing", patient.build_severity, ["no CUDA_HOME, and no nvcc on PATH"]
        )
    elif objection := ToolkitNeeds(torch, patient.host.gpus.archs).object_to(default):
        cause = objection.cause.replace("cuda-arch-unsupported", "nvcc-too-old-for-gpu")
        values = {
            "nvcc_version": default.version,
            "torch_cuda": torch.cuda,
            "cuda_home": default.home,
        }
        yield patient.finding(
            cause, patient.toolchain_severity, [f"{default}: {objection.reason}"], **values
        )
    else:
        yield from _gaps(patient, default)


def _gaps(patient: Patient, default: Toolkit) -> Iterator[Finding]:
    search = patient.search
    includes = [
        *default.include_dirs,
        *search.path_dirs("CPATH"),
        *search.path_dirs("CPLUS_INCLUDE_PATH"),
    ]
    if missing := [name for name in _HEADERS if not first_file(includes, name)]:
        yield patient.finding(
            "cuda-dev-headers-missing", patient.build_severity, [str(default)], header=missing[0]
        )
    libraries = [default.home / "lib64", *search.path_dirs("LIBRARY_PATH"), *search.library_dirs()]
    if missing := [
        name for name in ("libcudart.so", "libcurand.so") if not first_file(libraries, name)
    ]:
        evidence = [f"no {' or '.join(missing)} in {default.home}/lib64"]
        yield patient.finding("cuda-libs-not-on-link-path", patient.build_severity, evidence)


def parser_bugs(patient: Patient) -> Iterator[Finding]:
    """Pairs that nvcc lists as supported and cannot parse. Trying them would take longer than a doctor may."""
    default, torch = _working_toolkit(patient), patient.torch
    if not default or not torch or patient.compiler.family != "gcc":
        return
    cuda, gcc, pair = (
        release(default.version),
        release(patient.compiler.version),
        [f"{default} with {patient.compiler}"],
    )
    if cuda == (11, 5) and gcc[:1] == (11,):
        yield patient.finding("nvcc-gcc11-std-function", "warning", pair)
    if (12, 0) <= cuda <= (12, 2) and gcc[:1] == (12,) and release(torch.version) < (2, 3):
        yield patient.finding("nvcc-pybind11-cast", "warning", pair)


def jit_tools(patient: Patient) -> Iterator[Finding]:
    if not patient.version("deepspeed"):
        return
    if not patient.on_path("ninja"):
        yield patient.finding(
            "ninja-missing", patient.build_severity, ["not on PATH, nor in the environment's bin"]
        )
    if patient.env.get("DS_BUILD_AIO") == "1" and not has_libaio(patient):
        yield patient.finding(
            "libaio-missing", "warning", ["DS_BUILD_AIO=1, and a link with -laio fails"]
        )


def has_libaio(patient: Patient) -> bool:
    """True also when there is no compiler to ask, which is then the fault."""
    command = [
        "-shared",
        "-x",
        "c++",
        "-include",
        "libaio.h",
        os.devnull,
        "-laio",
        "-o",
        f"{patient.context.scratch}/a",
    ]
    return (
        bool(patient.compiler.problem) or run([patient.compiler.cxx, *command], env=patient.env).ok
    )


def asked_ops(patient: Patient) -> Iterator[Finding]:
    """An apply asks DeepSpeed's own builders, which takes its source and more time."""
    context = patient.context
    stated = [
        step.options["ops"]
        for step in context.recipe.steps
        if step.kind == "build" and "ops" in step.options
    ]
    asked = any("async_io" in context.expand(ops.get("names", "")) for ops in stated)
    if (
        asked
        and not any("async_io" in ops for ops in context.recorded("ops"))
        and not has_libaio(patient)
    ):
        yield patient.finding(
            "libaio-missing", "error", ["async_io is asked for, and a link with -laio fails"]
        )


CHECKS = (compiler, toolkit, parser_bugs, jit_tools, asked_ops)
