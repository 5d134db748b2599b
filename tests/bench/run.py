"""Time installkit beside pip, uv, pyinfra and Ansible, and print the tables of docs/performance.md.

Downloads are done beforehand, and the by-hand side also has its dependencies installed before its clock starts.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from functools import cached_property
from pathlib import Path

from tests.bench import by_hand
from tests.support.ansible import run_tool
from tests.support.world import World, linked_copy

WORKLOADS = Path(__file__).with_name("workloads.py")
CASES = ("horovod", "horovod-nccl", "deepspeed")


def seconds(action, times=1):
    def once():
        start = time.monotonic()
        action()
        return time.monotonic() - start

    return statistics.median(once() for _ in range(times))


def row(case, ours, against, theirs, most):
    print(
        f"| {case} | {ours:.3g} s | {against} | {theirs:.3g} s | {ours / theirs:.2f} | {most} |",
        flush=True,
    )


class Bench:
    def __init__(self, folder, house):
        self.folder, self._house = folder, house

    def world(self, name):
        """A venv with torch: a copy of the base's or, given a wheelhouse, one that sees this interpreter's."""
        if self._house:
            world = World(self.folder / name)
            lines = [
                f"import site; site.addsitedir({path!r})\n"
                for path in sys.path
                if path.endswith("-packages")
            ]
            (world.site / "host.pth").write_text("".join(lines))
        else:
            world = World(
                self.folder / name, linked_copy(self.base.prefix, self.folder / name / "env")
            )
        world.use_registries().env |= {"PYTHONDONTWRITEBYTECODE": ""}
        if self._house:
            del world.env["CUDA_VISIBLE_DEVICES"]
        return world

    @cached_property
    def base(self):
        world = World(self.folder / "base").use_registries()
        world.run("apply", "parts/torch.yaml")
        return world

    @cached_property
    def house(self):
        if not self._house:
            self.base.run("bundle", "stack", "-o", self.folder / "house")
        return self._house or self.folder / "house"

    def apply(self, world, *arguments, **options):
        return world.run("apply", *arguments, "--offline", "--wheelhouse", self.house, **options)

    def by_hand(self, name, like):
        """With the dependencies that our own apply brought in."""
        world = self.world(name)
        names = [path.name.partition("-")[0] for path in like.site.glob("*.dist-info")]
        wanted = [
            name
            for name in names
            if name not in ("horovod", "deepspeed") and not list(world.site.glob(f"{name}-*"))
        ]
        world.pip(
            "install",
            "--no-index",
            "--find-links",
            self.house,
            "setuptools>=70.1",
            "packaging",
            *wanted,
        )
        return world

    def horovod(self, recipe):
        ours, second, nccl = (
            self.world(recipe),
            self.world(f"{recipe}-second"),
            recipe == "horovod-nccl",
        )
        self.house  # noqa: B018 - collected before any clock starts
        cold = seconds(lambda: self.apply(ours, recipe))
        theirs = self.by_hand(f"{recipe}-pip", ours)
        by_pip = seconds(lambda: by_hand.horovod(theirs, self.house, nccl))
        row(
            f"Cold `apply {recipe}`",
            cold,
            "pip, then `--check-build`",
            by_pip,
            0.5 if nccl else 0.6,
        )
        second.env["INSTALLKIT_CACHE"] = str(ours.cache)
        row(
            "A second venv, from the cache",
            seconds(lambda: self.apply(second, recipe)),
            "the same",
            by_pip,
            0.1,
        )
        next(second.site.glob("horovod/torch/*.so")).unlink()
        row(
            "A repair, from the cache",
            seconds(lambda: self.apply(second, recipe)),
            "the same",
            by_pip,
            0.1,
        )
        self.nothing_to_do(ours, recipe)
        importing = seconds(lambda: ours.call(ours.python, "-c", "import torch"), 3)
        doomed = self.world(f"{recipe}-doomed")
        refusing = seconds(
            lambda: self.apply(doomed, "horovod-nccl", code=3, env={"CUDA_VISIBLE_DEVICES": ""}), 3
        )
        row("Refusing `horovod-nccl` with no GPU", refusing, "`import torch`", importing, 3)
        launch = ("-np", "2", "--gloo", "python", WORKLOADS, "allreduce")
        self.compare_speed("An allreduce of 64 MB", ours, theirs, "horovodrun", *launch)
        self.drifting = ours, recipe

    def nothing_to_do(self, world, recipe):
        """In turn, so that both meet the same machine."""
        actions = (
            lambda: self.apply(world, recipe),
            lambda: world.call(world.python, "-c", "import torch"),
        )
        ours, importing = map(
            statistics.median, zip(*([seconds(action) for action in actions] for _ in range(7)))
        )
        row(f"Nothing to do, `{recipe}`", ours, "`import torch`", importing, 0.2)

    def deepspeed(self):
        ours = self.world("deepspeed")
        self.house  # noqa: B018 - collected before any clock starts
        cold = seconds(lambda: self.apply(ours, "deepspeed", "--set=ops=cpu_adam,async_io"))
        self.nothing_to_do(ours, "deepspeed")
        for with_uv, against, most in (
            (True, "uv with Ninja", 0.8),
            (False, "pip with defaults", 0.45),
        ):
            theirs = self.by_hand(f"deepspeed-{with_uv}", ours)
            took = seconds(lambda: by_hand.deepspeed(theirs, self.house, with_uv))  # noqa: B023 - called at once
            row("Cold `apply deepspeed`", cold, against, took, most)
        self.compare_speed(
            "A `cpu_adam` step, 16M weights", ours, theirs, "python", WORKLOADS, "cpu_adam"
        )

    @staticmethod
    def compare_speed(case, ours, theirs, *command):
        def best(world):
            output = world.call(*command, env={"PATH": f"{world.prefix}/bin:{world.env['PATH']}"})
            return float(re.search(r"best: (\S+)", output.stdout)[1])

        times = [(best(ours), best(theirs)) for _ in range(2)]
        row(
            case,
            min(pair[0] for pair in times),
            "the hand build",
            min(pair[1] for pair in times),
            "-",
        )

    def drift(self):
        """Each tool is asked to keep Horovod installed, and says whether it would change anything."""
        world, recipe = self.drifting
        tools = World(self.folder / "tools").use_registries()
        tools.pip("install", "-q", "pyinfra")
        world.pip("install", "-q", "pip")
        world.write(
            "deploy.py",
            f"from pyinfra.operations import pip\npip.packages(['horovod==0.28.1'], pip='{world.python} -m pip')\n",
        )
        task = [
            "ansible",
            "localhost",
            "--check",
            "-m",
            "pip",
            "-a",
            f"name=horovod==0.28.1 virtualenv={world.prefix}",
        ]

        def uv_notices(debug):
            command = [
                by_hand.UV,
                "pip",
                "install",
                "--dry-run",
                "--no-deps",
                "--python",
                world.python,
                "horovod==0.28.1",
            ]
            return "Would make no changes" not in world.call(*command, env=debug, check=True).stderr

        def pyinfra_notices(debug):
            process = world.call(
                tools.prefix / "bin/pyinfra",
                "-y",
                "-v",
                "@local",
                "deploy.py",
                env=debug,
                check=True,
            )
            return "No changes" not in process.stdout + process.stderr.partition("Results")[0]

        askers = {
            "installkit": lambda debug: (
                world.run("plan", recipe, f"--set=debug={bool(debug)}").changed
            ),
            "uv": uv_notices,
            "pyinfra": pyinfra_notices,
            "Ansible's `pip`": lambda debug: (
                "CHANGED" in run_tool(*task, env={**world.env, **debug}, check=True).stdout
            ),
        }
        cells = {
            name: [f"{seconds(lambda ask=ask: ask({}), 3):.2f} s"] for name, ask in askers.items()
        }
        assert not any(ask({}) for ask in askers.values())
        library, version = (
            next(world.site.glob("horovod/torch/*.so")),
            world.site / "torch/version.py",
        )
        for path, debug in ((library, {}), (version, {}), (None, {"HOROVOD_DEBUG": "1"})):
            if path:
                kept = path.rename(world.folder / "kept")
                if path == version:
                    path.write_text(
                        kept.read_text().replace("__version__ = '2.", "__version__ = '2.1")
                    )
            for name, ask in askers.items():
                cells[name].append("noticed" if ask(debug) else "missed")
            if path:
                kept.replace(path)
        print(
            "\n| Tool | Nothing to do | Extension deleted | Another torch | A build flag changed |\n"
            + "|---" * 5
            + "|"
        )
        for name, found in cells.items():
            print(f"| {name} | {' | '.join(found)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=["horovod", "deepspeed"], help=f"of {', '.join(CASES)}"
    )
    parser.add_argument(
        "--wheelhouse",
        type=Path,
        help="work offline, with this interpreter's torch and this host's GPU",
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.wheelhouse and args.wheelhouse.absolute())
        print(
            "| Case | installkit | Against | Theirs | Ratio | Target |\n" + "|---" * 6 + "|",
            flush=True,
        )
        for case in args.cases:
            bench.deepspeed() if case == "deepspeed" else bench.horovod(case)
        if "horovod" in args.cases and not args.wheelhouse:
            bench.drift()


if __name__ == "__main__":
    main()
