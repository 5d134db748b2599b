import time

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from installkit import RecipeError, load_recipe
from installkit.recipe import shipped
from installkit.recipe.grammar import json_schema
from installkit.recipe.template import expand

CLEAN = """\
name: 示例  # 注释
vars: {version: 3.10, flag: no}
steps:
  - name: 第一步
    run: [echo, "${version}", "${flag}"]
    env: {LC_ALL: C}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, **variables):
        (tmp_path / "r.yaml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return load_recipe(tmp_path / "r.yaml", vars=variables)

    return load


def complaints(load, content, **variables):
    with pytest.raises(RecipeError) as raised:
        load(content, **variables)
    return [
        f"{found.summary.rpartition('r.yaml:')[2]} {found.remedy}"
        for found in raised.value.report.findings
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(load, encoding, newline):
    recipe = load(CLEAN.replace("\n", newline).encode(encoding))
    assert (recipe.name, recipe.vars, recipe.steps[0].name) == (
        "示例",
        {"version": "3.10", "flag": "no"},
        "第一步",
    )


def test_anchors_and_merge_keys(load):
    recipe = load(
        "x-common: &common {timeout: 5, retries: 1}\n"
        "steps:\n  - {<<: *common, name: a, run: [a], retries: 2}\n"
    )
    assert (recipe.steps[0].timeout, recipe.steps[0].retries) == ("5", "2")


@pytest.mark.parametrize(
    ("step", "line", "words"),
    [
        ("  - compiler:\n      gcc: >=5", 3, ["needs quotes", '">=5"']),
        ("  - compiler:\n      gcc: >5", 3, ["unquoted >", '">5"']),
        ("  - name: a\n\trun: [a]", 3, ["tab", "spaces"]),
        ("  - name: a\n    run: [a]\n    run: [b]", 4, ["already set on line 3"]),
        ("  - name: a\n    run: [a]\n    retires: 2", 4, ["Did you mean 'retries'"]),
        ("  - name: a\n    run: [echo, “hi”]", 3, ["curly quotes", "straight"]),
        ("  - name: a\n    run: echo hi", 3, ["must be a list", "[sh, -c"]),
        ("  - name: a\n    run: [echo, ${pyhton}]", 3, ["Did you mean 'python'", "needs quotes"]),
        ("  - name: a\n    run: [a]\n    when: [torch.version => 2]", 4, ["is not a comparison"]),
        (
            "  - name: a\n    run: [a]\n    env: {HOROVOD_GPU_OPERATIONS: Nccl}",
            4,
            ["Did you mean 'NCCL'"],
        ),
        (
            "  - name: a\n    run: [a]\n    env: {HOROVOD_Nccl_HOME: /x}",
            4,
            ["Write HOROVOD_NCCL_HOME"],
        ),
        (
            "  - name: a\n    build: {package: a==1}\n    export: {PATH: /x}",
            4,
            ["PATH cannot be exported"],
        ),
        ("  - name: a\n    run:\u00a0[a]\n    retries: 1", 3, ["no-break"]),
        ("  - {name: a, run: [a]}\n```", 3, ["Markdown fence"]),
        ("  - include: r.yaml", 2, ["cycle"]),
        ("  - include: absent.yaml", 2, ["there is no file"]),
    ],
)
def test_a_slip_gets_its_line_its_cause_and_a_suggestion(load, step, line, words):
    found = complaints(load, f"steps:\n{step}\n")
    assert all(complaint.startswith(f"{line}: ") for complaint in found), found
    assert all(word in " ".join(found) for word in words), found


def test_all_the_mistakes_come_at_once(load):
    text = "stpes: 1\nsteps:\n  - compiler: {gcc: >=5}\n"
    text += '  - {name: a, run: ["${nope}"], timeout: soon}\n'
    assert [complaint[0] for complaint in complaints(load, text, other="1")] == [
        "-",
        "1",
        "3",
        "4",
        "4",
    ]


@pytest.mark.parametrize(
    ("typed", "meant"), [("no", "no"), ("false", "no"), ("Off", "no"), (False, "no"), (True, "yes")]
)
def test_yes_and_no_in_each_spelling(typed, meant):
    assert load_recipe("horovod", vars={"debug": typed}).vars["debug"] == meant


def test_a_float_is_refused_with_the_reason(load):
    assert "3.10 is 3.1" in complaints(load, CLEAN, version=3.10)[0]


ALIASES = "x-0: &a0 [x]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("#" * (2 << 20), "1 MB"),
        ("a: " + "[" * 5000, "32 levels"),
        (ALIASES, "100000 values"),
        ("a: &a [*a]", "32 levels"),
    ],
    ids=["size", "nesting", "aliases", "self"],
)
def test_a_limit_gives_a_quick_refusal(load, text, limit):
    start = time.process_time()
    assert limit in complaints(load, text)[0]
    assert time.process_time() - start < 5


def test_a_newer_format_is_refused(load):
    assert "Upgrade" in complaints(load, "format: 2\nsomething: new\n")[0]


@given(
    noise=st.text(" \t\n:-[]{}&*!|>'\"$#,\\“a1", max_size=6) | st.text(max_size=3),
    at=st.integers(0, len(CLEAN)),
    cut=st.integers(0, 5),
)
def test_a_damaged_recipe_loads_or_is_refused_with_its_place(load, noise, at, cut):
    try:
        assert load(CLEAN[:at] + noise + CLEAN[at + cut :]).steps
    except RecipeError as error:
        assert all("r.yaml" in finding.summary for finding in error.report.findings)


@given(value=st.text(), literal=st.text())
def test_a_value_is_never_expanded_again(value, literal):
    assert (
        expand(literal.replace("$", "$$") + "${a}$ $x", {"a": value}.__getitem__)
        == literal + value + "$ $x"
    )


@pytest.mark.parametrize("name", shipped.shipped_names())
def test_a_shipped_recipe_loads_and_fits_the_schema(name):
    recipe = load_recipe(name)
    assert recipe.name == name
    jsonschema.validate(yaml.safe_load(recipe.path.read_text()), json_schema())


def test_the_schema_refuses_what_the_loader_does():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"steps": [{"name": "a", "run": ["a"], "retires": 1}]}, json_schema())
