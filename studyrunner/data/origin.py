"""A study's snapshots as its settings describe them: built in or from files, and strided."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from studyrunner.data import builtin
from studyrunner.data.formats.arrays import Array
from studyrunner.data.geometry import Geometry
from studyrunner.data.source import Block, Source
from studyrunner.settings.data import Data


def source_of(
    data: Data,
    arrays: Mapping[str, Array] | None = None,
    other_file: str | None = None,
    like: Geometry | None = None,
) -> Source:
    """The study's own data; or `arrays` or `other_file`, which are laid out as that is.

    With `like`, a study's geometry, the snapshots come on its points, or are refused.
    """
    if data.builtin:
        source = builtin.generate(data.builtin, data.seed or 0)
        source = replace(source, blocks=_generated(source, data.steps))
    else:
        from studyrunner.data.reading.stream import open_source  # slow to import

        source = open_source(data, other_file or data.path or "", arrays, like)
    is_strided = like is not None and not data.builtin
    return _strided(source, data.stride) if data.stride and not is_strided else source


def _generated(source: Source, steps: slice) -> Iterator[Block]:
    for _, own in groupby(source.blocks, key=lambda block: block.simulation):
        source.simulation_names.append("")
        source.simulation_labels.append("")
        if steps == slice(None):
            yield from own
            continue
        blocks = list(own)
        values = np.concatenate([block.values for block in blocks])
        times = np.concatenate([block.times for block in blocks if block.times is not None])
        yield replace(blocks[0], values=values[steps], times=times[steps])


def _strided(source: Source, stride: int) -> Source:
    grid = source.geometry
    kept: Any = (slice(None, None, stride),) * len(grid.shape)
    weights, points, ids = source.cell_sizes[kept], grid.points, grid.ids
    if points is not None:
        points = points.reshape(*grid.shape, -1)[kept].reshape(weights.size, -1)
    if ids is not None:
        ids = ids.reshape(grid.shape)[kept].ravel()
    lines = {axis: line[::stride] for axis, line in grid.lines.items()}
    coarse = replace(grid, shape=weights.shape, lines=lines, points=points, ids=ids, triangles=None)
    return replace(
        source,
        geometry=coarse,
        cell_sizes=weights / weights.mean(),
        blocks=(replace(block, values=block.values[..., *kept]) for block in source.blocks),
    )
