"""The command line's grammar."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

from installkit.core.about import VERSION
from installkit.core.errors import InstallkitError
from installkit.core.wording import option_line, suggestion
from installkit.recipe.aliases import CONFIG_FLAG, ENV_FILE, ENV_FILE_FLAG

COMMANDS = {
    "setup": "install what a cloned project declares, and prove that its scripts can start",
    "install": "install what pip would, building and proving what must be compiled",
    "status": "list what installkit built, and whether it is intact and proven",
    "uninstall": "remove packages",
    "rollback": "return a package to the build before its last change",
    "lock": "save the target's packages and builds as a pylock.toml",
    "apply": "bring an environment to what a recipe states, and prove it",
    "plan": "say what apply would do and why; change nothing",
    "verify": "run every proof again; install nothing",
    "doctor": "inspect the host and the target, and predict failures",
    "explain": "name the root cause in a log",
    "env": "print the variables that the install needs",
    "exec": "run a command with those variables",
    "bundle": "collect the wheelhouse that an offline apply needs",
    "cache": "list or prune the cache, or push its proven wheels to a store",
    "recipes": "list the shipped recipes and their variables",
    "schema": "print the JSON Schema of a recipe",
}
_PIP_OPTIONS = {
    ("-e", "--editable"): "FOLDER",
    ("-i", "--index-url"): "URL",
    ("--extra-index-url",): "URL",
    ("-f", "--find-links"): "PLACE",
    ("--trusted-host",): "HOST",
    ("--no-binary",): "NAMES",
    ("--only-binary",): "NAMES",
}
_PIP_SWITCHES = ("--no-index", "--pre", "--prefer-binary", "--require-hashes", "--no-deps")
_CHOICES = {
    ("--as-of",): ("DATE", "resolve as the index stood on this day; or auto, or today"),
    ("--exclude-newer",): ("DATE", "uv's name for --as-of"),
    ("--uploaded-prior-to",): ("DATE", "as pip's: --as-of, without that day itself"),
    ("--override",): ("REQUIREMENT", "take this, whatever is asked of its package"),
    ("--without",): ("NAME", "leave this package out, whatever asks for it"),
    ("--build-env",): ("PACKAGE:NAME=VALUE", "set a variable in one package's build"),
    ("-C", "--config-settings"): ("[PACKAGE:]KEY=VALUE", "pass a setting to a build backend"),
    ("--group",): ("NAME", "add a dependency group of the project's pyproject.toml"),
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


def _add_flag(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(flag, action="store_true", help=meaning)


def _add_output(parser: argparse.ArgumentParser) -> None:
    # SUPPRESS, so that a flag given before the command is not reset by the command's own default.
    for flags, meaning in (
        (["--json"], "print one JSON object; progress goes to standard error"),
        (["-v", "--verbose"], "show every command's output"),
        (["-q", "--quiet"], "show only warnings and errors"),
    ):
        parser.add_argument(*flags, action="store_true", default=argparse.SUPPRESS, help=meaning)


def _add_target(parser: argparse.ArgumentParser) -> None:
    meaning = "the target's interpreter (default: installkit's own; under pipx, the active one)"
    parser.add_argument("--python", metavar="PATH", help=meaning)
    meaning = "a virtual environment; apply creates it, from --python, if absent"
    parser.add_argument("--venv", metavar="DIR", help=meaning)


def _add_recipe(parser: argparse.ArgumentParser, *, optional: bool = False) -> None:
    meaning = "a path, or a shipped recipe's name"
    parser.add_argument("recipe", metavar="RECIPE", nargs="?" if optional else None, help=meaning)
    _add_choices(parser)


def _add_choices(parser: argparse.ArgumentParser) -> None:
    _add_target(parser)
    meaning = "prebuild the ops that this configuration loads, and prove them under it"
    parser.add_argument(CONFIG_FLAG, dest="config", metavar="FILE", help=meaning)
    parser.add_argument(
        "--set",
        metavar="NAME=VALUE",
        type=_setting,
        action="append",
        default=[],
        help="set a variable",
    )
    _add_sources(parser)


def _add_sources(parser: argparse.ArgumentParser) -> None:
    meaning = "a folder, or an https or s3 URL, with built wheels (default: $INSTALLKIT_STORE)"
    parser.add_argument("--store", metavar="STORE", help=meaning)
    _add_flag(parser, "--offline", "use only the wheelhouse and the cache")
    parser.add_argument(
        "--wheelhouse", metavar="DIR", help="a folder of wheels and source archives, tried first"
    )


def _add_files(parser: argparse.ArgumentParser) -> None:
    meaning = "a requirements.txt, pyproject.toml, conda environment.yml, or a lock"
    parser.add_argument(
        "-r",
        "--requirement",
        dest="files",
        metavar="FILE",
        action="append",
        default=[],
        help=meaning,
    )


def _add_install(parser: argparse.ArgumentParser) -> None:
    meaning = "a name with any versions and extras, a path, or a URL"
    parser.add_argument("packages", metavar="REQUIREMENT", nargs="*", help=meaning)
    meaning = "with -r pyproject.toml or a tool's lock: add this extra"
    _add_line_option(parser, ["--extra"], "NAME", meaning)
    meaning = "the folder whose pyproject.toml has the settings and groups (default: this one)"
    parser.add_argument("--project", metavar="DIR", help=meaning)
    _add_installing(parser)


def _add_setup(parser: argparse.ArgumentParser) -> None:
    meaning = "the project (default: this folder). The default target is FOLDER/.venv"
    parser.add_argument("folder", metavar="FOLDER", nargs="?", default=".", help=meaning)
    for flag, name, value, meaning in (
        ("--extra", "extras", "NAME", "add one of the project's extras"),
        (
            "--with",
            "requirements",
            "REQUIREMENT",
            "add a package that the project does not declare",
        ),
        ("--entry", "entries", "SCRIPT", "prove only these scripts, each of which must be ready"),
        ("--check", "checks", "COMMAND", "a shell command that must succeed, in the project"),
    ):
        parser.add_argument(
            flag, dest=name, metavar=value, action="append", default=[], help=meaning
        )
    _add_installing(parser)


def _add_line_option(
    parser: argparse.ArgumentParser, flags: Sequence[str], value: str, meaning: str
) -> None:
    """Add an option that becomes a line, as a requirements file would have it."""
    as_line = partial(_option_line, flags[-1])
    parser.add_argument(
        *flags, dest="options", metavar=value, type=as_line, action="append", help=meaning
    )


def _add_installing(parser: argparse.ArgumentParser) -> None:
    _add_files(parser)
    meaning = "a file of limits on versions"
    parser.add_argument(
        "-c", "--constraint", metavar="FILE", action="append", default=[], help=meaning
    )
    for choice, (value, meaning) in _CHOICES.items():
        _add_line_option(parser, choice, value, meaning)
    for flags, value in _PIP_OPTIONS.items():
        _add_line_option(parser, flags, value, "as pip's")
    for flag in _PIP_SWITCHES:
        parser.add_argument(
            flag, dest="options", action="append_const", const=flag, help="as pip's"
        )
    for habit in ("--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"):
        parser.add_argument(habit, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument(
        "-U", "--upgrade", action="store_true", help="take the newest versions of those named"
    )
    _add_flag(parser, "--force-reinstall", "install those named again, but not what they need")
    _add_choices(parser)


def _option_line(flag: str, value: str) -> str:
    return option_line("-e" if flag == "--editable" else flag, value)


def _matching(pattern: str, example: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise argparse.ArgumentTypeError(f"'{text}' is not like {example}")
        return text

    return check


def _add_bundle(parser: argparse.ArgumentParser) -> None:
    _add_recipe(parser, optional=True)
    _add_files(parser)
    parser.add_argument(
        "-o", "--output", metavar="DIR", required=True, help="the wheelhouse to fill"
    )
    parser.add_argument(
        "--python-version",
        metavar="X.Y",
        type=_matching(r"3\.([7-9]|[1-9][0-9])(\.[0-9]+)?", "3.12"),
        help="the offline host's Python (default: the target's)",
    )
    parser.add_argument(
        "--glibc",
        metavar="2.N",
        type=_matching(r"2\.[1-9][0-9]", "2.28"),
        help="the offline host's C library (default: this host's)",
    )
    meaning = "a package that is there already, such as torch"
    parser.add_argument("--skip", metavar="NAME", action="append", default=[], help=meaning)
    _add_flag(parser, "--built", "add built wheels, so that no compiler is needed there")


def _add_lock(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", default="pylock.toml", help="default: pylock.toml"
    )
    meaning = "a package to leave out, such as one that no index has"
    parser.add_argument("--skip", metavar="NAME", action="append", default=[], help=meaning)
    _add_target(parser)
    _add_sources(parser)


def _add_hosts(parser: argparse.ArgumentParser) -> None:
    meaning = "prove it on these hosts, and across them"
    parser.add_argument("--hostfile", metavar="FILE", help=meaning)
    _add_flag(parser, "--slurm", "the same, for the nodes of this allocation")
    _add_flag(parser, "--no-launcher", "do not start a job with the recipe's own launcher")
    meaning = "the command that reaches a host, with its options (default: ssh)"
    parser.add_argument("--ssh", metavar="COMMAND", default="ssh", help=meaning)
    meaning = "JSON with each host's own shell, python and address"
    parser.add_argument("--connections", metavar="FILE", help=meaning)
    number = _matching(r"[1-9][0-9]{0,4}", "30")
    parser.add_argument("--port", type=number, help="where the ranks meet (default: a free one)")
    meaning = "how long a host may keep the others waiting (default: 30)"
    parser.add_argument("--timeout", metavar="SECONDS", type=number, default="30", help=meaning)


def _add_cache(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "prune", "push"), default="list")
    parser.add_argument("store", metavar="STORE", nargs="?", help="for push: a folder or an s3 URL")
    parser.add_argument("--store", dest="store_option", help=argparse.SUPPRESS)
    age = parser.add_mutually_exclusive_group()
    age.add_argument(
        "--older-than",
        metavar="DAYS",
        type=_matching(r"[0-9]+(\.[0-9]+)?", "30"),
        default="30",
        help="prune what has not been used for so long (default: 30)",
    )
    age.add_argument("--all", action="store_true", help="prune everything")


def _add_arguments(parser: argparse.ArgumentParser, command: str) -> None:
    if command in ("apply", "plan", "verify"):
        _add_recipe(parser)
    if command == "verify":
        _add_hosts(parser)
    if command == "install":
        _add_install(parser)
    if command == "setup":
        _add_setup(parser)
    if command == "uninstall":
        parser.add_argument("packages", metavar="NAME", nargs="*")
        _add_files(parser)
    if command == "lock":
        _add_lock(parser)
    if command == "rollback":
        parser.add_argument("package", metavar="NAME")
    if command in ("setup", "install", "uninstall"):
        _add_flag(parser, "--dry-run", "say what would happen; change nothing")
    if command == "uninstall":
        parser.add_argument("-y", "--yes", action="store_true", help=argparse.SUPPRESS)
    if command in ("setup", "install", "apply", "verify"):
        _add_flag(parser, "--require-proofs", "exit 3 if a proof is deferred")
    if command in ("setup", "install", "apply", "plan"):
        _add_flag(parser, "--force", "rebuild, ignoring cached wheels")
        _add_flag(parser, "--prebuilt", "take a wheel that suits torch in place of a build")
    if command == "doctor":
        _add_recipe(parser, optional=True)
    if command in ("setup", "install", "apply", "plan", "doctor"):
        meaning = "let the new --venv see its base Python's packages, such as torch"
        _add_flag(parser, "--system-site-packages", meaning)
    if command in ("setup", "install", "apply", "plan", "doctor", "uninstall", "rollback"):
        meaning = "change a Python that the operating system manages, as in a container"
        _add_flag(parser, "--break-system-packages", meaning)
    if command == "doctor":
        _add_flag(parser, "--markdown", "for a bug report, with names removed")
        _add_flag(parser, "--fix", "carry out the remedies that change only the target")
    if command == "explain":
        parser.add_argument(
            "log", metavar="LOG", nargs="?", default="-", help="default: standard input"
        )
    if command == "bundle":
        _add_bundle(parser)
    if command == "cache":
        _add_cache(parser)
    if command in ("status", "uninstall", "rollback", "env", "exec", "explain"):
        _add_target(parser)
    if command == "env":
        parser.add_argument(
            "--format",
            "--shell",
            choices=("sh", "fish", "dotenv"),
            default="sh",
            help="default: sh",
        )
        parser.add_argument(
            ENV_FILE_FLAG,
            dest="env_file",
            metavar="FILE",
            nargs="?",
            const=ENV_FILE,
            help=f"also write them to this file (default: {ENV_FILE})",
        )
    if command == "exec":
        meaning = "become the command, and do not explain its failure"
        parser.add_argument("--no-explain", action="store_true", help=meaning)
        parser.add_argument(
            "argv", metavar="-- CMD", nargs="+", help="the command and its arguments"
        )
    if command == "recipes":
        parser.add_argument("recipe", metavar="RECIPE", nargs="?", help="describe only this one")


def parse(argv: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="installkit",
        description="Install compiled packages against your PyTorch, and prove that they work.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"installkit {VERSION}")
    _add_output(parser)
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    # Building every command's parser is slow, and only the help and a mistake need them all.
    for name in argv[:1] if argv and argv[0] in COMMANDS else COMMANDS:
        text = COMMANDS[name]
        own = subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        _add_arguments(own, name)
        _add_output(own)
    defaults = argparse.Namespace(json=False, verbose=False, quiet=False)
    args, rest = parser.parse_known_args(argv, defaults)
    # argparse takes only the first run of names, where pip lets options come between them.
    if rest and hasattr(args, "packages") and not any(word.startswith("-") for word in rest):
        args.packages += rest
    elif rest:
        _suggest_install(args, rest, argv)
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args


def _suggest_install(args: argparse.Namespace, rest: list[str], argv: list[str]) -> None:
    """Raise for a command that was given several packages, or a file of them."""
    has_only_packages = all(word == "-r" or not word.startswith("-") for word in rest)
    if args.command in ("apply", "plan") and has_only_packages:
        words = [word for word in argv if word != args.command]
        command = [
            "installkit",
            "install",
            *(["--dry-run"] if args.command == "plan" else []),
            *words,
        ]
        raise UsageError(f"`{args.command}` takes one recipe. Use `{shlex.join(command)}`.")


def with_same_target(text: str, args: argparse.Namespace) -> str:
    """Return the text with each command in it aimed at this command's target, and as harmless."""
    flags = [
        word
        for name in ("python", "venv")
        if getattr(args, name, None)
        for word in (f"--{name}", getattr(args, name))
    ]
    is_dry = args.command != "apply" and getattr(args, "dry_run", args.command != "install")

    def aimed(found: re.Match[str]) -> str:
        command, words = found[1], flags
        if is_dry:
            command, words = (
                ("plan", flags) if command == "apply" else (command, [*flags, "--dry-run"])
            )
        return f"`installkit {command} {' '.join([found[2], *map(shlex.quote, words)])}`"

    return re.sub(r"`installkit (install|apply) ([^`]+)`", aimed, text)
