"""A Tecplot zone as a table of its points, with its cells beside it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import require
from studyrunner.data import names
from studyrunner.data.formats import mesh_arrays
from studyrunner.data.formats.arrays import ROW, Array, Arrays, Opener
from studyrunner.data.formats.blocks import CELL, CORNERS

CORNER_COUNTS = {"LINESEG": 2, "TRIANGLE": 3, "QUADRILATERAL": 4, "TETRAHEDRON": 4, "BRICK": 8}
_DIMENSIONS = {"LINESEG": 1, "TRIANGLE": 2, "QUADRILATERAL": 2, "TETRAHEDRON": 3, "BRICK": 3}
_VTK_TYPES = {(1, 2): 3, (2, 3): 5, (2, 4): 9, (3, 4): 10, (3, 8): 12}  # by dimensions and corners
_AROUND = [0, 1, 3, 2, 4, 5, 7, 6]  # from the corners in binary order to the order around a face


@dataclass(frozen=True, kw_only=True)
class Zone:
    title: str
    time: float | None
    columns: dict[str, NDArray[Any]]
    on_cells: set[str]
    element: str
    shape: tuple[int, ...]  # I, J and K of an ordered zone
    connectivity: NDArray[np.int64] | None

    @property
    def dimensions(self) -> int:
        return _DIMENSIONS.get(self.element, sum(size > 1 for size in self.shape))

    @cached_property
    def points(self) -> NDArray[Any]:
        """By the variables that are called like coordinates, or else by the first ones."""
        nodal = [name for name in self.columns if name not in self.on_cells]
        located = [name for name in nodal if names.axis_named(name) in ("x", "y", "z")]
        used = located or nodal[: max(self.dimensions, 1)]
        return np.column_stack([self.columns[name] for name in used[:3]])

    @cached_property
    def cells(self) -> NDArray[np.int64] | None:
        if self.element != "ORDERED" or not self.dimensions:
            return self.connectivity
        numbers = np.arange(len(self.points)).reshape([n for n in self.shape[::-1] if n > 1])
        sides = product((slice(None, -1), slice(1, None)), repeat=self.dimensions)
        corners = [numbers[side].ravel() for side in sides]
        return np.column_stack([corners[index] for index in _AROUND[: len(corners)]])

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.points), 0 if self.cells is None else len(self.cells)

    def has_points_of(self, other: "Zone") -> bool:
        return np.array_equal(self.points, other.points)

    def mesh(self) -> Any:
        assert self.cells is not None
        kind = _VTK_TYPES[self.dimensions, self.cells.shape[1]]
        points = np.pad(self.points, ((0, 0), (0, 3 - self.points.shape[1])))
        return require("pyvista", "vtk").UnstructuredGrid({kind: self.cells}, points)


def arrays_of(zone: Zone) -> Arrays:
    openers: dict[str, Opener] = {
        name: Array(values, (CELL if name in zone.on_cells else ROW,))
        for name, values in zone.columns.items()
    }
    cells = zone.cells
    if cells is None:
        return Arrays(openers, is_table=True)
    sizes = "cell sizes"
    if zone.dimensions == 2:
        triangles = cells if cells.shape[1] == 3 else np.vstack([cells[:, :3], cells[:, [0, 2, 3]]])
        openers["triangles"] = Array(triangles, CORNERS, purpose="mesh topology")
    if zone.on_cells:
        centres = zone.points[cells].mean(axis=1)
        openers["cell_centres"] = Array(centres, (CELL, "component"), axis="point")
        openers["cell_sizes"] = lambda: Array(
            mesh_arrays.cell_sizes(zone.mesh()), (CELL,), purpose=sizes
        )
    if zone.element != "ORDERED" or zone.dimensions > 1:
        openers["point_sizes"] = lambda: Array(
            mesh_arrays.point_sizes(zone.mesh()), ("point",), purpose=sizes
        )
    # The rows of an ordered zone are often a camera's window, which must not move unnoticed.
    is_mesh = zone.element != "ORDERED"
    return Arrays(openers, is_table=True, topology=(lambda: cells) if is_mesh else None)
