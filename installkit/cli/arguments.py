"""The command line's grammar."""

from __future__ import annotations

import argparse
import re
from typing import NoReturn

from installkit.model.about import VERSION
from installkit.model.errors import InstallkitError
from installkit.model.wording import suggestion

COMMANDS = {
    "apply": "bring an environment to what a recipe states, and prove it",
    "plan": "say what apply would do and why; change nothing",
    "verify": "run every proof again; install nothing",
    "recipes": "list the shipped recipes and their variables",
    "schema": "print the JSON Schema of a recipe",
}


class UsageError(InstallkitError):
    kind = "usage"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if typed := re.match(r"argument COMMAND: invalid choice: '(.*?)'", message):
            raise UsageError(f"There is no command '{typed[1]}'. {suggestion(typed[1], COMMANDS)}")
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name:
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return name, value


def _add_output(parser: argparse.ArgumentParser) -> None:
    # SUPPRESS, so that a flag given before the command is not reset by the command's own default.
    for flags, meaning in (
        (["--json"], "print one JSON object; progress goes to standard error"),
        (["-v", "--verbose"], "show every command's output"),
        (["-q", "--quiet"], "show only warnings and errors"),
    ):
        parser.add_argument(*flags, action="store_true", default=argparse.SUPPRESS, help=meaning)


def _add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python", metavar="PATH", help="the target's interpreter (default: the one running installkit)"
    )
    parser.add_argument(
        "--venv", metavar="DIR", help="a virtual environment; apply creates it, from --python, if absent"
    )


def _add_recipe(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    parser.add_argument(
        "recipe", metavar="RECIPE", nargs="?" if optional else None, help="a path, or a shipped recipe's name"
    )
    _add_target(parser)
    parser.add_argument(
        "--set", metavar="NAME=VALUE", type=_setting, action="append", default=[], help="set a variable"
    )
    parser.add_argument("--offline", action="store_true", help="use only the wheelhouse and the cache")
    parser.add_argument("--wheelhouse", metavar="DIR", help="a folder of wheels and source archives, tried first")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="installkit",
        description="Install Horovod, DeepSpeed and mpi4py against your PyTorch, and prove that they work.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"installkit {VERSION}")
    _add_output(parser)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in COMMANDS.items()
    }
    for name in ("apply", "plan", "verify"):
        _add_recipe(commands[name])
        commands[name].add_argument("--require-proofs", action="store_true", help="exit 3 if a proof is deferred")
    for name in ("apply", "plan"):
        commands[name].add_argument("--force", action="store_true", help="rebuild, ignoring cached wheels")
    commands["recipes"].add_argument("recipe", metavar="RECIPE", nargs="?", help="describe only this one")
    for command in commands.values():
        _add_output(command)
    return parser.parse_args(argv, argparse.Namespace(json=False, verbose=False, quiet=False))
