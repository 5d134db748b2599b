"""The `torch` step: keep the target's torch, or install a build that suits the driver."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from installkit.diagnose.failures import diagnose_failure
from installkit.host.torch import Torch, expected_torch
from installkit.model.errors import StepError, refusal
from installkit.model.findings import Finding
from installkit.model.versions import satisfies
from installkit.steps.base import Step, settled
from installkit.steps.context import Context
from installkit.steps.frameworks import FrameworksStep
from installkit.steps.verify.launching import script
from installkit.target.transaction import transaction
from installkit.toolchain.archs import parse_archs
from installkit.toolchain.driver import driver_findings, unusable_gpu
from installkit.toolchain.torch import TorchNeeds, choose_flavour, cuda_of, flavours

if TYPE_CHECKING:
    from installkit.steps.torch_offer import TorchOffer

DEFAULT_VERSION = "2.13.0"


def _is_passed_over(context: Context) -> bool:
    """Whether all that would be built against torch is built for other frameworks alone."""
    frameworks = context.active(FrameworksStep)
    if not frameworks or frameworks.has_pytorch():
        return False
    builds = [step.spec.options for step in context.steps if step.spec.kind == "build"]
    return all(
        "frameworks" in build["against"] for build in builds if "torch" in build.get("against", ())
    )


def torch_of(context: Context) -> Torch | None:
    """The torch that builds will meet: the installed one, or the one that is about to be."""
    step = context.active(TorchStep)
    return step.expected() if step else None if _is_passed_over(context) else context.torch


def device_of(context: Context) -> str:
    if step := context.active(TorchStep):
        return step.device()
    return (
        "cuda"
        if (torch := torch_of(context)) and torch.cuda and context.host.gpus.devices
        else "cpu"
    )


def _is_version(installed: str, asked: str) -> bool:
    wanted, _, flavour = asked.partition("+")
    have, _, have_flavour = installed.partition("+")
    same_release = have == wanted or (wanted.replace(".", "").isdigit() and satisfies(have, wanted))
    return same_release and flavour in ("", have_flavour)


class TorchStep(Step):
    def unmet_condition(self) -> str | None:
        """Its own conditions see the torch that is there now."""
        if self.is_deciding():
            return "undecided"
        return (
            "among the frameworks" if _is_passed_over(self.context) else super().unmet_condition()
        )

    def _cuda_steps(self) -> list[Step]:
        return [step for step in self.context.steps if step.spec.kind == "cuda"]

    def asked_archs(self) -> list[str]:
        return [
            arch
            for step in self._cuda_steps()
            for arch in parse_archs(step.option("archs", "auto"))
        ]

    @settled
    def device(self) -> str:
        context, cuda_steps = self.context, self._cuda_steps()
        mode = self.switch(
            "cuda", "required" if any(not step.spec.when for step in cuda_steps) else "auto"
        )
        if mode != "auto":
            return "cuda" if mode == "required" else "cpu"
        if _is_passed_over(context):
            return "cuda" if self.asked_archs() else "cpu"
        kept = None if self._version_to_install() else context.torch
        if kept and not kept.cuda and not cuda_steps and "cuda" not in self.spec.options:
            return "cpu"
        # A login node must not undo what a GPU node built in the environment that they share.
        built_for_gpus = context.recorded("cuda.archs") and (not kept or kept.cuda)
        return (
            "cuda" if context.host.gpus.present or self.asked_archs() or built_for_gpus else "cpu"
        )

    def _version_to_install(self) -> str | None:
        asked, installed = self.option("version", "auto"), self.context.torch
        if asked == "auto":
            return None if installed else self.option("default", DEFAULT_VERSION)
        return None if installed and _is_version(installed.version, asked) else asked

    @settled
    def offer(self) -> TorchOffer | None:
        version = self._version_to_install()
        if (
            not version
            or self.context.options.command in ("verify", "doctor")
            or "torch" in self.context.options.skip
        ):
            return None
        from installkit.steps.torch_offer import find_offer

        return find_offer(self, version)

    def expected(self) -> Torch | None:
        offer = self.offer()
        stated = self._version_to_install()
        if (
            not offer and stated and self.context.options.command != "verify"
        ):  # no index is asked: the table must do
            version, _, flavour = stated.partition("+")
            needs = TorchNeeds(version, self.device() == "cuda", self.context.host.gpus.driver)
            flavour = (
                flavour or choose_flavour(flavours(version)[1], needs).best or flavours(version)[0]
            )
            return expected_torch(f"{version}+{flavour}", cuda_of(flavour))
        return offer.torch if offer else self.context.torch

    def survey(self) -> str | None:
        torch, offer, installed = self.expected(), self.offer(), self.context.torch
        findings = self._findings(torch) if torch else []
        if any(finding.severity == "error" for finding in findings):
            raise refusal(*findings)
        self.context.note(*findings)
        if not offer:
            return None
        self.fetches = True
        return f"torch {installed.version} -> {offer}" if installed else f"not installed; {offer}"

    def _findings(self, torch: Torch) -> list[Finding]:
        findings = []
        if not satisfies(torch.version, limits := self.option("supported")):
            summary = f"The recipe needs torch {limits}, and this is {torch.version}"
            findings.append(
                Finding(
                    "torch-unsupported",
                    "error",
                    summary,
                    (),
                    "Ask for another with --set torch=VERSION.",
                )
            )
        if self.device() == "cuda":
            findings += self._gpu_findings(torch)
        elif torch.cuda and self.switch("cuda", "") == "auto":
            summary = f"There is no GPU here, so this is for the CPU although {torch} has CUDA"
            remedy = "To build for GPU nodes from here, name their architecture, as in --set cuda_archs=9.0."
            findings.append(Finding("building-for-cpu", "warning", summary, (), remedy))
        return findings

    def _gpu_findings(self, torch: Torch) -> list[Finding]:
        gpus, findings = self.context.host.gpus, []
        if gpus.problem:
            findings.append(unusable_gpu(gpus.problem))
        if torch.cuda:
            return findings + (driver_findings(gpus.driver, torch.cuda) if gpus.devices else [])
        remedy = (
            "Replace it by a CUDA build: remove it and apply again, or name one with --set torch=VERSION+cu130. "
            "To stay on the CPU, use a CPU recipe or --set with_cuda=no."
        )
        uninstall = f"{shlex.quote(str(self.context.target.python))} -m pip uninstall -y torch"
        return [
            *findings,
            Finding(
                "torch-cpu-only", "error", f"{torch} has no CUDA support", (), remedy, [uninstall]
            ),
        ]

    @settled
    def _import_findings(self) -> list[Finding]:
        context = self.context
        device = "cuda" if self.device() == "cuda" and context.host.gpus.devices else "cpu"
        argv = [str(context.target.python), str(script("torch_works")), device]
        outcome = self.log.run(
            argv, env=context.clean_env, cwd=context.scratch, timeout=600, live=False
        )
        summary = f"{context.torch} does not work" + (
            " on this host's GPU" if device == "cuda" else ""
        )
        return [] if outcome.ok else diagnose_failure(summary, outcome, "torch-broken")

    def check(self) -> None:
        if offer := self.offer():
            offer.check(self)
        elif self.context.options.command == "doctor":
            return  # it imports torch itself
        elif (
            self.context.torch
            and self.context.wants_toolchain()
            and (findings := self._import_findings())
        ):
            raise refusal(*findings)

    def describe(self) -> str:
        return str(self.context.torch)

    def converge(self) -> str | None:
        reason, offer, context = self.survey(), self.offer(), self.context
        if not offer:
            return None
        wheels = offer.fetch(self)
        self.say(f"installing {offer.torch} and {len(wheels) - 1} packages that it needs")
        try:
            with transaction(context.target, wheels, warn=context.note):
                context.refresh(ground_moved=True)
                self.verify()
        except BaseException:
            context.refresh(ground_moved=True)
            raise
        return reason

    def confirm(self, *, thorough: bool) -> None:
        if self._version_to_install():
            raise self.undone(f"{self.context.torch or 'no torch'} is installed")
        commands = [
            step
            for step in self.context.steps
            if step.spec.kind == "run" and step.result.status == "changed"
        ]
        builds = [
            step for step in self.context.steps if step.spec.kind == "build" and step.result.proofs
        ]
        if thorough and (commands or not builds):  # a build's own proofs import torch
            self.verify()

    def verify(self) -> None:
        if not self.context.torch:
            raise StepError(
                "torch is not installed",
                [Finding("not-installed", "error", "torch is not installed")],
            )
        if findings := self._import_findings():
            raise StepError(findings[0].summary, findings)
