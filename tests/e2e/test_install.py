"""`install` with real packages."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.projects import commit, git, versions

CONFIG = {
    "train_batch_size": "auto",
    "train_micro_batch_size_per_gpu": "auto",
    "optimizer": {"type": "AdamW", "params": {"lr": "auto", "weight_decay": "auto"}},
    "zero_optimization": {
        "stage": 2,
        "reduce_bucket_size": 100_000,
        "offload_optimizer": {"device": "cpu"},
    },
}
SETUP = """
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CppExtension

    setup(
        name="halves",
        version="0." + "3",
        ext_modules=[CppExtension("halves", ["halves.cpp"])],
        cmdclass={"build_ext": BuildExtension},
    )
"""
MODULE = """
    #include <Python.h>
    #include <c10/util/StringUtil.h>
    #include "vendor/answer.h"

    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "halves"};

    PyMODINIT_FUNC PyInit_halves() {
      PyObject* module = PyModule_Create(&definition);
      PyModule_AddStringConstant(module, "NAME", c10::detail::StripBasename(ANSWER).c_str());
      return module;
    }
"""


def test_a_requirements_file_ends_in_a_trainer_that_saves_and_resumes(with_torch):
    world = with_torch
    world.write("requirements.txt", "deepspeed==0.20.3\ntransformers\naccelerate\n")
    world.write("ds.json", json.dumps(CONFIG))
    arguments = ["-r", "requirements.txt", "--ds-config", "ds.json"]
    installed = world.run("install", *arguments)
    assert installed.proofs("deepspeed") == {"ops": "ok", "zero": "ok", "config": "ok"}
    assert not world.run("install", *arguments).changed
    assert (
        world.call(sys.executable, "-m", "pip", "--python", world.python, "check").returncode == 0
    )
    script = Path(__file__).with_name("train.py")
    launch = ["deepspeed", "--num_accelerators", "2", "--master_port", "29517", script, "ds.json"]
    for steps, taken in ((2, [0, 1]), (4, [2, 3])):
        env = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": 1, "OMP_NUM_THREADS": 1}
        trained = world.cli("exec", "--python", world.python, "--", *launch, steps, env=env)
        assert trained.out.count(f"DeepSpeedEngine of 2 ranks took steps {taken}") == 2, trained


def test_an_extension_from_git_with_a_submodule_is_built_and_must_load(with_torch):
    world = with_torch
    world.write("vendor/answer.h", '#define ANSWER "from/submodule"')
    commit(world.folder / "vendor")
    world.write("halves/setup.py", SETUP)
    world.write("halves/halves.cpp", MODULE)
    folder = world.folder / "halves"
    commit(folder)
    git(folder, "submodule", "add", world.folder / "vendor", "vendor")
    commit(folder)
    (proof,) = world.run("install", f"git+{folder.as_uri()}").step("halves")["proofs"]
    assert proof["reason"].startswith("1 of 1 compiled modules load")
    assert proof["reason"].endswith("only that is proven, not their results")
    assert versions(world)["halves"] == "0.3"
    world.write("halves/halves.cpp", f"{MODULE}\n    int absent();\n    int value = absent();")
    commit(folder)
    assert "proof-failed" in world.run("install", f"git+{folder.as_uri()}", code=1).ids()
    assert world.evaluate("import torch, halves; print(halves.NAME)") == "submodule"


@pytest.mark.long
def test_source_only_extensions_install_by_name(bare):
    names = ["torch-cluster", "torch-sparse", "torch-scatter"]
    result = bare.run("install", *names)
    assert [result.proofs(name) for name in names] == [{"loads": "ok"}] * 3
    code = "import torch, torch_sparse as s; print(s.SparseTensor.eye(3).sum().item())"
    assert bare.evaluate(code) == "3.0"
