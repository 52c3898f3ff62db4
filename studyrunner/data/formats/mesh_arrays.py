"""A pyvista mesh as arrays. Grids keep their shape; meshes offer their points, cells and sizes."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.formats.arrays import Array, Arrays, Opener
from studyrunner.data.formats.blocks import CELL, CORNERS

_TRIANGLE = 5  # VTK's number for the type
_GHOSTS = "vtkGhostType"  # marks the copies of cells that another process owns


def cell_sizes(mesh: Any) -> NDArray[np.float64]:
    """Lengths, areas or volumes."""
    measured = mesh.compute_cell_sizes().cell_data
    sizes = np.abs(np.asarray(measured["Length"] + measured["Area"] + measured["Volume"]))
    return np.asarray(sizes * (np.asarray(mesh.cell_data.get(_GHOSTS, 0)) == 0), np.float64)


def point_sizes(mesh: Any) -> NDArray[np.float64]:
    """Each cell's size, shared equally among its points."""
    cells = mesh.cast_to_unstructured_grid()
    corners = np.diff(cells.cell_offsets)
    shares = np.repeat(cell_sizes(mesh) / np.maximum(corners, 1), corners)
    return np.bincount(cells.cell_connectivity, shares, mesh.n_points).astype(np.float64)


def _openers(mesh: Any, on_points: Any, on_cells: Any) -> dict[str, Opener]:
    """`on_points` and `on_cells` make an `Array` of VTK's list of values."""
    openers: dict[str, Opener] = {}
    for name in sorted(mesh.cell_data):  # some readers list them in a random order
        own = f"cell:{name}" if name in mesh.point_data else name
        openers[own] = partial(on_cells, mesh.cell_data[name])
    openers |= {name: partial(on_points, mesh.point_data[name]) for name in sorted(mesh.point_data)}
    openers["points"] = lambda: replace(on_points(mesh.points), axis="point")
    if mesh.max_cell_dimensionality > 0:
        openers |= {
            "cell_centres": lambda: replace(on_cells(mesh.cell_centers().points), axis="point"),
            "cell_sizes": lambda: replace(on_cells(cell_sizes(mesh)), purpose="cell sizes"),
            "point_sizes": lambda: replace(on_points(point_sizes(mesh)), purpose="cell sizes"),
        }
    return openers


def of_grid(mesh: Any, is_rectilinear: bool) -> Arrays:
    used = [axis for axis in range(3) if mesh.dimensions[axis] > 1]
    dims = tuple("xyz"[axis] for axis in used)

    def shaped(values: Any, fewer: int) -> Array:
        shape = tuple(mesh.dimensions[axis] - fewer for axis in used)
        grid = np.asarray(values).reshape(shape + values.shape[1:], order="F")
        return Array(grid, dims + ("component",) * (values.ndim - 1))

    openers = _openers(mesh, partial(shaped, fewer=0), partial(shaped, fewer=1))
    if is_rectilinear:
        del openers["points"], openers["cell_centres"]
        for name in dims:
            nodes = np.asarray(getattr(mesh, name))
            openers[name] = Array(nodes, (name,), axis=name)
            openers[f"cell_{name}"] = Array((nodes[1:] + nodes[:-1]) / 2, (name,), axis=name)
    return Arrays(openers)


def of_mesh(mesh: Any) -> Arrays:
    cells = cache(mesh.cast_to_unstructured_grid)

    def listed(values: Any, axis: str) -> Array:
        return Array(np.asarray(values), (axis, "component")[: values.ndim])

    def triangles() -> Array:
        found = np.empty((0, 3), int)
        if mesh.max_cell_dimensionality == 2:
            found = cells().triangulate().cells_dict.get(_TRIANGLE, found)
        return Array(found, CORNERS, purpose="mesh topology")

    openers = _openers(mesh, partial(listed, axis="point"), partial(listed, axis=CELL))
    topology = (lambda: np.asarray(cells().cell_connectivity)) if "cell_sizes" in openers else None
    return Arrays(openers | {"triangles": triangles}, topology=topology)
