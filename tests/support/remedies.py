"""Follow a doctor's advice as a user would: paste its commands into a shell, and ask again."""

import shlex

from tests.support.world import COMMAND, Result


def doctor_after(world, commands, *arguments, env=None, under=()):
    installkit = f'installkit() {{ {shlex.join(COMMAND)} "$@"; }}'
    steps = [f"{{ {command}; }} >&2" for command in commands]
    doctor = shlex.join(["installkit", *world.arguments("doctor", *arguments)])
    script = "\n".join([installkit, *steps, doctor])
    return Result(world.call(*under, "sh", "-c", script, env=env))


def assert_found_and_cured(world, cause, *arguments, env=None, under=(), then="true"):
    """`then` is the user's own command, which must fail before the remedy and work after it."""
    finding = doctor_after(world, [], *arguments, env=env, under=under).finding(cause)
    if then != "true":
        assert world.call(*under, "sh", "-c", then, env=env).returncode != 0
    after = doctor_after(
        world, [*finding["commands"], f"({then}) || exit 9"], *arguments, env=env, under=under
    )
    assert after.code != 9, after
    assert cause not in after.ids("error", "warning", "info"), after
