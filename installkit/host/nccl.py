"""The NCCL installations on the host and in the target."""

from __future__ import annotations

import os
import pwd
import re
from collections.abc import Sequence
from pathlib import Path

from installkit.core.records import dataclass
from installkit.host.search import Search, first_file, glob, text_of

TORCH_OWN = "torch's own"


@dataclass(frozen=True)
class Nccl:
    home: Path
    origin: str
    header: Path | None = None
    library: Path | None = None
    version: str = ""
    cuda: str = ""  # the CUDA that it was built for, where its name says so

    def __str__(self) -> str:
        if self.version:
            return f"NCCL {self.version} ({self.home}, {self.origin})"
        return f"{self.home} ({self.origin})"


def parse_nccl_version(header: str) -> str:
    pattern = r"(?m)^#define[ \t]+NCCL_(MAJOR|MINOR|PATCH)[ \t]+([0-9]{1,9})"
    parts = dict(re.findall(pattern, header))
    if "MAJOR" not in parts:
        return ""
    return ".".join(parts.get(name, "0") for name in ("MAJOR", "MINOR", "PATCH"))


def inspect_nccl(
    home: Path, origin: str, includes: Sequence[Path] = (), libraries: Sequence[Path] = ()
) -> Nccl:
    header = first_file([*includes, home / "include"], "nccl.h")
    folders = [*libraries, home / "lib", home / "lib64", *glob(home, "lib/*-linux-gnu")]
    library = first_file(folders, "libnccl.so.2", "libnccl.so")
    cuda = re.search(r"\+cuda([0-9]+\.[0-9]+)", os.path.realpath(home))
    return Nccl(
        home=home,
        origin=origin,
        header=header,
        library=library,
        version=parse_nccl_version(text_of(header)),
        cuda=cuda[1] if cuda else "",
    )


def find_nccls(search: Search, cuda_home: Path | None = None) -> list[Nccl]:
    """Return every NCCL. torch's own is first, as it loads whichever one a build was linked to."""
    found = [inspect_nccl(site / "nvidia/nccl", TORCH_OWN) for site in search.site_dirs]
    found = [nccl for nccl in found if nccl.library][:1]
    include_variables = [*search.variables_ending("_NCCL_INCLUDE"), "NCCL_INCLUDE_DIR"]
    library_variables = [*search.variables_ending("_NCCL_LIB"), "NCCL_LIB_DIR"]
    home_variables = [*search.variables_ending("_NCCL_HOME"), "NCCL_HOME", "NCCL_ROOT"]
    includes = [path for path, _ in search.named_by(*include_variables)]
    libraries = [path for path, _ in search.named_by(*library_variables)]
    if includes and libraries:
        found.append(inspect_nccl(libraries[0].parent, "named by variables", includes, libraries))
    found += [inspect_nccl(*place) for place in search.named_by(*home_variables)]
    others = [search.prefix, *([cuda_home] if cuda_home else [])]
    others += [folder.parent for folder in search.path_dirs("LD_LIBRARY_PATH")]
    others += search.matching("usr/local/nccl*", "opt/nccl*", "usr/local", "usr")
    others += [path for home, _ in search.named_by("HOME") for path in glob(home, "nccl*")]
    candidates = (inspect_nccl(home, "installed") for home in others)
    found += [nccl for nccl in candidates if nccl.header or nccl.library]
    distinct: dict[str, Nccl] = {}
    for nccl in found:
        distinct.setdefault(os.path.realpath(nccl.library or nccl.home), nccl)
    return list(distinct.values())


def _accounts_home() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:  # as in a container that is run under any number
        return ""


def configured(search: Search) -> dict[str, tuple[str, str]]:
    """Return each setting in NCCL's files, with its file. A variable outranks them."""
    # Older NCCLs take the home folder from the account, and newer ones from HOME.
    homes = [_accounts_home(), search.env.get("HOME", "")]
    named = search.env.get("NCCL_CONF_FILE")
    own = [Path(named)] if named else [Path(home, ".nccl.conf") for home in homes if home]
    return {
        name: (value, str(path))
        for path in (search.root / "etc/nccl.conf", *own)
        for name, value in re.findall(r"(?m)^(NCCL_\w+)=(.*?)\s*$", text_of(path))
    }


def interfaces_named(setting: str, present: Sequence[str]) -> list[str]:
    """Return the network interfaces that a value of NCCL_SOCKET_IFNAME selects.

    NCCL reads a list of prefixes; `=` makes them exact names, and `^` turns the list round.
    """
    names = tuple(name.partition(":")[0] for name in setting.lstrip("^=").split(","))
    is_exact, is_negated = setting.lstrip("^").startswith("="), setting.startswith("^")
    return [
        one
        for one in present
        if (one in names if is_exact else one.startswith(names)) != is_negated
    ]
