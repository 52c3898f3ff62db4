"""What a guess is made from, and what it consists of."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data import formats, names
from studyrunner.data.formats.arrays import Array, Arrays
from studyrunner.data.numbering import Entry, names_a_simulation
from studyrunner.settings.data import SPACE_AXES

_MOST_READ = 2_000_000  # values of one array


class Level(Enum):
    """What a series of files, groups or steps stands for, as far as their names tell."""

    SIMULATIONS = "simulations"
    STEPS = "steps"
    EITHER = "either"


def levels_of(entries: Sequence[Entry]) -> list[Level]:
    if any(entry.family for entry in entries):
        return [Level.SIMULATIONS, Level.EITHER]
    return [Level.SIMULATIONS if names_a_simulation(entries[0].name) else Level.EITHER]


def pattern_of(texts: Sequence[str]) -> str:
    """`case_*` for case_1, case_2, ..."""
    if len(set(texts)) == 1:
        return texts[0]
    start = re.sub(r"(\d+[._,p])?\d*$", "", os.path.commonprefix(texts), count=1)
    end = os.path.commonprefix([text[len(start) :][::-1] for text in texts])[::-1]
    return f"{start}*{re.sub(r'^[.]?[0-9]+', '', end)}"


def some_of(count: int) -> list[int]:
    """The second, the middle and the last of so many."""
    return sorted({1, count // 2, count - 1} & set(range(1, count)))


@dataclass
class Guess:
    settings: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)  # by setting
    doubts: dict[str, str] = field(default_factory=dict)  # by setting: what the user must check
    arrays: dict[str, Array | None] = field(default_factory=dict)  # None if it cannot be read
    roles: dict[str, str] = field(default_factory=dict)  # by array; or why it is left out
    is_stepwise: bool = False  # whether each file, group or step is one snapshot

    def doubt(self, setting: str, text: str) -> None:
        self.doubts[setting] = f"{self.doubts[setting]}; {text}" if setting in self.doubts else text

    def leave_out(self, name: str, reason: str) -> None:
        self.roles.setdefault(name, f"left out: {reason}")

    def locate(self, axis: str, name: str) -> None:
        self.settings.setdefault("coordinates", {})[axis] = name
        self.roles[name] = "the points' coordinates" if axis == "point" else f"coordinate {axis}"


def excerpt(array: Array) -> NDArray[np.floating]:
    """All of a small array, and of a large one the middle slice along its first axes."""
    array = array.complex_part(imaginary=False) if array.is_complex else array
    index: list[int | slice] = [slice(None)] * len(array.shape)
    size = array.size
    for axis, length in enumerate(array.shape[:-1]):
        if size > _MOST_READ:
            index[axis], size = length // 2, size // length
    return array.read(tuple(index) if index else ...)


def are_whole(values: NDArray[np.floating]) -> bool:
    return bool(np.array_equal(values, np.round(values), equal_nan=True))


@dataclass(frozen=True)
class Evidence:
    arrays: dict[str, Array]  # of the first file, group or step
    later: Sequence[Mapping[str, Array]]  # of a few of the others
    levels: Sequence[Level]
    is_column_major: bool = False
    flags: Mapping[str, str] = field(default_factory=dict)  # that the format defines

    @classmethod
    def of(
        cls,
        arrays: Arrays,
        later: Sequence[Mapping[str, Array]],
        levels: Sequence[Level],
        found: Guess,
    ) -> Self:
        """Without the arrays that cannot be opened, such as pickled objects beside the data."""
        opened, problems = {}, []
        for name in arrays:
            try:
                with formats.readable(f"'{name}'"):
                    opened[name] = arrays[name]
            except InputError as error:
                problems.append(error)
                found.arrays[name] = None
                found.leave_out(name, str(error))
        if problems and not opened:
            raise problems[0]
        return cls(opened, later, levels, arrays.is_column_major, arrays.flags)

    def changes(self, name: str, in_any_order: bool = True) -> bool | None:
        """From the first part to the later ones; None if there are none to tell by."""
        others = [own[name] for own in self.later if name in own]
        if not others:
            return None
        # Coordinates and ids stay what they are in whatever order the points are listed.
        is_place = names.axis_named(name) in SPACE_AXES and not names.is_often_field(name)
        in_any_order &= is_place or names.is_id(name)

        def values(array: Array) -> NDArray[np.floating]:
            return np.sort(excerpt(array), axis=None) if in_any_order else excerpt(array)

        first = values(self.arrays[name])
        return any(
            not (own.is_real or own.is_complex)
            or not np.array_equal(first, values(own), equal_nan=True)
            for own in others
        )
