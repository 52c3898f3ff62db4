"""Hyperparameter studies of autoencoder reduced-order models."""

import importlib

# Not from `typing`: under `python -m`, a file in the current folder could still take its place.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from studyrunner.analysis.results import Results
    from studyrunner.commands.evaluating import evaluate
    from studyrunner.commands.exporting import export
    from studyrunner.commands.launching import launch
    from studyrunner.commands.loading import load_model, load_runs
    from studyrunner.commands.paper import paper
    from studyrunner.commands.reporting import report
    from studyrunner.core.errors import InputError, StudyError
    from studyrunner.models.penalties import Penalty

__all__ = [
    "InputError", "Penalty", "Results", "StudyError", "evaluate", "export", "launch",
    "load_model", "load_runs", "paper", "report",
]  # fmt: skip

_HOMES = {
    "InputError": "core.errors",
    "Penalty": "models.penalties",
    "Results": "analysis.results",
    "StudyError": "core.errors",
    "evaluate": "commands.evaluating",
    "export": "commands.exporting",
    "launch": "commands.launching",
    "load_model": "commands.loading",
    "load_runs": "commands.loading",
    "paper": "commands.paper",
    "report": "commands.reporting",
}


def __getattr__(name: str) -> "Any":
    """Each name is imported when first used, so that no command pays for another's libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module 'studyrunner' has no attribute '{name}'")
    return getattr(importlib.import_module(f"studyrunner.{_HOMES[name]}"), name)
