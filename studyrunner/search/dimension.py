"""The values that one setting may take, and the points that several make."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from studyrunner.core.errors import InputError, Key
from studyrunner.settings.choices import MAX_GRID, Range
from studyrunner.store.points import Point


@dataclass(frozen=True)
class Dimension:
    label: str  # its name for Optuna: `latent_dim`, or `uae.weight` for a model's own
    key: Key  # in the study file
    values: Sequence[Any] | None  # None for a range of real numbers
    range: Range[Any] | None = None

    @classmethod
    def of(cls, choice: Any, label: str, key: Key) -> "Dimension":
        if not isinstance(choice, Range):
            return cls(
                label, key, tuple(dict.fromkeys(choice if isinstance(choice, list) else [choice]))
            )
        if choice.count or choice.low == choice.high:
            shares = np.linspace(0, 1, choice.count or 1).tolist()
            return cls(label, key, tuple(dict.fromkeys(map(choice.at, shares))))
        whole = isinstance(choice.low, int)
        return cls(label, key, range(choice.low, choice.high + 1) if whole else None, choice)

    @property
    def searched(self) -> bool:
        return self.values is None or len(self.values) > 1

    @property
    def bounds(self) -> tuple[Any, Any]:
        if self.range:
            return self.range.low, self.range.high
        assert self.values
        return min(self.values), max(self.values)

    def at(self, share: float) -> Any:
        """The value this share of the way from the lowest to the highest."""
        if self.range:
            return self.range.at(share)
        values = sorted(self.values or ())
        return values[min(int(share * len(values)), len(values) - 1)]

    def share(self, value: Any) -> float:
        """The inverse of `at`."""
        if self.range:
            return min(max(self.range.share(value), 0), 1)
        values = sorted(self.values or ())
        return (values.index(value) + 0.5) / len(values)

    def __contains__(self, value: Any) -> bool:
        low, high = self.bounds
        return bool(low <= value <= high if self.values is None else value in self.values)


def bounds_of(choice: Any) -> tuple[Any, Any]:
    """The lowest and highest value of a setting, as the study file has it."""
    return Dimension.of(choice, "", ()).bounds


def combine(model: str, dimensions: dict[str, Dimension]) -> Iterator[Point]:
    for dimension in dimensions.values():
        if dimension.values is None:
            raise InputError(
                "a grid or a starting point needs listed values. Give a list, or add 'count' "
                "to the range.",
                dimension.key,
            )
    size = math.prod(len(dimension.values or ()) for dimension in dimensions.values())
    if size > MAX_GRID:
        problem = f"{model} has {size:,} listed points; the limit is {MAX_GRID:,}. Use a sampler."
        raise InputError(problem, ("search",))
    for values in product(*(dimension.values or () for dimension in dimensions.values())):
        yield Point(model, dict(zip(dimensions, values, strict=True)))
