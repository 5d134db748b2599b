"""Install compiled packages against your PyTorch, and prove that they work."""

from installkit.engine.api import (
    apply,
    doctor,
    explain,
    install,
    load_recipe,
    lock,
    plan,
    push,
    rollback,
    status,
    uninstall,
    verify,
)
from installkit.model.about import VERSION as __version__
from installkit.model.errors import InstallkitError, PrerequisiteError, RecipeError, StepError
from installkit.model.events import Event
from installkit.model.findings import Finding
from installkit.model.report import Report

__all__ = [
    "Event",
    "Finding",
    "InstallkitError",
    "PrerequisiteError",
    "RecipeError",
    "Report",
    "StepError",
    "__version__",
    "apply",
    "doctor",
    "explain",
    "install",
    "load_recipe",
    "lock",
    "plan",
    "push",
    "rollback",
    "status",
    "uninstall",
    "verify",
]
