"""Any data set as one stream of blocks of snapshots, in the data's own units."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError, suggest
from studyrunner.data import formats
from studyrunner.data.formats.arrays import Array
from studyrunner.data.geometry import Geometry
from studyrunner.data.layout import Layout
from studyrunner.data.parts import Part, parts, settled
from studyrunner.data.snapshots import BLOCK_VALUES
from studyrunner.settings.data import Data


@dataclass(frozen=True)
class Block:
    """Consecutive snapshots of one simulation."""

    values: NDArray[np.floating]  # (snapshot, field, *space)
    simulation: int
    times: NDArray[np.float64] | None = None
    label: str = ""


@dataclass(frozen=True)
class Source:
    fields: list[str]
    units: list[str]
    geometry: Geometry
    cell_sizes: NDArray[np.float64]
    count: int  # of snapshots; an estimate where parts differ in length
    blocks: Iterator[Block]
    parameters: list[NDArray[np.float64]]  # a row per simulation, once the blocks are read
    parameter_names: list[str]


def open_source(data: Data, path: str, arrays: Mapping[str, Array] | None = None) -> Source:
    data = settled(data, path) if arrays is None else data
    stream = parts(data, path, arrays)
    part = next(stream)
    first = Layout(data, part)
    fields = first.fields()
    per_part = first.sizes.get("simulation", 1) * first.sizes.get(first.series or "", 1)
    rows: list[NDArray[np.float64]] = []
    return Source(
        fields=[name for name, _ in fields],
        units=[units for _, units in fields],
        geometry=first.geometry(),
        cell_sizes=first.cell_sizes(),
        count=per_part * max(part.of, 1),
        blocks=_blocks(data, chain([part], stream), (first.shape, len(fields)), rows),
        parameters=rows,
        parameter_names=data.parameters.names if data.parameters else [],
    )


def _blocks(
    data: Data,
    stream: Iterator[Part],
    expected: tuple[tuple[int, ...], int],
    parameters: list[NDArray[np.float64]],
) -> Iterator[Block]:
    simulation, family = -1, None
    for part in stream:
        layout = Layout(data, part)
        if (layout.shape, len(layout.fields())) != expected:
            raise InputError(
                f"{part.label} has {len(layout.fields())} fields of shape {layout.shape}, but "
                f"the data before it has {expected[1]} of {expected[0]}. All must be alike."
            )
        times = layout.times()
        continues = "simulation" not in (data.axes or ()) or (
            len(layout.outer) == 2 and part.family == family
        )
        family = part.family
        for index in range(layout.sizes.get("simulation", 1)):
            if simulation < 0 or not continues:
                simulation += 1
                if data.parameters and data.parameters.array:
                    parameters.append(_parameter_row(data, part, layout, index, simulation))
            step = max(1, BLOCK_VALUES // (expected[1] * int(np.prod(layout.shape))))
            for start in range(0, layout.sizes.get(layout.series or "", 1), step):
                span = slice(start, start + step)
                values = _read(data, part, layout, index, span)
                yield Block(
                    values, simulation, None if times is None else times[index, span], part.label
                )


def _read(data: Data, part: Part, layout: Layout, index: int, span: slice) -> NDArray[np.floating]:
    fields = []
    for name, array in layout.arrays.items():
        axes = layout.axes_of(array)
        chosen = {"simulation": index, layout.series: span}
        try:
            values = array.read(tuple(chosen.get(a, slice(None)) for a in axes), data.fill_value)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot read '{name}' in {part.label} ({error}).") from error
        axes = ["series" if a == layout.series else a for a in axes if a != "simulation"]
        for absent in {"series", "component"} - set(axes):
            values, axes = values[None], [absent, *axes]
        fields.append(
            values.transpose([axes.index(a) for a in ("series", "component", *layout.space)])
        )
    return np.concatenate(fields, axis=1) if len(fields) > 1 else fields[0]


def _parameter_row(
    data: Data, part: Part, layout: Layout, index: int, simulation: int
) -> NDArray[np.float64]:
    """From a table for the whole file, or from a vector in each simulation's file or group."""
    assert data.parameters and data.parameters.array
    name, width = data.parameters.array, len(data.parameters.names)
    array = part.get(name, "parameters", "array")
    values: NDArray[Any] = array.read().astype(np.float64)
    count, row = layout.sizes.get("simulation", 1), index
    if name not in part.arrays:
        count, row = values.size // width, simulation
    if values.shape == (width, count) != (count, width):
        values = values.T
    fits = values.shape == (count, width) or (1 in (count, width) and values.size == count * width)
    if not fits or row >= count:
        raise InputError(
            f"'{name}' has shape {array.shape}; it needs one row per simulation and one column "
            f"for each of {data.parameters.names}.",
            ("data", "parameters"),
        )
    return np.asarray(values.reshape(count, width)[row])


def parameter_table(data: Data) -> NDArray[np.float64]:
    """The named columns of `parameters.table`."""
    assert data.parameters and data.parameters.table
    (path,) = formats.expand(data.parameters.table)
    with formats.open_file(Path(path), data.decimal) as table:
        for name in data.parameters.names:
            if name not in table or not table[name].is_real:
                problem = f"{path} has no column of numbers '{name}'. {suggest(name, table)}"
                raise InputError(problem, ("data", "parameters", "names"))
        return np.column_stack([table[name].read() for name in data.parameters.names])
