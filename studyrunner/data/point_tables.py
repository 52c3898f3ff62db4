"""Tables as snapshots: one row per point (and time), or one row per snapshot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError, suggest
from studyrunner.data.formats import in_order
from studyrunner.data.formats.arrays import Array
from studyrunner.data.names import axis_named
from studyrunner.settings.data import GRID_AXES, Data

WHOLE_TABLE = "table"
Frame = tuple[str, str, dict[str, Array]]  # label, simulation, arrays


def grid_of(points: NDArray[Any]) -> tuple[list[NDArray[Any]], NDArray[np.intp]] | None:
    """If the points fill a rectilinear grid: its axes, and the row of each node."""
    axes, indices = [], []
    for values in points.T:
        unique, index = np.unique(values, return_inverse=True)
        gaps = np.diff(unique)
        starts = np.r_[True, gaps > 1e-4 * gaps.max(initial=0)]  # printed with rounding
        axes.append(unique[starts])
        indices.append((np.cumsum(starts) - 1)[index])
    shape = tuple(map(len, axes))
    if np.prod(shape, dtype=float) != len(points):
        return None
    rows = np.full(shape, -1)
    rows[tuple(indices)] = np.arange(len(points))
    return None if (rows < 0).any() else (axes, rows)


def coordinate_columns(table: Mapping[str, Array]) -> dict[str, str]:
    """The columns whose names say that they locate a row, by axis."""
    found: dict[str, str] = {}
    for name in table:
        axis = axis_named(name)
        if axis in ("simulation", "time", *GRID_AXES):
            found.setdefault(axis, name)
    return found


def settle(data: Data, table: Mapping[str, Array]) -> Data:
    """With the coordinate columns named, and with grid axes if the points fill a grid."""
    if data.fields == [WHOLE_TABLE] and WHOLE_TABLE not in table:
        return data
    columns = {str(axis): name for axis, name in (data.coordinates or {}).items()}
    if data.coordinates is None:
        columns = {
            a: n for a, n in coordinate_columns(table).items() if n not in (data.fields or ())
        }
    axes: list[str] = list(data.axes or ())
    if "point" in axes and all(name in table for name in columns.values()):
        located = {
            a: table[columns[a]].values
            for a in GRID_AXES
            if a in columns and table[columns[a]].is_real
        }
        located = {axis: values for axis, values in located.items() if np.ptp(values) != 0}
        if len(located) > 1 and grid_of(np.unique(np.column_stack(list(located.values())), axis=0)):
            axes[axes.index("point") : axes.index("point") + 1] = located
    return data.model_copy(update={"axes": axes, "coordinates": columns})


class PointTables:
    """Brings every table of a series into the first one's order of points, or onto its grid."""

    def __init__(self, data: Data) -> None:
        self._data = data
        self._columns: dict[str, str] = {str(k): v for k, v in (data.coordinates or {}).items()}
        self._on_grid: list[str] = [axis for axis in data.axes or () if axis in GRID_AXES]
        self._first: tuple[str, NDArray[Any], NDArray[np.intp]] | None = None
        self.is_long = False

    def frames(self, label: str, table: Mapping[str, Array]) -> list[Frame]:
        if self._data.fields == [WHOLE_TABLE] and WHOLE_TABLE not in table:
            return [(label, "", self._wide(table))]
        wanted = {"fields": self._data.fields or [], "coordinates": list(self._columns.values())}
        wanted["weights"] = [self._data.weights] if self._data.weights else []
        columns = {}
        for key, names in wanted.items():
            for name in names:
                if name not in table:
                    problem = f"{label} has no column '{name}'. {suggest(name, table)}"
                    raise InputError(problem, ("data", key))
                columns[name] = table[name].values[...]
        frames = []
        for suffix, family, rows in self._runs(label, columns):
            order = rows[self._arrange(label + suffix, {n: v[rows] for n, v in columns.items()})]
            frame = {name: Array(values[order]) for name, values in columns.items()}
            if time := self._columns.get("time"):
                frame[time] = Array(columns[time][rows[:1]])
            frames.append((label + suffix, family, frame))
        return frames

    def _wide(self, table: Mapping[str, Array]) -> dict[str, Array]:
        apart = {name: table[name] for name in self._columns.values() if name in table}
        values = [table[n].values for n in table if n not in apart and table[n].is_real]
        return {WHOLE_TABLE: Array(np.column_stack(values))} | apart

    def _runs(
        self, label: str, columns: dict[str, NDArray[Any]]
    ) -> list[tuple[str, str, NDArray[np.intp]]]:
        """The rows of each snapshot, ordered by simulation and then time."""
        rows = np.arange(len(next(iter(columns.values()))))
        names = [self._columns[axis] for axis in ("simulation", "time") if axis in self._columns]
        if not names:
            return [("", "", rows)]
        import pandas as pd

        self.is_long = True
        keys = pd.DataFrame({name: columns[name] for name in names})
        if keys.isna().any(axis=None):
            raise InputError(f"{label}: a row has no {' or '.join(names)}. Fill it or remove it.")
        groups = {
            key if isinstance(key, tuple) else (key,): np.asarray(found)
            for key, found in keys.groupby(names).indices.items()
        }
        texts = in_order({value for key in groups for value in key if isinstance(value, str)})
        place = {text: index for index, text in enumerate(texts)}
        ordered = sorted(groups, key=lambda key: [place.get(value, value) for value in key])
        family = label if "simulation" in (self._data.axes or ()) else ""
        return [
            (
                f" at {', '.join(f'{n} = {v}' for n, v in zip(names, key, strict=True))}",
                f"{family}:{key[0]}" if "simulation" in self._columns else family,
                groups[key],
            )
            for key in ordered
        ]

    def _arrange(self, label: str, columns: dict[str, NDArray[Any]]) -> NDArray[np.intp]:
        """For each point or grid node, its row."""
        axes = self._on_grid or [axis for axis in (*GRID_AXES, "point") if axis in self._columns]
        if not axes:
            return np.arange(len(next(iter(columns.values()))))
        for axis in axes:
            if axis not in self._columns:
                raise InputError(f"name the column for axis {axis}.", ("data", "coordinates"))
        points = np.column_stack([columns[self._columns[axis]] for axis in axes])
        if points.dtype.kind not in "iuf" or not np.isfinite(points).all():
            raise InputError(f"{label}: a row has no coordinates. Is it a total? Remove it.")
        by_place = np.lexsort(points.T)
        if self._first is None:
            if not np.diff(points[by_place], axis=0).any(axis=1).all():
                raise InputError(
                    f"{label}: two rows have the same coordinates. If the table holds several "
                    "snapshots, name its time column too.",
                    ("data", "coordinates"),
                )
            rows = np.arange(len(points))
            if self._on_grid:
                grid = grid_of(points)
                if grid is None:
                    problem = f"the points of {label} fill no grid. Use the axis 'point' instead."
                    raise InputError(problem, ("data", "axes"))
                rows = grid[1]
            self._first = label, points[by_place], np.argsort(by_place)[rows]
        first, known, ranks = self._first
        if points.shape != known.shape or np.any(
            abs(points[by_place] - known) > 1e-4 * np.ptp(known, axis=0)
        ):
            raise InputError(
                f"{label} ({len(points):,} rows) has other points than {first} ({len(known):,} "
                "rows). Every snapshot needs the same points; leave missing values empty or NaN."
            )
        return by_place[ranks]
