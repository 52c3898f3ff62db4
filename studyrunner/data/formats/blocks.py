"""Files of several blocks, patches or zones: choosing some, and joining them into one."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError, suggest
from studyrunner.data.formats.arrays import Array, Arrays

CELL = "cell"  # the axis of values that belong to cells, where others belong to points
CORNERS = ("face", "corner")  # the axes of an array that lists points by their numbers


def chosen(available: Collection[str], patterns: Sequence[str], label: object) -> list[str]:
    """The blocks that the patterns name, by their whole path or any level of it."""
    found: set[str] = set()
    for pattern in patterns:
        matching = {
            name
            for name in available
            if any(own == pattern or fnmatchcase(own, pattern) for own in (name, *name.split("/")))
        }
        if not matching:
            problem = f"{label} has no block '{pattern}'. {suggest(pattern, available)}"
            raise InputError(problem, ("data", "block"))
        found |= matching
    return [name for name in available if name in found]


def _joined_array(blocks: Sequence[Arrays], counts: Sequence[tuple[int, int]], name: str) -> Array:
    model = next(block[name] for block in blocks if name in block)
    pieces: list[NDArray[Any]] = []
    points_before = 0
    for block, (points, cells) in zip(blocks, counts, strict=True):
        if model.dims == CORNERS:
            pieces += [block[name].values + points_before] if name in block else []
        elif name in block:
            pieces.append(block[name].values)
        else:
            length = cells if model.dims[0] == CELL else points
            pieces.append(np.full((length, *model.shape[1:]), np.nan, np.float32))
        points_before += points
    return replace(model, values=np.concatenate(pieces))


def joined(blocks: Sequence[Arrays], counts: Sequence[tuple[int, int]]) -> Arrays:
    """One block after the other; what one lacks is missing. `counts` are of points and cells."""
    if len(blocks) == 1:
        return blocks[0]
    names = dict.fromkeys(name for block in blocks for name in block)
    cells = [block.topology for block in blocks if block.topology]
    return replace(
        blocks[0],
        openers={name: partial(_joined_array, blocks, counts, name) for name in names},
        topology=(lambda: np.concatenate([own().ravel() for own in cells])) if cells else None,
    )
