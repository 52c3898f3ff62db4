"""VTK files. Grids keep their shape; meshes offer their points, cells and cell sizes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.core.errors import InputError, require
from studyrunner.data.formats.arrays import Array, Arrays

Openers = dict[str, Callable[[], Array]]


def collection(path: Path) -> list[Path]:
    """The files of a .pvd collection, in the order of their times."""
    entries = require("pyvista", "vtk").PVDReader(path).datasets
    if len({entry.time for entry in entries}) < len(entries):
        raise InputError(f"{path} has several parts per time step. Merge them, or give a pattern.")
    return [path.parent / entry.path for entry in sorted(entries, key=lambda entry: entry.time)]


def _grid(mesh: Any, rectilinear: bool) -> Openers:
    used = [axis for axis in range(3) if mesh.dimensions[axis] > 1]
    dims = tuple("xyz"[axis] for axis in used)

    def shaped(values: Any, fewer: int) -> Array:
        shape = tuple(mesh.dimensions[axis] - fewer for axis in used)
        grid = np.asarray(values).reshape(shape + values.shape[1:], order="F")
        return Array(grid, dims + ("component",) * (values.ndim - 1))

    openers: Openers = {name: partial(shaped, v, 1) for name, v in mesh.cell_data.items()}
    openers |= {name: partial(shaped, v, 0) for name, v in mesh.point_data.items()}
    if not rectilinear:
        return openers | {
            "points": lambda: shaped(mesh.points, 0),
            "cell_centres": lambda: shaped(mesh.cell_centers().points, 1),
        }
    for name in dims:
        nodes = np.asarray(getattr(mesh, name))
        openers[name] = partial(Array, nodes, (name,))
        openers[f"cell_{name}"] = partial(Array, (nodes[1:] + nodes[:-1]) / 2, (name,))
    return openers


def _mesh(mesh: Any) -> Openers:
    def listed(values: Any) -> Array:
        return Array(np.asarray(values), ("point", "component")[: values.ndim])

    def sizes() -> Array:
        measured = mesh.compute_cell_sizes().cell_data
        return listed(abs(measured["Length"] + measured["Area"] + measured["Volume"]))

    def triangles() -> Array:
        cells = mesh.cast_to_unstructured_grid().triangulate().cells_dict
        return Array(cells.get(5, np.empty((0, 3), int)))  # VTK_TRIANGLE

    stored = dict(mesh.cell_data) | dict(mesh.point_data)
    return {name: partial(listed, values) for name, values in stored.items()} | {
        "points": lambda: listed(mesh.points),
        "triangles": triangles,
        "cell_centres": lambda: listed(mesh.cell_centers().points),
        "cell_sizes": sizes,
    }


@contextmanager
def read(path: Path) -> Iterator[Mapping[str, Array]]:
    pyvista = require("pyvista", "vtk")
    with pyvista.VtkErrorCatcher(raise_errors=True, send_to_logging=False, emit_warnings=False):
        mesh = pyvista.read(path)
    if isinstance(mesh, pyvista.ImageData):
        mesh = mesh.cast_to_rectilinear_grid()
    if isinstance(mesh, pyvista.RectilinearGrid | pyvista.StructuredGrid):
        yield Arrays(_grid(mesh, isinstance(mesh, pyvista.RectilinearGrid)))
    else:
        yield Arrays(_mesh(mesh))
