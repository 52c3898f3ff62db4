"""A searched setting: one value, a list of values, or a range."""

import math
from typing import Annotated, Any, Generic

from pydantic import Discriminator, Field, Tag, model_validator

from studyrunner.settings.base import Count, Section, T

MAX_GRID = 100_000


class Range(Section, Generic[T]):
    low: T
    high: T
    log: bool = False
    """Spread evenly over decades."""
    count: Annotated[Count, Field(ge=2, le=MAX_GRID)] | None = None
    """Take this many evenly spread values, ends included, instead of any value between."""

    @model_validator(mode="after")
    def _ordered(self: "Range[Any]") -> "Range[Any]":
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high}). Swap them.")
        if self.log and self.low <= 0:
            raise ValueError(f"a log range needs low above 0, not {self.low}.")
        return self

    def at(self: "Range[Any]", share: float) -> float:
        """The value this share of the way from low to high."""
        if self.log:
            value = self.low * (self.high / self.low) ** share
        else:
            value = self.low + (self.high - self.low) * share
        if isinstance(self.low, int):
            return round(float(value))
        return float(min(max(float(f"{value:.10g}"), self.low), self.high))

    def share(self: "Range[Any]", value: float) -> float:
        """The inverse of `at`."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return float((value - self.low) / (self.high - self.low))


def _form(value: Any) -> str:
    if isinstance(value, dict | Range):
        return "<range>"
    return "<list>" if isinstance(value, list | tuple) else "<value>"


def _form_of_names(value: Any) -> str:
    return "<list>" if _form(value) == "<list>" else "<value>"


def choice_of(kind: Any, *, ranges: bool = True) -> Any:
    """The pydantic type of a searched setting whose values are of this kind."""
    forms = (
        Annotated[kind, Tag("<value>")] | Annotated[list[kind], Field(min_length=1), Tag("<list>")]
    )
    if not ranges:
        return Annotated[forms, Discriminator(_form_of_names)]
    return Annotated[forms | Annotated[Range[kind], Tag("<range>")], Discriminator(_form)]
