"""Get ready-made wheels: from the wheelhouse or the cache when they have one, else through pip."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from installkit.diagnose.first_error import first_error
from installkit.host.search import glob, text_of
from installkit.model.errors import InstallkitError, failure, refusal
from installkit.model.findings import Finding
from installkit.model.versions import release
from installkit.process.log import Log
from installkit.process.run import run
from installkit.target import storage
from installkit.target.distributions import canonical, installed_in
from installkit.target.index import Index
from installkit.target.interpreter import Target
from installkit.target.leases import Hold, no_hold
from installkit.target.network import network_failure
from installkit.target.places import cache_area, cache_root, share

_LARGEST_CACHED = 100_000_000  # pip's own cache holds the rest
_LEGACY_TAGS = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_PIP_SECONDS = 4 * 3600
_FIND_BUNDLED_PIP = "import ensurepip; print(ensurepip.__path__[0])"


def wheel_metadata(wheel: Path) -> str:
    try:
        with zipfile.ZipFile(wheel) as archive:
            name = next(
                name
                for name in archive.namelist()
                if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)
            )
            return archive.read(name).decode(errors="replace").replace("\r\n", "\n")
    except (zipfile.BadZipFile, StopIteration) as error:
        raise failure(
            Finding("wheel-invalid", "error", f"{wheel} is not a whole wheel", (), "Get it again.")
        ) from error


def _is_whole(wheel: Path) -> bool:
    try:
        with zipfile.ZipFile(wheel) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError):
        return False


def not_in_wheelhouse(missing: Sequence[str], index: Index) -> Finding:
    return Finding(
        "wheelhouse-incomplete",
        "error",
        f"Offline, and {index.folders[0] if index.folders else 'the cache'} lacks {', '.join(missing)}",
        remedy="Collect what is needed on a connected machine with `installkit bundle`, and pass it as --wheelhouse.",
    )


class Wheels:
    def __init__(
        self,
        target: Target,
        index: Index,
        settings: Mapping[str, str],
        glibc: str = "",
        hold: Hold = no_hold,
    ) -> None:
        """With `glibc` the wheels are for another host, whose interpreter we cannot run."""
        self.target = target
        self.index = index
        self._settings = settings
        self._hold = hold
        minors = range(release(glibc)[1], 4, -1) if glibc else ()
        names = [
            name
            for minor in minors
            for name in (f"manylinux_2_{minor}", _LEGACY_TAGS.get(minor))
            if name
        ]
        self._platforms = [f"{name}_{os.uname().machine}" for name in names]

    @cached_property
    def _ranks(self) -> dict[tags.Tag, int]:
        version = release(self.target.short_version)
        interpreter = "cp{}{}".format(*version)
        platforms = self._platforms or None
        accepted = [
            *tags.cpython_tags(version, [self.target.abi], platforms),
            *tags.compatible_tags(version, interpreter, platforms),
        ]
        return {tag: -number for number, tag in enumerate(accepted)}

    @cached_property
    def _constraints(self) -> dict[str, SpecifierSet]:
        found = {}
        for path in self._settings.get("constraint", "").split():
            for line in text_of(Path(path)).splitlines():
                with contextlib.suppress(InvalidRequirement):
                    requirement = Requirement(line.partition("#")[0].strip())
                    found[canonical(requirement.name)] = requirement.specifier
        return found

    def fit(self, filename: str) -> tuple[Version, int] | None:
        """How good a wheel is for the target; None if it will not install there."""
        try:
            _, version, _, offered = parse_wheel_filename(filename)
        except ValueError:
            return None
        ranks = [self._ranks[tag] for tag in offered if tag in self._ranks]
        return (version, max(ranks)) if ranks else None

    def at_hand(self, requirement: Requirement) -> Path | None:
        name = canonical(requirement.name)
        specifier = requirement.specifier & self._constraints.get(name, SpecifierSet())
        for folder in (*map(Path, self.index.folders), cache_root() / "downloads"):
            named = [
                path
                for path in glob(folder, "*.whl")
                if canonical(path.name.partition("-")[0]) == name
            ]
            fits = [
                (fit, path)
                for path in named
                if (fit := self.fit(path.name)) and specifier.contains(fit[0], True)
            ]
            for _, path in sorted(fits, reverse=True):
                self._hold(path)
                if (str(folder) in self.index.folders or _is_whole(path)) and self._runs_here(path):
                    return path
        return None

    def _runs_here(self, wheel: Path) -> bool:
        limits = re.search(r"(?m)^Requires-Python: *(.+)$", wheel_metadata(wheel))
        try:
            return not limits or self.target.version in SpecifierSet(limits[1])
        except InvalidSpecifier:
            return True

    def fetch(
        self, requirements: Sequence[Requirement], folder: Path, log: Log, index_url: str = ""
    ) -> dict[str, Path]:
        """One wheel for each requirement, by name, without what those require in turn."""
        near = {
            canonical(requirement.name): self.at_hand(requirement) for requirement in requirements
        }
        found = {name: path for name, path in near.items() if path}
        wanted = [f"{r.name}{r.specifier}" for r in requirements if canonical(r.name) not in found]
        if wanted and self.index.offline:
            raise refusal(not_in_wheelhouse(wanted, self.index))
        if wanted:
            fresh = folder / f"wheels-{os.urandom(4).hex()}"
            fresh.mkdir()
            self._pip_wheel(wanted, fresh, log, index_url)
            for path in glob(fresh, "*.whl"):
                found[canonical(path.name.partition("-")[0])] = _keep(path, self._hold)
        return found

    def _pip_wheel(self, wanted: Sequence[str], folder: Path, log: Log, index_url: str) -> None:
        # `pip wheel` does not read the [install] section, where many people name their index.
        passed_on = (
            "index-url",
            "extra-index-url",
            "find-links",
            "trusted-host",
            "constraint",
            "no-index",
        )
        env = {
            f"PIP_{key.upper().replace('-', '_')}": self._settings[key]
            for key in passed_on
            if key in self._settings
        }
        env = {
            **os.environ,
            **env,
            "PIP_REQUIRE_VIRTUALENV": "0",
            "PIP_REQUIRE_HASHES": "0",
            "TMPDIR": str(folder),
        }
        if index_url:
            env["PIP_EXTRA_INDEX_URL"] = f"{env.get('PIP_EXTRA_INDEX_URL', '')} {index_url}"
        details = folder / "pip.log"
        verb = ["wheel", "--prefer-binary", f"--wheel-dir={folder}"]
        if self._platforms:
            verb = [
                "download",
                "--only-binary=:all:",
                f"--dest={folder}",
                f"--python-version={self.target.version}",
            ]
            verb += [
                f"--abi={self.target.abi}",
                *(f"--platform={platform}" for platform in self._platforms),
            ]
        command = [
            *self.pip(folder),
            *verb,
            "--no-deps",
            "--no-input",
            "--retries=1",
            "--disable-pip-version-check",
        ]
        command += ["--progress-bar=off", f"--log={details}"]
        outcome = log.run(
            [*command, *wanted], env=env, cwd=folder, timeout=_PIP_SECONDS, live=False
        )
        if not outcome.ok:
            error = pip_failure(outcome.output if outcome.status else "timed out", details, wanted)
            unfound = re.search(r"No matching distribution found for (\S+)", outcome.output)
            saw_nothing = (
                "(from versions: none)" in outcome.output
                and "Requires-Python" not in outcome.output
            )
            if (
                unfound
                and saw_nothing
                and error.report.findings[0].id == "version-not-found"
                and self._is_on_offer(unfound[1])
            ):
                raise network_failure(unfound[1], "pip was given only a part of the index's page")
            raise error

    def _is_on_offer(self, wanted: str) -> bool:
        """Older pips take a page that was cut short for the whole, and report that there is no such release."""
        requirement = Requirement(wanted)
        name = canonical(requirement.name)
        specifier = requirement.specifier & self._constraints.get(name, SpecifierSet())
        pages = [source for source in self.index.sources(name) if "://" in source]
        offers = [offer for page in pages for offer in self.index.offers(name, page)]
        return any(
            (fit := self.fit(offer.filename)) and specifier.contains(fit[0]) for offer in offers
        )

    def pip(self, folder: Path) -> list[str]:
        """The target's own pip. A venv made by uv has none, but a pip wheel runs as it is."""
        python = str(self.target.runnable)
        if "pip" in installed_in(self.target.site_dirs):
            return [python, "-m", "pip"]
        bundled = Path(run([python, "-I", "-c", _FIND_BUNDLED_PIP]).last_line, "_bundled")
        for wheel in (
            *glob(bundled, "pip-*.whl"),
            *glob(Path("/usr/share/python-wheels"), "pip-*.whl"),
        ):
            if self._platforms or self._runs_here(wheel):
                return [python, str(wheel / "pip")]
        for source in self.index.sources("pip"):
            for offer in self.index.offers("pip", source):
                if (
                    offer.filename == "pip-24.0-py3-none-any.whl"
                ):  # the last that runs on every Python we serve
                    self.index.download(
                        offer, folder / offer.filename, offer.sha256, lambda _: None
                    )
                    return [python, str(folder / offer.filename / "pip")]
        raise refusal(
            Finding("pip-missing", "error", f"{python} has no pip, and none could be fetched")
        )


def _keep(wheel: Path, hold: Hold) -> Path:
    if wheel.stat().st_size > _LARGEST_CACHED:
        return wheel
    kept = cache_area("downloads") / wheel.name
    hold(kept)
    if kept.exists() and not _is_whole(kept):
        storage.set_aside(kept)
    partial = kept.with_name(f".{os.urandom(4).hex()}.partial")
    shutil.move(str(wheel), partial)
    os.utime(partial)  # pip may have kept the date of the file that it copied
    share(partial)
    return partial.replace(kept)


def pip_failure(output: str, details: Path, wanted: Sequence[str]) -> InstallkitError:
    """pip ends in "No matching distribution" for an outage and a refusal too; only its own log tells them apart."""
    if "No space left on device" in output:
        remedy = "Free some space, or set INSTALLKIT_CACHE to a folder on a larger disk."
        return failure(
            Finding("disk-or-tmp-full", "error", "The disk filled up during a download", (), remedy)
        )
    unresolved = "No matching distribution" in output or "ResolutionImpossible" in output
    if unresolved and details.exists():
        with details.open(errors="replace") as lines:
            for line in lines:
                if (found := re.search(r"Could not fetch URL (https?:\S+): (.*)", line)) and found[
                    2
                ][:3] != "404":
                    return network_failure(
                        found[1], found[2], int(found[2][:3]) if found[2][:3].isdigit() else 0
                    )
    evidence = [line[:400] for line in output.splitlines() if line.startswith("ERROR")]
    if unresolved:
        summary = f"No release matches {', '.join(wanted)} for this Python"
        return failure(
            Finding(
                "version-not-found", "error", summary, evidence, "Check the name and the version."
            )
        )
    status = re.search(r"HTTP error ([0-9]{3})|too many ([0-9]{3}) error", output)
    broken = r"(?i)timed out|connection ?(broken|reset|aborted|error)|incomplete|DO NOT MATCH THE HASHES|Wheel .* is invalid"
    if status or (re.search(broken, output) and "subprocess-exited-with-error" not in output):
        return network_failure(
            ", ".join(wanted), output.strip()[-300:], int(status[1] or status[2]) if status else 0
        )
    first = first_error(output.splitlines())
    return failure(
        Finding(
            "step-failed",
            "error",
            f"pip could not get {', '.join(wanted)}",
            [first] if first else [],
        )
    )
