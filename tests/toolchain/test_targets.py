import pytest

from installkit.host.cpu import Cpu
from installkit.toolchain.archs import choose_archs, parse_archs, runs_on, with_ptx
from installkit.toolchain.cpu import choose_cpu_target
from installkit.toolchain.driver import driver_findings
from installkit.toolchain.torch import TorchNeeds, choose_flavour, flavours


@pytest.mark.parametrize("text", ["8.0;10.0", "80,100", "sm_100 sm_80", "8.0, 10.0"])
def test_architectures_in_each_spelling(text):
    assert parse_archs(text) == ["8.0", "10.0"]


@pytest.mark.parametrize(
    ("installed", "gpus", "wanted"),
    [
        (["8.0"], ["8.6"], ["8.0"]),
        (["8.0"], ["9.0"], ["8.0", "9.0"]),
        (["9.0"], [], ["9.0"]),
        ([], [], []),
    ],
)
def test_auto_keeps_what_is_installed_and_adds_what_it_lacks(installed, gpus, wanted):
    assert choose_archs("auto", installed, gpus) == wanted


def test_ptx_is_kept():
    assert parse_archs("10.0+PTX, 8.0;8.0+PTX 9.0a") == ["8.0+PTX", "9.0a", "10.0+PTX"]
    assert choose_archs("auto", ["8.0+PTX"], ["8.0"]) == ["8.0+PTX"]


@pytest.mark.parametrize(
    ("built", "gpu", "runs"),
    [
        ("8.0", "8.6", True),
        ("8.6", "8.0", False),
        ("8.0", "9.0", False),
        ("8.0+PTX", "9.0", True),
        ("7.5+PTX;9.0", "8.0", True),
        ("9.0+PTX", "8.0", False),
        ("9.0a", "9.0", True),
        ("10.0a", "10.3", False),
        ("9.0a+PTX", "10.0", False),
    ],
)
def test_only_ptx_reaches_a_newer_major(built, gpu, runs):
    assert runs_on(parse_archs(built), gpu) == runs


@pytest.mark.parametrize(
    ("asked", "built"),
    [
        ("8.0;10.0", "8.0;10.0+PTX"),
        ("8.0;9.0a", "8.0+PTX;9.0a"),
        ("7.5+PTX;9.0", "7.5+PTX;9.0+PTX"),
        ("9.0a", "9.0a"),
    ],
)
def test_the_newest_general_architecture_gets_ptx(asked, built):
    assert ";".join(with_ptx(parse_archs(asked))) == built


@pytest.mark.parametrize(
    ("needs", "flavour"),
    [
        (TorchNeeds("2.13.0", False), "cpu"),
        (TorchNeeds("2.13.0", True, "580.65.06"), "cu130"),
        (TorchNeeds("2.13.0", True, "535.54.03"), "cu126"),
        (TorchNeeds("2.13.0", True, "580.65.06", ["7.0"]), "cu126"),
        (TorchNeeds("2.13.0", True, "580.65.06", toolkits=["12.4"]), "cu126"),
        (TorchNeeds("2.13.0", True, "470.42.01"), None),
    ],
)
def test_the_torch_build_suits_the_host(needs, flavour):
    assert choose_flavour(flavours(needs.version)[1], needs).best == flavour


def test_a_cuda_beyond_the_table_gets_a_warning_and_an_attempt():
    assert [finding.severity for finding in driver_findings("610.1", "14.0")] == ["warning"]
    assert [finding.id for finding in driver_findings("535.1", "13.0")] == ["driver-too-old"]


def test_the_cpu_target_only_steps_down():
    assert choose_cpu_target("auto", Cpu("x86_64", 4, ()), [3]).name == "x86-64-v3"
    assert choose_cpu_target("auto", Cpu("x86_64", 2, ()), [3]).name == "x86-64-v2"
    assert "avx" not in choose_cpu_target("x86-64-v2", Cpu("x86_64", 4, ()), []).flags
