"""Hyperparameter studies of autoencoder reduced-order models."""

import importlib

# Not from `typing`: under `python -m`, a file in the current folder could still take its place.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from studyrunner.analysis.results import Results
    from studyrunner.errors import InputError, StudyError
    from studyrunner.exporting import export
    from studyrunner.launching import launch
    from studyrunner.loading import load_model, load_runs
    from studyrunner.models.penalties import Penalty
    from studyrunner.reporting import report

__all__ = [
    "InputError", "Penalty", "Results", "StudyError", "export", "launch", "load_model",
    "load_runs", "report",
]  # fmt: skip

_HOMES = {
    "InputError": "errors",
    "Penalty": "models.penalties",
    "Results": "analysis.results",
    "StudyError": "errors",
    "export": "exporting",
    "launch": "launching",
    "load_model": "loading",
    "load_runs": "loading",
    "report": "reporting",
}


def __getattr__(name: str) -> "Any":
    """Each name is imported when first used, so that no command pays for another's libraries."""
    if name not in _HOMES:
        raise AttributeError(f"module 'studyrunner' has no attribute '{name}'")
    return getattr(importlib.import_module(f"studyrunner.{_HOMES[name]}"), name)
