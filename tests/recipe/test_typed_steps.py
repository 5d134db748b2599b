"""What the loader makes of builds, includes, script proofs and the released aliases."""

import pytest

from installkit import RecipeError, load_recipe
from installkit.recipe import shipped, spelling
from installkit.recipe.facts import Role, role
from installkit.recipe.scope import Scope

BUILD = "{name: a, build: {package: a==1}"


@pytest.fixture
def load(tmp_path):
    def load(*steps, files=()):
        for name, text in dict(files).items():
            (tmp_path / name).write_text(text)
        (tmp_path / "r.yaml").write_text("steps:\n" + "".join(f"- {step}\n" for step in steps))
        return load_recipe(tmp_path / "r.yaml")

    return load


def test_an_earlier_build_is_only_built_against_by_name(load):
    second = "{name: b, build: {package: b==1}}"
    third = "{name: c, build: {package: c==1, against: [torch, a], config_settings: {k: v}}}"
    *_, b, c = load("torch: {}", BUILD + "}", second, third).steps
    assert (b.against, list(b.against_builds)) == (["torch", "build"], [])
    assert (c.against, c.against_builds, c.config_settings) == (["torch"], ["a"], {"k": "v"})


def test_an_include_adds_env_and_gives_a_source(load, tmp_path):
    recipe = load("include: stack.yaml", "{include: mpi4py.yaml, env: {MPICC: x}, source: src}")
    *_, other, build = recipe.steps
    assert Scope(recipe.vars).settings(build.env)["MPICC"] == "x"
    assert (build.source_base / build.source, build.sha256) == (tmp_path / "src", {})
    assert build.prebuilt_when is None
    assert (other.name, other.source) == ("deepspeed", "")
    assert not any("MPICC" in block.values for block in other.env)


def test_each_copy_of_a_build_has_its_own_includes_env(load):
    part = 'vars: {pkg: a}\nsteps: [{name: build, build: {package: "${pkg}==1"}}]'
    step = '{include: p.yaml, with: {pkg: NAME}, env: {NAME: "${pkg}"}}'
    recipe = load(*(step.replace("NAME", name) for name in "ab"), files={"p.yaml": part})
    envs = [Scope(recipe.vars).settings(step.env) for step in recipe.steps]
    assert envs == [{"a": "a"}, {"b": "b"}]


def test_the_files_that_a_recipe_names_go_with_it(load):
    files = dict.fromkeys(["s.py", "l.py", "o.py", "p.py", "c.yaml"], "")
    files["v.json"] = '{"MY_": {"MODE": ["fast"]}}'
    keys = "ops: {script: o.py}, probe: p.py, causes: c.yaml, variables: v.json"
    proof = "{script: s.py, launcher: [l.py]}"
    step = f"{{name: a, build: {{package: a==1, {keys}}}, verify: [{proof}]"
    recipe = load(step + "}", files=files)
    assert {path.name for path in shipped.own_files(recipe)} == {"r.yaml", *files}
    assert spelling.upstream_prefixes(recipe.variable_files) == ["DS_", "HOROVOD_", "MY_"]
    with pytest.raises(RecipeError, match="MY_MODE cannot be 'fats'"):
        load(step + ", env: {MY_MODE: fats}}")


@pytest.mark.parametrize("name", shipped.shipped_names())
def test_a_shipped_recipe_has_the_files_that_it_names(name):
    assert [path for path in load_recipe(name).files if not path.is_file()] == []


def test_a_recipe_brings_its_own_frameworks(load):
    files = {"f.yaml": "- {name: jax, distributions: jax}"}
    step = 'frameworks: {names: jax, others: f.yaml, supported: {jax: ">=1"}}'
    recipe = load(step, BUILD + ", when: [jax.version > 1]}", files=files)
    assert [(other.name, other.supported) for other in recipe.steps[0].others] == [("jax", ">=1")]
    assert role("jax.version") is Role.IDENTITY


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("{name: a, build: {package: a==1, against: [a]}}", "no earlier build step"),
        ("{name: a, build: {package: a==1, variables: r.yaml}}", "is no file of variables"),
        ("{include: stack.yaml, source: src}", "this one has 3"),
        ("{include: parts/mpi.yaml, env: {A: b}}", "the included file has none"),
        (BUILD + ", verify: [{script: absent.py}]}", "there is no file"),
        (BUILD + ", verify: [{import: a, ranks: 2}]}", "'ranks' has no meaning beside 'import'"),
        (BUILD + ', env: {A: "${built.ops}"}}', "only has a value in a proof"),
        ("frameworks: {names: tensorflw}", "Did you mean 'tensorflow'"),
    ],
)
def test_a_mistake_is_refused(load, step, message):
    with pytest.raises(RecipeError, match=message):
        load(step)


@pytest.mark.parametrize(
    ("name", "proofs"),
    [
        ("mpi4py", "mpi-sum: {}"),
        ("deepspeed", 'ops: {}, zero: {device: "${torch.device}"}'),
        ("horovod", "check-build: [gloo], allreduce: {device: cpu}"),
        ("horovod", "{name: mxnet-allreduce, allreduce: {framework: mxnet}}"),
        ("horovod", "{name: cuda-aware-allreduce, allreduce: {device: cuda, controller: mpi}}"),
    ],
)
def test_a_released_kind_of_proof_is_the_shipped_script(load, name, proofs):
    def comparable(proof):
        env = [(block.values, list(block.when)) for block in proof.env]
        return {**vars(proof), "when": None, "env": env, "launcher": list(proof.launcher)}

    own = {proof.name: proof for proof in load_recipe(name).steps[-1].verify}
    for proof in load(f"{BUILD}, verify: [{proofs}]}}").steps[0].verify:
        assert comparable(proof) == comparable(own[proof.name])


def test_released_keys_and_paths_keep_their_meaning(load):
    build = "{name: a, build: {package: a==1, edits: edits/deepspeed.yaml, ops: {}}}"
    frameworks, *_, step = load('frameworks: {mxnet: ">=1"}', "compiler: {}", build).steps
    own = load_recipe("deepspeed").steps[-1]
    assert (step.edits, step.ops.script) == (own.edits, own.ops.script)
    limits = {other.name: other.supported for other in frameworks.others}
    assert limits == {"tensorflow": "", "mxnet": ">=1"}
