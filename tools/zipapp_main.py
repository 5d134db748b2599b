"""The zipapp's entry point. It unpacks itself once, because some of its files run as scripts."""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import zipfile


def private_folder() -> str:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    for folder in (
        f"{cache}/installkit-app",
        f"{tempfile.gettempdir()}/installkit-app-{os.geteuid()}",
    ):
        with contextlib.suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            status = os.lstat(folder)
            if (
                status.st_uid == os.geteuid()
                and not status.st_mode & 0o077
                and os.access(folder, os.W_OK)
            ):
                return folder
    sys.exit("installkit: there is no private folder to unpack into; set XDG_CACHE_HOME to one")


def unpacked(archive: str) -> str:
    with open(archive, "rb") as stream:
        folder = os.path.join(private_folder(), hashlib.sha256(stream.read()).hexdigest()[:16])
    if not os.path.isdir(folder):
        partial = tempfile.mkdtemp(dir=os.path.dirname(folder))
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(partial)
        try:
            os.rename(partial, folder)
        except OSError:  # another process was first
            shutil.rmtree(partial)
    return folder


if __name__ == "__main__":
    if sys.version_info < (3, 9):  # noqa: UP036 - this file may meet any Python
        sys.exit("installkit needs Python 3.9 or newer; its target may be older")
    sys.path[0] = unpacked(os.path.dirname(__file__))
    from installkit.cli.main import main

    sys.exit(main())
