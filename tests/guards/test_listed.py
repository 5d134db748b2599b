import re

from tools.guards.run import ROOT, Guard, load_guards, without


def test_every_listed_safeguard_can_be_found():
    assert [guard.name for guard in load_guards() if not without(guard, ROOT)] == []


def test_every_marked_safeguard_is_listed():
    code = "".join(path.read_text() for path in ROOT.glob("installkit/**/*.py"))
    assert set(re.findall(r"# guard: (\S+)", code)) <= {guard.name for guard in load_guards()}


def test_a_safeguard_is_taken_out_by_its_comment_or_by_a_name(tmp_path):
    module = tmp_path / "installkit/module.py"
    module.parent.mkdir()
    module.write_text("if os.check(1):  # guard: one\n    stop()  # guard: two\n")
    expected = {
        Guard("one", "test"): "if False:\n    stop()",
        Guard("two", "test"): "if os.check(1):\n    pass",
        Guard("three", "test", replace="check", by="bool"): "if bool(1):\n    stop()",
    }
    assert {guard: without(guard, tmp_path)[module] for guard in expected} == expected
