"""A run as the scheduler hands it out."""

from dataclasses import dataclass
from typing import Any

from studyrunner.core.recipes import RunSpec


@dataclass(frozen=True)
class Run:
    id: str
    row: dict[str, Any]  # the columns that are known before it starts
    spec: RunSpec
    rungs: list[int]  # epochs at which to report full metrics
