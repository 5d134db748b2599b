"""What `with` applies to, when files are included more than once or share a variable."""

import pytest

from installkit import RecipeError, load_recipe
from installkit.recipe.template import expand

ECHO = """
    vars: {pkg: none, flavour: plain}
    steps:
      - {name: say, run: [echo, "${pkg}", "${flavour}", "$${pkg}"]}
"""
BUILD = """
    vars: {pkg: none, version: "1.0"}
    steps:
      - include: parts/torch.yaml
      - {name: build, build: {package: "${pkg}==${version}"}}
"""


@pytest.fixture
def load(world):
    def load(*steps, settings=None, **files):
        for name, text in {"echo": ECHO, "build": BUILD, **files}.items():
            world.write(f"{name}.yaml", text)
        top = world.write("top.yaml", "steps:\n" + "".join(f"  - {step}\n" for step in steps))
        return load_recipe(top, vars=settings)

    return load


def include(file, **values):
    return f"{{include: {file}.yaml, with: {values}}}"


def said(recipe):
    look_up = recipe.vars.__getitem__
    return {
        step.name: " ".join(expand(word, look_up) for word in step.argv[1:3])
        for step in recipe.steps
        if all(condition.holds(look_up) for condition in step.when)
    }


def refusal(load, *steps, **options):
    with pytest.raises(RecipeError) as raised:
        load(*steps, **options)
    (finding,) = raised.value.report.findings
    return finding.summary.replace(finding.summary.partition(":")[0].rpartition("/")[0] + "/", "")


def test_each_include_has_its_own_steps_and_values(load):
    recipe = load(include("echo", pkg="a"), include("echo", pkg="b"), include("echo", pkg="a"))
    assert said(recipe) == {"say[pkg=a]": "a plain", "say[pkg=b]": "b plain"}
    assert expand(recipe.steps[0].argv[3], recipe.vars.__getitem__) == "${pkg}"
    assert list(recipe.declared) == ["flavour"]


@pytest.mark.parametrize(("settings", "flavour"), [(None, "plain"), ({"flavour": "set"}, "set")])
def test_a_value_does_not_leak_to_an_include_that_leaves_it_out(load, settings, flavour):
    steps = include("echo", pkg="a", flavour="hot"), include("echo", pkg="b")
    assert list(said(load(*steps, settings=settings)).values()) == ["a hot", f"b {flavour}"]


def test_two_files_share_a_name_and_not_its_choices(load):
    part = "vars: {{pkg: {{default: {0}, choices: [{0}, {0}2]}}}}\n"
    part += 'steps: [{{name: {0}, run: [echo, "${{pkg}}"]}}]'
    files = {name: part.format(name) for name in "ab"}
    recipe = load(include("a", pkg="a2"), include("b", pkg="b2"), **files)
    assert said(recipe) == {"a": "a2", "b": "b2"}
    wrong = refusal(load, include("a", pkg="a2"), include("b", pkg="a"), **files)
    assert wrong == "top.yaml:3: pkg cannot be 'a'"


def test_nested_includes_and_their_conditions(load):
    outer = """
        vars: {pkg: none}
        steps:
          - include: echo.yaml
          - {include: more.yaml, when: [pkg == b]}
          - include: once.yaml
          - {name: finish, run: [echo, done]}
    """
    files = {name: f"steps: [{{name: {name}, run: [echo, {name}]}}]" for name in ("more", "once")}
    recipe = load(include("outer", pkg="a"), include("outer", pkg="b"), outer=outer, **files)
    assert list(said(recipe).items()) == [
        ("say[pkg=a]", "a plain"),
        ("once", "once"),
        ("finish[pkg=a]", "done"),
        ("say[pkg=b]", "b plain"),
        ("more[pkg=b]", "more"),
        ("finish[pkg=b]", "done"),
    ]


def test_builds_share_one_toolchain(load):
    recipe = load(include("build", pkg="a"), include("build", pkg="b"))
    names = [step.name for step in recipe.steps]
    assert names == ["torch", "cuda", "compiler", "build[pkg=a]", "build[pkg=b]"]


def test_with_no_conflict_a_value_holds_for_the_whole_recipe(load):
    own = '{name: own, run: [echo, "${pkg}"]}'
    recipe = load("include: echo.yaml", include("echo", pkg="a"), include("echo", flavour="x"), own)
    assert said(recipe) == {"say": "a x", "own": "a"}
    stack = load_recipe("stack")
    assert [step.name for step in stack.steps if step.kind == "mpi"] == ["mpi"]
    assert (stack.vars["with_mpi"], "with_mpi" in stack.declared) == ("required", False)


def test_an_outer_value_overrides_an_inner_one(load):
    assert load(include("mpi4py", with_mpi="auto")).vars["with_mpi"] == "auto"


def test_two_spellings_of_one_choice_are_no_conflict(load):
    recipe = load(include("parts/compiler", debug="true"), include("parts/compiler", debug="yes"))
    assert (len(recipe.steps), recipe.vars["debug"]) == (1, "yes")


def test_a_secret_is_in_no_name(load):
    part = 'vars: {api_key: none}\nsteps: [{name: s, run: [echo, "${api_key}"]}]'
    recipe = load(*(include("p", api_key=f"not-for-logs-{n}") for n in "12"), p=part)
    assert len(said(recipe)) == 2
    assert "not-for-logs" not in str([*said(recipe), *recipe.vars])


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (
            [include("build", pkg="a_b", version="1"), include("build", pkg="A-b", version="2")],
            "top.yaml:3: two steps would build a-b: see also top.yaml:2",
        ),
        (
            [include("parts/mpi", with_mpi="no"), include("parts/mpi", with_mpi="required")],
            "top.yaml:3: two steps would choose the mpi: see also top.yaml:2",
        ),
        (
            [include("echo", pkg="a"), include("echo", pkg="b"), '{name: x, run: ["${pkg}"]}'],
            "top.yaml:4: 'pkg' is ambiguous here",
        ),
        (
            [include("echo", pkg="a"), include("echo", pkg="b"), "{mpi: {}, when: [pkg == a]}"],
            "top.yaml:4: 'pkg' is ambiguous here",
        ),
        ([include("both", pkg="c")], "top.yaml:2: 'pkg' is ambiguous"),
        ([include("build", pkg="a"), include("build", pkg="b c")], "build.yaml:4: package cannot"),
        ([include("echo", pgk="a")], "top.yaml:2: unknown variable 'pgk'"),
    ],
)
def test_a_mistake_has_its_file_and_line(load, steps, message):
    both = f"steps: [{include('echo', pkg='a')}, {include('echo', pkg='b')}]"
    assert refusal(load, *steps, both=both).startswith(message)


def test_includes_that_multiply_are_refused(load):
    level = "vars: {{v{0}: x}}\nsteps: [{1}, {2}]"
    files = {}
    for n in range(14):
        twice = [include(f"f{n + 1}", **{f"v{n + 1}": value}) for value in "ab"]
        files[f"f{n}"] = level.format(n, *twice)
    last = "vars: {v14: x}\nsteps: [{name: s, run: [a]}]"
    assert "limit of 500" in refusal(load, "include: f0.yaml", f14=last, **files)


def test_an_apply_gives_each_build_its_values_and_converges(world, toy):
    world.write(
        "mark.yaml",
        """
        vars: {version: none}
        steps:
          - name: mark
            run: [sh, -c, "touch $NAME"]
            env: {NAME: "mark-${version}"}
        """,
    )
    steps = [include("toy", version="2.0"), *(include("mark", version=name) for name in "ab")]
    top = world.write("top.yaml", f"steps: [{', '.join(steps)}]")
    assert [world.run("apply", top).changed for _ in range(2)] == [True, False]
    marks = sorted(path.name for path in world.folder.glob("mark-*"))
    assert (toy.installed, marks) == ("2.0", ["mark-a", "mark-b"])


def test_a_step_that_an_earlier_include_always_runs_is_not_added_again(load):
    recipe = load("include: echo.yaml", "{include: echo.yaml, when: [installed.mpi4py != none]}")
    assert [(step.name, step.when) for step in recipe.steps] == [("say", ())]
