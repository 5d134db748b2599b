"""A recipe's `compatibility` entries: pairs of packages that are known not to work."""

from __future__ import annotations

import shlex

from installkit.model.errors import PrerequisiteError
from installkit.model.findings import Finding
from installkit.steps.build_identity import Identity
from installkit.steps.context import Context
from installkit.steps.torch import torch_of
from installkit.target.distributions import canonical


def incompatibilities(context: Context, identity: Identity) -> list[Finding]:
    """An installed package is the user's, and is never changed to fit. An absent one comes within the limit."""
    findings = []
    for limit in identity.limits():
        from installkit.target.dependencies import admits, applicable

        for requirement in applicable([identity.expand(limit["needs"])], context.target):
            version = _version(context, canonical(requirement.name))
            if version and not admits(requirement.specifier, version):
                wanted = shlex.quote(f"{requirement.name}{requirement.specifier}")
                findings.append(
                    Finding(
                        str(limit.get("id", "packages-incompatible")),
                        "error",
                        f"{identity.package} {identity.version} does not work with {requirement.name} {version}",
                        [limit["reason"]],
                        limit.get("remedy", ""),
                        [f"{shlex.quote(str(context.target.python))} -m pip install {wanted}"],
                    )
                )
    return findings


def _version(context: Context, package: str) -> str | None:
    if package != "torch":
        return next(
            (distribution.version for distribution in context.installed.get(package, ())), None
        )
    try:
        torch = torch_of(context)
    except PrerequisiteError:
        return None
    return torch.version if torch else None
