"""The `frameworks` step: which of PyTorch, TensorFlow and MXNet a package is built for."""

from __future__ import annotations

import re

from installkit.diagnose.failures import diagnose_failure
from installkit.model.errors import refusal
from installkit.model.findings import Finding
from installkit.model.versions import satisfies
from installkit.steps.base import Step, settled

# The names under which each is distributed. PyTorch is the torch step's business.
_DISTRIBUTIONS = {
    "tensorflow": r"tensorflow(-cpu|-gpu|-aarch64)?|tf-nightly(-cpu)?",
    "mxnet": r"mxnet(-mkl|-cu\w+)?",
}


class FrameworksStep(Step):
    writes_target = False

    def _asked(self) -> list[str]:
        return re.findall(r"\w+", self.option("names", "auto").replace("pytorch", "torch"))

    def _installed(self) -> dict[str, tuple[str, str]]:
        """Each framework's distribution and version."""
        return {
            framework: (name, found[0].version)
            for name, found in self.context.installed.items()
            for framework, pattern in _DISTRIBUTIONS.items()
            if re.fullmatch(pattern, name)
        }

    def has_pytorch(self) -> bool:
        """`auto` means PyTorch too in a target that has no framework yet."""
        asked, steps = self._asked(), self.context.steps
        pinned = any(
            step.spec.kind == "torch" and step.option("version", "auto") != "auto" for step in steps
        )
        return "torch" in asked or (
            "auto" in asked and bool(self.context.torch or pinned or not self._installed())
        )

    def _objection(self, framework: str) -> Finding | None:
        from installkit.steps.torch import TorchStep  # it asks this step whether it is needed

        limits = self.option(framework)
        remedy = f"Install {framework} {limits}, or leave it out with --set frameworks=NAME,NAME."
        if framework not in self._installed():
            return Finding(
                "framework-missing", "error", f"{framework} is not installed", (), remedy
            )
        name, version = self._installed()[framework]
        if not satisfies(version, limits):
            summary = f"{framework} {version} cannot be built for: the recipe works with {limits}"
            return Finding("framework-unsupported", "error", summary, (), remedy)
        if any(
            step.device() == "cuda" for step in self.context.all_of(TorchStep)
        ) or name.startswith("mxnet-cu"):
            remedy = "Use its CPU package with --set with_cuda=no, or leave it out with --set frameworks=pytorch."
            return Finding(
                "framework-unsupported",
                "error",
                f"{framework} is only built for the CPU",
                (),
                remedy,
            )
        return None

    @settled
    def others(self) -> dict[str, str]:
        """The version of each framework that is built for, beside PyTorch."""
        asked, installed = self._asked(), self._installed()
        wanted = [
            name
            for name in _DISTRIBUTIONS
            if name in asked or ("auto" in asked and name in installed)
        ]
        objections = {name: objection for name in wanted if (objection := self._objection(name))}
        chosen = {name: installed[name][1] for name in wanted if name not in objections}
        nothing_left = not chosen and not self.has_pytorch()
        if refused := [
            objection for name, objection in objections.items() if name in asked or nothing_left
        ]:
            raise refusal(*refused)
        for name, why in objections.items():
            self.context.note(
                Finding(why.id, "warning", f"{name} is left out", [why.summary], why.remedy)
            )
        return chosen

    def names(self) -> list[str]:
        return [*(["pytorch"] if self.has_pytorch() else []), *self.others()]

    def survey(self) -> None:
        self.others()

    @settled
    def _import_findings(self) -> list[Finding]:
        context, findings = self.context, []
        for name, version in self.others().items():
            argv = [str(context.target.python), "-c", f"import {name}"]
            outcome = self.log.run(
                argv, env=context.clean_env, cwd=context.scratch, timeout=600, live=False
            )
            if not outcome.ok:
                findings += diagnose_failure(
                    f"{name} {version} cannot be imported", outcome, "framework-broken"
                )
        return findings

    def check(self) -> None:
        if self.context.wants_toolchain() and (findings := self._import_findings()):
            raise refusal(*findings)

    def describe(self) -> str:
        return ", ".join(f"{name} {self.others().get(name, '')}".strip() for name in self.names())

    def fact(self, name: str) -> str:
        if name == "frameworks.pytorch":
            return "yes" if self.has_pytorch() else "no"
        return self.others().get(name.partition(".")[0], "none")
