import csv
import gzip
import re
import subprocess
import time
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from installkit import explain
from installkit.diagnose.causes import causes
from tests.support.world import ROOT

SHARED = ROOT.parent / "shared"
SYMPTOM = (
    "ImportError: /root/.cache/torch_extensions/py311_cu121/fused_adam/fused_adam.so: "
    "cannot open shared object file\n"
)


def ids(log, severity="error"):
    return [finding.id for finding in explain(log).findings if finding.severity == severity]


@pytest.fixture(scope="module")
def log():
    """gcc's own complaint, between chatter and the symptom that users report."""
    gcc = subprocess.run(
        ["g++", "-nostdinc", "-x", "c++", "-E", "-"],
        input='#include "cusolverDn.h"',
        capture_output=True,
        text=True,
    )
    complaint = gcc.stderr if "No such file" in gcc.stderr else pytest.fail(gcc.stderr)
    return (
        "Building extension module fused_adam...\n" * 2
        + complaint[complaint.rindex("<stdin>") :]
        + SYMPTOM
    )


def each_line(form):
    return lambda text: "".join(form.format(line) + "\n" for line in text.splitlines()).encode()


FORMS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "rank": each_line("[rank3]: {}"),
    "mpirun": each_line("[1,0]<stderr>:{}"),
    "time": each_line("2026-01-02T03:04:05.678Z   {}"),
    "colour": lambda text: text.replace(
        "fatal error:", "\x1b[01;31m\x1b[Kfatal error: \x1b[m\x1b[K"
    ).encode(),
    "wrapped": lambda text: text.replace("such file", "su\nch file").encode(),
    "prose": lambda text: f"Hi, “this” fails: {text}Any idea?".encode(),
    "gbk": lambda text: (
        text.replace("fatal error: ", "致命错误：")
        .replace(": No such file or directory", "：没有那个文件或目录")
        .encode("gbk")
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_cause_comes_first_with_its_line_however_it_is_pasted(log, form):
    (finding,) = explain(FORMS[form](log)).findings
    assert (finding.id, finding.evidence[0][:7]) == ("cuda-dev-headers-missing", "line 3:")
    assert "fused_adam.so" in finding.evidence[-1]


def test_a_symptom_alone_is_a_warning_with_the_likely_causes():
    (finding,) = explain(SYMPTOM).findings
    assert (finding.id, finding.severity, finding.commands[0]) == (
        "symptom-only",
        "warning",
        "installkit doctor deepspeed",
    )
    assert "cuda-torch-mismatch" in finding.remedy


@pytest.mark.parametrize(
    "text",
    [
        "Installed CUDA version 12.2 does not match the version torch was compiled with 12.1 "
        "but since the APIs are compatible, accepting this combination",
        "[WARNING]  async_io requires the dev libaio .so object and headers "
        "but these were not found.",
        "compiler_compat/ld: /usr/local/cuda/lib64/libcufile.so: undefined reference to `dlopen'",
        "NCCL INFO NET/Plugin : No plugin found (libnccl-net.so), using internal implementation",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB",
        "torch cuda version ............... 12.1\nnvcc version ..................... 12.4",
        "",
    ],
)
def test_what_is_no_install_fault_gets_no_error(text):
    assert ids(text) == []


def test_a_report_is_read_and_its_versions_fill_the_finding():
    (finding,) = explain(
        "torch cuda version ......... 12.1\ntorch hip version .... None\n"
        "nvcc version ........ 11.8\n"
    ).findings
    assert finding.summary == "The toolkit is CUDA 11.8, and torch was built with 12.1"


def test_a_message_that_blames_the_wrong_thing_is_outranked():
    text = "gcc: fatal error: cannot execute ‘cc1plus’: execvp\n"
    text += "[ERROR]  Unable to pre-compile async_io\n"
    assert ids(text) == ["cxx-compiler-missing"]


def test_standard_input_is_the_default(world, log):
    result = world.cli("explain", "--json", input=log)
    assert (result.code, result.ids()) == (0, ["cuda-dev-headers-missing"])


@given(st.binary(max_size=300))
def test_noise_gets_no_finding(noise):
    assert explain(noise).findings == []


@pytest.mark.parametrize(
    "filler", ["[rank0]: step 12 loss 0.5 warning: no such error in file\n", "undefined symbol: a "]
)
def test_time_and_memory_stay_in_bounds(tmp_path, log, filler):
    (tmp_path / "log").write_text(filler * (20_000_000 // len(filler)) + "\n" + log)
    start = time.process_time()
    assert ids(tmp_path / "log") == ["cuda-dev-headers-missing"]
    assert time.process_time() - start < 10
    tracemalloc.start()
    explain(gzip.compress(b"x" * 20_000_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25_000_000


@pytest.mark.skipif(
    not (SHARED / "logs").is_dir(), reason="the labelled logs are not beside this checkout"
)
@pytest.mark.parametrize("folder", [SHARED / "logs", SHARED / "logs-2"], ids=["logs", "logs-2"])
def test_the_labelled_logs(folder):
    listed = (SHARED / "CAUSES.md").read_text()
    assert set(re.findall(r"(?m)^\| `([\w-]+)` \|", listed)) <= causes().keys()
    for row in csv.DictReader((folder / "labels.tsv").read_text().splitlines(), delimiter="\t"):
        wanted = [] if row["cause"] in ("none", "symptom-only") else [row["cause"]]
        assert ids(folder / row["file"])[:1] == wanted, row["file"]
