"""Finding recipes: by path, or among those that come with installkit."""

from __future__ import annotations

import os
from pathlib import Path

from installkit.model.errors import RecipeError
from installkit.model.wording import suggestion

_PACKAGE = Path(__file__).absolute().parent.parent
# A wheel carries them inside the package; a checkout has them beside it.
FOLDER = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


def shipped_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def locate(reference: str, beside: Path = Path()) -> tuple[Path | None, str]:
    """The file, and a notice when a path was given and a shipped file stands in for it."""
    path = beside / os.path.expanduser(reference)
    if os.path.isfile(path):
        return path, ""
    if reference in shipped_names():
        return FOLDER / f"{reference}.yaml", ""
    inside = os.path.normpath(reference).removeprefix("recipes/")
    if not inside.startswith(("/", "..")) and os.path.isfile(FOLDER / inside):
        return FOLDER / inside, f"There is no file {path}; using the shipped {inside}"
    return None, ""


def not_found(reference: str) -> RecipeError:
    what = "is a folder, not a recipe" if os.path.isdir(reference) else "is neither a file nor a shipped recipe"
    return RecipeError(f"'{reference}' {what}. {suggestion(Path(reference).stem, shipped_names())}")
