"""A study's snapshots as its settings describe them: built in or from files, and strided."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from studyrunner.data import builtin
from studyrunner.data.formats.arrays import Array
from studyrunner.data.source import Source, open_source
from studyrunner.settings.data import Data


def source_of(
    data: Data, arrays: Mapping[str, Array] | None = None, other_file: str | None = None
) -> Source:
    if data.builtin:
        source = builtin.generate(data.builtin, data.seed or 0)
    else:
        source = open_source(data, other_file or data.path or "", arrays)
    return _strided(source, data.stride) if data.stride else source


def _strided(source: Source, stride: int) -> Source:
    grid = source.geometry
    kept: Any = (slice(None, None, stride),) * len(grid.shape)
    weights, points = source.cell_sizes[kept], grid.points
    if points is not None:
        points = points.reshape(*grid.shape, -1)[kept].reshape(weights.size, -1)
    lines = {axis: line[::stride] for axis, line in grid.lines.items()}
    return replace(
        source,
        geometry=replace(grid, shape=weights.shape, lines=lines, points=points, triangles=None),
        cell_sizes=weights / weights.mean(),
        blocks=(replace(block, values=block.values[..., *kept]) for block in source.blocks),
    )
