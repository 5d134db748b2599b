"""The user's pip configuration, which says where packages come from."""

from __future__ import annotations

import configparser
import contextlib
import os
import urllib.parse
from collections.abc import Mapping
from pathlib import Path

from installkit.host.search import text_of
from installkit.model import secrets


def _files(env: Mapping[str, str], prefix: Path) -> list[Path]:
    named = env.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    home = Path(env.get("HOME", "/"))
    system = [
        Path(folder, "pip/pip.conf")
        for folder in (env.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    ]
    user = [
        home / ".pip/pip.conf",
        Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf"),
    ]
    chosen = [Path(named)] if os.path.exists(named) else []
    return [*system, Path("/etc/pip.conf"), *([] if chosen else user), prefix / "pip.conf", *chosen]


def pip_settings(env: Mapping[str, str], prefix: Path) -> dict[str, str]:
    """What `pip install` would see, by option name."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _files(env, prefix):
        parser = configparser.RawConfigParser(strict=False)
        with contextlib.suppress(configparser.Error):  # pip itself will report it
            parser.read_string(text_of(path))
        for name in filter(parser.has_section, sections):
            sections[name].update(
                {key.replace("_", "-"): value for key, value in parser.items(name)}
            )
    variables = {
        name[4:].lower().replace("_", "-"): value
        for name, value in env.items()
        if name.startswith("PIP_")
    }
    if "default-timeout" in variables:
        variables.setdefault("timeout", variables["default-timeout"])
    settings = {
        key: value
        for key, value in {**sections["global"], **sections["install"], **variables}.items()
        if value
    }
    for key in ("index-url", "extra-index-url", "find-links", "proxy"):
        for url in settings.get(key, "").split():
            remember_credentials(url)
    return settings


def remember_credentials(url: str) -> None:
    """Private indexes put a token in the password, in the query or in a long stretch of the path."""
    with contextlib.suppress(ValueError):
        parts = urllib.parse.urlsplit(url)
        if parts.scheme in ("http", "https"):
            words = [
                parts.password or parts.username or "",
                *dict(urllib.parse.parse_qsl(parts.query)).values(),
            ]
            words += [
                word
                for word in parts.path.split("/")
                if len(word) >= 16 and any(map(str.isdigit, word))
            ]
            secrets.remember(*words, *map(urllib.parse.unquote, words))
