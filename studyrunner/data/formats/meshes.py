"""VTK, OpenFOAM, Exodus, EnSight, CGNS and XDMF, all through pyvista: their times and blocks."""

import importlib
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.core.errors import InputError, require
from studyrunner.data import formats
from studyrunner.data.formats import blocks, classic_netcdf, companions, mesh_arrays, xdmf
from studyrunner.data.formats.arrays import Arrays, Options, Steps
from studyrunner.data.numbering import is_number

_READ_AS = {".encas": ".case", ".h5": ".vtkhdf", ".hdf5": ".vtkhdf"}
_WORDED_LINE = re.compile(rb"(?im)^[ \t]*(?!nan\b|inf\b)[a-z_].*")
_ARRAY_HEADER = re.compile(rb"(?i)LOOKUP_TABLE \S+|(?!OFFSETS|CONNECTIVITY).* (float|double|int)")
_TIME_NAMES = ("TimeValue", "TIME", "Time", "time")


@contextmanager
def _checked(path: Path) -> Iterator[None]:
    """VTK reports trouble on the side, and goes on with whatever it has read."""
    pyvista = require("pyvista", "vtk")
    catcher = pyvista.VtkErrorCatcher(send_to_logging=False, emit_warnings=False)
    with formats.readable(path):
        with pyvista.vtk_verbosity("off"), catcher:
            yield
        for event in catcher.events:
            if event.kind == "ERROR" or "error" in event.alert.lower():
                raise RuntimeError(" ".join(event.alert.split()))


def _openfoam_reader(case: Path) -> Any:
    def times(folder: Path) -> int:
        return sum(is_number(inner.name) for inner in folder.glob("*"))

    reader = require("pyvista", "vtk").POpenFOAMReader(case / "system" / "controlDict")
    if max(map(times, case.glob("processor*")), default=0) > times(case):
        reader.case_type = "decomposed"
    reader.cell_to_point_creation = False  # the solver's own values, not interpolated ones
    reader.enable_all_patch_arrays()
    return reader


def _algorithm(path: Path) -> Any:
    """VTK's reader for the file, set to give the values as the solver wrote them."""
    pyvista, suffix = require("pyvista", "vtk"), path.suffix.lower()
    if path.is_dir() or suffix == ".foam":
        return _openfoam_reader(path if path.is_dir() else path.parent).reader
    for file in companions.named_by(path):
        if not file.exists():
            raise InputError(f"{path} names {file}, which is missing.")
    if suffix in companions.XDMF:  # pyvista's own class refuses a file without times
        algorithm = importlib.import_module("vtkmodules.vtkIOXdmf2").vtkXdmfReader()
        algorithm.SetFileName(str(path))
        return algorithm
    if formats.is_exodus(path):
        classic_netcdf.check_whole(path)
    reader = pyvista.get_reader(path, force_ext=_READ_AS.get(suffix, suffix))
    if formats.is_exodus(path):
        reader.disable_displacements()
        reader.reader.SetGenerateObjectIdCellArray(False)
    elif suffix == ".cgns":
        reader.enable_all_bases()
    return reader.reader


def _leaves(data: Any, name: str) -> Iterator[tuple[str, Any]]:
    pyvista = require("pyvista", "vtk")
    if isinstance(data, pyvista.DataSet):
        if data.n_points:
            yield name, data
    elif data is not None:
        for index, inner in enumerate(data):
            own = data.get_block_name(index) if isinstance(data, pyvista.MultiBlock) else None
            yield from _leaves(inner, f"{name}/{(own or str(index)).strip()}".lstrip("/"))


def _check_legacy_text(path: Path, mesh: Any) -> None:
    """Where such a file ends early, VTK fills its last array with arbitrary memory."""
    with path.open("rb") as file:
        if b"ASCII" not in [file.readline() for _ in range(3)][-1].upper():
            return
        text = file.read()
    *_, last = _WORDED_LINE.finditer(text)
    sizes = {
        a.size for data in (mesh.point_data, mesh.cell_data, mesh.field_data) for a in data.values()
    }
    count = len(text[last.end() :].split())
    if _ARRAY_HEADER.fullmatch(last[0].strip()) and sizes and count not in sizes:
        raise InputError(
            f"{path} is cut short: its last array has {count:,} values. Copy it again."
        )


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _checked(path):
            self._algorithm = _algorithm(path)
            self._algorithm.UpdateInformation()
            self._declared = xdmf.Declared(path) if path.suffix.lower() in companions.XDMF else None
        stated = self._algorithm.GetOutputInformation(0)
        self.times: list[float] = list(
            stated.Get(self._algorithm.GetExecutive().TIME_STEPS()) or ()
        )
        if path.suffix.lower() == ".vtk":  # whose reader always says 0
            self.times = []
        if len(set(self.times)) < len(self.times):
            raise InputError(f"{path} has two steps at the same time, which cannot be told apart.")

    def leaves(self, time: float | None, name: str = "") -> list[tuple[str, Any]]:
        with _checked(self._path):
            if time is None:
                self._algorithm.Update()
            else:
                self._algorithm.UpdateTimeStep(time)
        with formats.readable(self._path):
            output = self._algorithm.GetOutputDataObject(0)
            data = require("pyvista", "vtk").wrap(output, validate=False)
            found = list(_leaves(data, name))
        if not found:
            raise InputError(f"{self._path} holds no mesh. Is it complete?")
        if self._path.suffix.lower() == ".vtk":
            _check_legacy_text(self._path, found[0][1])
        # The reader uses its output again for the next step.
        found = [(own, mesh.copy() if len(self.times) > 1 else mesh) for own, mesh in found]
        if self._declared:
            for own, mesh in found:
                self._declared.drop_stale(own, time, mesh)
        return found


def _overlaid(meshes: list[Any]) -> list[Any]:
    """FEniCS and others write each field as a block of its own, all on the same mesh."""
    distinct: list[Any] = []
    for mesh in meshes:
        for known in distinct:
            same = known.n_cells == mesh.n_cells and np.array_equal(known.points, mesh.points)
            if same and not _fields(known) & _fields(mesh):
                known.point_data.update(mesh.point_data)
                known.cell_data.update(mesh.cell_data)
                break
        else:
            distinct.append(mesh)
    return distinct


def _fields(mesh: Any) -> set[str]:
    return {*mesh.point_data, *mesh.cell_data}


def _arrays(
    path: Path, leaves: list[tuple[str, Any]], time: float | None, options: Options
) -> Arrays:
    """Of the blocks that are asked for; else of those with values that fill the most dimensions."""
    pyvista = require("pyvista", "vtk")
    if options.blocks:
        wanted = blocks.chosen([name for name, _ in leaves], options.blocks, path)
    else:
        rank = {name: (bool(_fields(mesh)), mesh.max_cell_dimensionality) for name, mesh in leaves}
        wanted = [name for name in rank if rank[name] == max(rank.values())]
    meshes = _overlaid([mesh for name, mesh in leaves if name in wanted])
    first = meshes[0]
    if len(meshes) == 1 and isinstance(first, pyvista.ImageData | pyvista.RectilinearGrid):
        is_image = isinstance(first, pyvista.ImageData)
        arrays = mesh_arrays.of_grid(first.cast_to_rectilinear_grid() if is_image else first, True)
    elif len(meshes) == 1 and isinstance(first, pyvista.StructuredGrid):
        arrays = mesh_arrays.of_grid(first, False)
    else:
        counts = [(mesh.n_points, mesh.n_cells) for mesh in meshes]
        arrays = blocks.joined([mesh_arrays.of_mesh(mesh) for mesh in meshes], counts)
    stated = (first.field_data[name] for name in _TIME_NAMES if name in first.field_data)
    time = next((float(own[0]) for own in stated if own.size == 1), None) if time is None else time
    if time is not None and float(np.float32(time)) == time:
        time = float(str(np.float32(time)))  # 0.1 rather than 0.10000000149
    offered = {name: name in wanted for name, _ in leaves} if len(leaves) > 1 else {}
    return replace(arrays, time=time, blocks=offered)


def _collection(path: Path, options: Options) -> Steps:
    by_time: dict[float, list[tuple[str, Path]]] = defaultdict(list)
    for time, name, file in companions.collection(path):
        if not file.exists():
            raise InputError(f"{path} names {file}, which is missing.")
        if name in dict(by_time[time]):
            raise InputError(
                f"{path} lists two files for the same part at time {time:g}. Remove the one that "
                "does not count, or give a pattern of the files."
            )
        by_time[time].append((name, file))
    times = sorted(by_time)

    def load(step: int) -> Arrays:
        files = by_time[times[step]]
        named = [(name if len(files) > 1 else "", file) for name, file in files]
        leaves = [leaf for name, file in named for leaf in _File(file).leaves(None, name)]
        return _arrays(path, leaves, times[step], options)

    return Steps(len(times), load)


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays | Steps]:
    if path.suffix.lower() in (".pvd", ".series"):
        yield _collection(path, options)
        return
    file = _File(path)
    times: list[float | None] = [*sorted(file.times)] or [None]

    def load(step: int) -> Arrays:
        return _arrays(path, file.leaves(times[step]), times[step], options)

    yield Steps(len(times), load) if len(times) > 1 else load(0)
