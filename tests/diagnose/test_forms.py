"""General forms of message, as real tools print them and as people paste them."""

import shutil
import subprocess
import sys

import pytest

from installkit import explain

COMPILERS = [name for name in ("g++", "clang++") if shutil.which(name)]
SITE = 'File "/env/lib/python3.11/site-packages/{}/x.py", line 1, in <module>\n'


def ids(log):
    return [finding.id for finding in explain(log).findings if finding.severity == "error"]


def output_of(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode, done.stdout
    return done.stdout + done.stderr


@pytest.mark.provokes("cudnn-dev-missing", "source-does-not-fit-torch")
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("#include <cudnn_frontend.h>", "cudnn-dev-missing"),
        ("#include <THC/THCAtomics.cuh>", "source-does-not-fit-torch"),
        (
            "namespace at { struct Tensor {}; }\nint n = at::Tensor().gone();",
            "source-does-not-fit-torch",
        ),
        ("void f() { AT_CHECK(1); }", "source-does-not-fit-torch"),
        ("#include <mine.h>", None),
        ("int n = mine;\nvoid f() { AT_CHECK(1); }", None),
    ],
)
def test_a_compilers_first_error_is_traced_to_its_owner(tmp_path, compiler, source, cause):
    (tmp_path / "op.cpp").write_text(source)
    log = output_of(compiler, "-nostdinc", "-I.", "-fsyntax-only", "op.cpp", cwd=tmp_path)
    assert ids(log) == ([cause] if cause else [])


def library(folder, name, source, *flags):
    build = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", name, "-xnone", *flags]
    subprocess.run(build, input=source, text=True, cwd=folder, check=True)


def loading(folder):
    return output_of(sys.executable, "-c", "import ctypes; ctypes.CDLL('./op.so')", cwd=folder)


@pytest.mark.provokes("cudnn-shadowed", "mpi4py-built-for-other-mpi", "cuda-library-shadowed")
@pytest.mark.parametrize(
    ("symbol", "cause"),
    [
        ("cudnnBackendNew", "cudnn-shadowed"),
        ("ncclCommShrink", "nccl-older-than-torch"),
        ("cublasLtNew", "cuda-library-shadowed"),
        ("ompi_mpi_new", "mpi4py-built-for-other-mpi"),
        ("_ZSt28__throw_bad_array_new_lengthv", "glibcxx-too-old"),
        ("aoti_torch_new", "extension-built-for-other-torch"),
        ("_PyNew_Function", "extension-built-for-other-python"),
        ("my_own_function", None),
    ],
)
def test_an_undefined_symbol_is_traced_to_its_owner(tmp_path, symbol, cause):
    library(tmp_path, "op.so", f"void {symbol}(); void f() {{ {symbol}(); }}")
    assert ids(loading(tmp_path)) == ([cause] if cause else [])


@pytest.mark.provokes("cuda-runtime-lib-missing", "import-order")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("libcusparseLt.so.77", "cuda-runtime-lib-missing"),
        ("libc10.so", "import-order"),
        ("libtorch_cuda_cu.so", "extension-built-for-other-torch"),
        ("libmine.so", None),
    ],
)
def test_a_missing_library_is_traced_to_its_owner(tmp_path, name, cause):
    library(tmp_path, "gone", "void g() {}", f"-Wl,-soname,{name}")
    library(tmp_path, "op.so", "void g(); void f() { g(); }", "gone")
    assert ids(loading(tmp_path)) == ([cause] if cause else [])


@pytest.mark.parametrize(
    ("needer", "message", "cause"),
    [
        ("", "ModuleNotFoundError: No module named 'xformers'", "package-not-installed"),
        ("peft", "ModuleNotFoundError: No module named 'anything'", "package-not-installed"),
        ("", "ModuleNotFoundError: No module named 'my_utils'", None),
        ("toy", "ModuleNotFoundError: No module named 'toy_cuda'", "compiled-extension-absent"),
        ("torch", "No module named 'typing_extensions'", "package-not-installed"),
        ("toy", "ImportError: cannot import name 'Self' from 'typing'", "python-too-old"),
        (
            "toy",
            "AttributeError: module 'torch' has no attribute 'new'",
            "source-does-not-fit-torch",
        ),
        ("", "AttributeError: module 'torch' has no attribute 'tenosr'", None),
        (
            "trl",
            "ImportError: cannot import name 'X' from 'deepspeed'",
            "trainer-deepspeed-version-skew",
        ),
        (
            "toy",
            "ImportError: libc.so.6: version `GLIBC_2.99' not found",
            "glibc-too-old-for-wheel",
        ),
        ("", "UserWarning: Failed to initialize NumPy: No module named 'numpy'", None),
        (
            "",
            "W dso_loader.cc:64] dlerror: libcudart.so.11.0: cannot open shared object file",
            None,
        ),
    ],
)
def test_who_needed_it_decides(needer, message, cause):
    frame = SITE.format(needer) if needer else 'File "train.py", line 1, in <module>\n'
    for form in ("{}", "[rank1]: {}"):
        log = "".join(form.format(line) + "\n" for line in (frame + message).splitlines())
        assert ids(log) == ([cause] if cause else [])


def test_an_unknown_error_is_shown_with_its_package():
    (finding,) = explain(f"step 1\n{SITE.format('peft')}KeyError: 'lora'\n").findings
    assert (finding.id, finding.severity) == ("cause-unknown", "warning")
    assert ("peft" in finding.summary, finding.evidence) == (True, ("KeyError: 'lora'",))


@pytest.mark.parametrize(
    ("package", "offered"),
    [
        ("horovod", "horovod-cxx17"),
        ("mpi4py", "mpi-dev-missing"),
        ("gsplat", "cuda-toolkit-missing"),
    ],
)
def test_the_likely_causes_suit_the_package(package, offered):
    (finding,) = explain(f"a.c:1: error: odd\nERROR: Failed building wheel for {package}").findings
    assert offered in finding.remedy
    assert ("horovod" in finding.remedy) == (package == "horovod")
    assert (package in finding.summary, "odd" in finding.evidence[0]) == (True, True)


@pytest.mark.parametrize(
    "log",
    [
        "test_a.py::test_it SKIPPED (could not import 'apex': No module named 'apex')",
        "NCCL INFO comm 0x55 rank 0 nranks 2 - Init COMPLETE\nepoch 1 loss 0.3",
        "conftest.c:11:10: fatal error: ac_nonexistent.h: No such file or directory",
    ],
)
def test_a_healthy_log_has_no_finding(log):
    assert explain(log).findings == []


def test_a_file_that_is_none_of_the_stacks_is_named_with_no_guess():
    log = "a.h:3:1: fatal error: libpq-fe.h: No such file\nFailed building wheel for psycopg2"
    (finding,) = explain(log).findings
    assert (finding.severity, "cuda" in finding.remedy) == ("warning", False)
    assert finding.summary == "psycopg2 lacks the header libpq-fe.h"
