"""What the other modules here return."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
