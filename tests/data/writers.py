"""One flow, written in every format by that format's own library.

Each writer takes a folder and a random generator, which shuffles and turns whatever the format
lets it, and returns what a user would point `inspect` at.
"""

import ctypes
import ctypes.util
import json

import h5py
import meshio
import netCDF4
import numpy as np
import pandas as pd
import pytest
import pyvista
import scipy.io
import xarray
from vtkmodules.util.vtkAlgorithm import VTKPythonAlgorithmBase
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkIOHDF import vtkHDFWriter
from vtkmodules.vtkIOIOSS import vtkIOSSWriter

from tests.data.samples import GRID, TIMES, X, Y, flow, in_space, on_grid, point_columns
from tests.support import save_h5

NODES = np.arange(len(GRID)).reshape(len(X), len(Y))
QUADS = np.stack([NODES[:-1, :-1], NODES[1:, :-1], NODES[1:, 1:], NODES[:-1, 1:]], -1).reshape(
    -1, 4
)


def _step_name(random):
    """One of the ways in which programs number their steps."""
    return [
        lambda step: f"{step}",
        lambda step: f"{step:04d}",
        lambda step: f"{TIMES[step]:g}",
        lambda step: f"{TIMES[step]:.3f}",
        lambda step: f"{TIMES[step]:g}".replace(".", "_"),
        lambda step: f"{TIMES[step]}".replace(".", "p"),
    ][random.integers(6)]


def _turned(random, times=TIMES):
    """As an xarray data set, with its axes in any order and direction."""
    values = on_grid(times)
    data = xarray.Dataset(
        {name: (("time", "x", "y"), values[:, i]) for i, name in enumerate("uv")},
        {"time": times, "x": X, "y": Y},
    )
    flipped = {axis: slice(None, None, random.choice([-1, 1])) for axis in "xy"}
    return data.isel(flipped).transpose(*random.permutation(["time", "x", "y"]).tolist())


def _plain(data):
    return {name: data[name].values for name in ("u", "v", "time", "x", "y")}


def _stretches(suffix, write, named_axes):
    def writer(folder, random):
        for number, times in enumerate(np.split(TIMES, [7]) if named_axes else [TIMES]):
            write(folder / f"part{9 + number}.{suffix}", _turned(random, times))
        return folder

    return writer


def _mat73(path, data):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in _plain(data).items():
            file[name] = np.atleast_2d(values).T
            file[name].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def hdf5_groups(folder, random):
    name, arrays = _step_name(random), {}
    for step in range(len(TIMES)):
        data = _turned(random).isel(time=step).transpose("y", "x")
        arrays |= {f"t_{name(step)}/{n}": data[n].values for n in ("u", "v", "x", "y")}
    return save_h5(folder / "flow.h5", arrays)


def flattened_matrix(folder, random):
    order = random.choice(["C", "F"])
    matrices = {
        n: on_grid()[:, i].reshape(len(TIMES), -1, order=order).T for i, n in enumerate("uv")
    }
    arrays = matrices | {"nx": len(X), "ny": len(Y), "x": X, "y": Y, "t": TIMES}
    if random.integers(2):
        scipy.io.savemat(folder / "flow.mat", arrays)
    else:
        np.savez(folder / "flow.npz", **arrays)
    return folder


def _shuffled_table(random, step):
    return pd.DataFrame(point_columns(GRID, TIMES[step])).sample(frac=1, random_state=random)


def _per_step(suffix, write):
    def writer(folder, random):
        name, in_folders = _step_name(random), random.integers(2)
        for step in range(len(TIMES)):
            path = folder / (
                f"{name(step)}/cut.{suffix}" if in_folders else f"cut_{name(step)}.{suffix}"
            )
            path.parent.mkdir(exist_ok=True)
            write(path, random, step)
        return folder

    return writer


def long_table(folder, random):
    steps = (_shuffled_table(random, step).assign(t=time) for step, time in enumerate(TIMES))
    pd.concat(steps).sample(frac=1, random_state=random).to_csv(folder / "all.csv")
    return folder / "all.csv"


def _renumbered(random):
    order = random.permutation(len(GRID))
    return GRID[order], np.argsort(order)[QUADS]


def _mesh(points, quads, time):
    mesh = pyvista.UnstructuredGrid({pyvista.CellType.QUAD: quads}, in_space(points))
    mesh.point_data["u"], mesh.point_data["v"] = flow(points, time)
    return mesh


def _shuffled_mesh(random, step):
    return _mesh(*_renumbered(random), TIMES[step])


def _rectilinear(path, random, step):
    grid = pyvista.RectilinearGrid(*(line[:: random.choice([-1, 1])] for line in (X, Y)), [0.0])
    grid.point_data["u"], grid.point_data["v"] = flow(grid.points, TIMES[step])
    (grid if path.suffix == ".vtr" else grid.cast_to_structured_grid()).save(path)


def _two_blocks(path, random, step):
    mesh, halves = _shuffled_mesh(random, step), [range(6), range(6, len(QUADS))]
    blocks = {f"block{i}": mesh.extract_cells(halves[i]) for i in random.permutation(2)}
    for block in blocks.values():
        block.cell_data.clear()
        del block.point_data["vtkOriginalPointIds"]
    pyvista.MultiBlock(blocks).save(path)


def _collection(suffix):
    def writer(folder, random):
        files = [f"m{number}.vtu" for number in random.permutation(len(TIMES))]
        for step, file in enumerate(files):
            _shuffled_mesh(random, step).save(folder / file)
        listed = [(files[step], TIMES[step]) for step in random.permutation(len(TIMES))]
        entries = "".join(f'<DataSet timestep="{time}" file="{file}"/>' for file, time in listed)
        texts = {
            "pvd": f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>',
            "series": json.dumps({"files": [{"name": f, "time": t} for f, t in listed]}),
        }
        (folder / f"flow.{suffix}").write_text(texts[suffix])
        return folder

    return writer


class _Animated(VTKPythonAlgorithmBase):
    def __init__(self, mesh):
        super().__init__(nInputPorts=0, nOutputPorts=1, outputType="vtkUnstructuredGrid")
        self._mesh = mesh

    def RequestInformation(self, request, inputs, outputs):
        outputs.GetInformationObject(0).Set(Pipeline.TIME_STEPS(), TIMES, len(TIMES))
        outputs.GetInformationObject(0).Set(Pipeline.TIME_RANGE(), TIMES[[0, -1]], 2)
        return 1

    def RequestData(self, request, inputs, outputs):
        time = outputs.GetInformationObject(0).Get(Pipeline.UPDATE_TIME_STEP())
        self.GetOutputData(outputs, 0).ShallowCopy(_mesh(*self._mesh(), time))
        return 1


def vtkhdf(folder, random):
    source, writer = _Animated(lambda: _renumbered(random)), vtkHDFWriter()
    writer.SetInputConnection(source.GetOutputPort())
    writer.SetFileName(str(folder / f"flow.{random.choice(['vtkhdf', 'hdf'])}"))
    writer.SetWriteAllTimeSteps(True)
    writer.Write()
    return folder


def xdmf(folder, random):
    points, quads = _renumbered(random)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)  # where meshio puts the values
        with meshio.xdmf.TimeSeriesWriter("flow.xdmf") as writer:
            writer.write_points_cells(points, [("quad", quads)])
            for time in TIMES:
                writer.write_data(time, point_data=dict(zip("uv", flow(points, time), strict=True)))
    return folder


def exodus(folder, random):
    """Through the Exodus library, which VTK carries."""
    mesh = _renumbered(random)
    source, writer = _Animated(lambda: mesh), vtkIOSSWriter()
    writer.SetInputConnection(source.GetOutputPort())
    writer.SetFileName(str(folder / "flow.e"))
    writer.Write()
    with netCDF4.Dataset(folder / "flow.e", "a") as file:
        file["time_whole"][:] = TIMES  # which this writer leaves at zero
    return folder / "flow.e"


def exodus_by_meshio(folder, random):
    """meshio writes the mesh and one step, to which the other steps are added."""
    points, quads = _renumbered(random)
    first = dict(zip("uv", flow(points, TIMES[0]), strict=True))
    meshio.Mesh(in_space(points), [("quad", quads)], first).write(folder / "flow.e", "exodus")
    with netCDF4.Dataset(folder / "flow.e", "a") as file:
        for step, time in enumerate(TIMES):
            file["time_whole"][step] = time
            for number, field in enumerate(flow(points, time), 1):
                file[f"vals_nod_var{number}"][step] = field
    return folder / "flow.e"


def cgns(folder, random):
    """Through the CGNS library: a structured zone with a solution for each step."""
    if not (name := ctypes.util.find_library("cgns")):
        pytest.skip("the CGNS library is not installed")
    library, handle = ctypes.CDLL(name), ctypes.c_int()
    double, character, structured, vertex = 4, 5, 2, 2

    def call(function, *arguments, makes=True):
        given = [a.ctypes if isinstance(a, np.ndarray) else a for a in arguments]
        assert getattr(library, function)(*given, *[ctypes.byref(handle)] * makes) == 0
        return handle.value

    lines = [line[:: random.choice([-1, 1])] for line in (X, Y)]
    points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
    file = call("cg_open", bytes(folder / "flow.cgns"), 1)
    base = call("cg_base_write", file, b"Base", 2, 2)
    sizes = np.array([len(X), len(Y), len(X) - 1, len(Y) - 1, 0, 0], np.int32)
    zone = file, base, call("cg_zone_write", file, base, b"Zone", sizes, structured)
    for axis, line in zip((b"X", b"Y"), points.T, strict=True):
        call("cg_coord_write", *zone, double, b"Coordinate" + axis, line.copy())
    names = [f"Solution{step}".encode() for step in range(len(TIMES))]
    for name, time in zip(names, TIMES, strict=True):
        solution = call("cg_sol_write", *zone, name, vertex)
        for field, values in zip((b"u", b"v"), flow(points, time), strict=True):
            call("cg_field_write", *zone, solution, double, field, values.copy())
    count = np.array([32, len(TIMES)], np.int32)
    for function, *arguments in (
        ("cg_biter_write", file, base, b"Times", len(TIMES)),
        ("cg_gopath", file, b"/Base/Times"),
        ("cg_array_write", b"TimeValues", double, 1, count[1:], TIMES),
        ("cg_ziter_write", *zone, b"Steps"),
        ("cg_gopath", file, b"/Base/Zone/Steps"),
        (
            "cg_array_write",
            b"FlowSolutionPointers",
            character,
            2,
            count,
            b"".join(n.ljust(32) for n in names),
        ),
        ("cg_close", file),
    ):
        call(function, *arguments, makes=False)
    return folder / "flow.cgns"


def _tecplot_mesh(path, random, step):
    points, quads = _renumbered(random)
    values = dict(zip("uv", flow(points, TIMES[step]), strict=True))
    meshio.Mesh(points, [("quad", quads)], values).write(path, "tecplot")


def tecplot_zones(folder, random):
    text = 'TITLE = "flow"\nVARIABLES = "x"\n"y"\n"u"\n"v"\n'
    for step in random.permutation(len(TIMES)):
        lines = [line[:: random.choice([-1, 1])] for line in (X, Y)]
        points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2)
        packing, columns = (
            random.choice(["POINT", "BLOCK"]),
            [*points.T, *flow(points, TIMES[step])],
        )
        numbers = np.ravel(columns, "F" if packing == "POINT" else "C").reshape(-1, 4)
        text += f'ZONE T="step {step}"\n SOLUTIONTIME={TIMES[step]}\n I={len(X)}, J={len(Y)}, K=1\n'
        text += f" DATAPACKING={packing}\n" + "".join(
            " ".join(f"{n:.9E}" for n in row) + "\n" for row in numbers
        )
    (folder / "flow.dat").write_text(text)
    return folder / "flow.dat"


def _piv(header, row):
    def write(path, random, step):
        rows = _shuffled_table(random, step).to_numpy()
        path.write_text("\n".join([header, *map(row, rows), ""]))

    return write


DAVIS = '#DaVis 8.1.6 2D-vector 32 6 4 "position" "mm" "position" "mm" "velocity" "m/s"'
TSI = (
    'TITLE="D:\\run 1\\a.vec" VARIABLES="X mm", "Y mm", "U m/s", "V m/s", "CHC", '
    'DATASETAUXDATA Application="PIV" DATASETAUXDATA LengthUnit="mm" ZONE I=6, J=4, F=POINT'
)
OPENPIV = "# x\ty\tu\tv\tflags\tmask"


def _printed(row, delimiter):
    return delimiter.join(f"{value:.6f}" for value in row)


WRITERS = {
    "netcdf3": _stretches("nc", lambda p, d: d.to_netcdf(p, format="NETCDF3_64BIT"), True),
    "netcdf4": _stretches("nc", lambda p, d: d.to_netcdf(p), True),
    "netcdf4 as hdf5": _stretches("h5", lambda p, d: d.to_netcdf(p, engine="netcdf4"), True),
    "zarr2": _stretches("zarr", lambda p, d: d.to_zarr(p, zarr_format=2), True),
    "zarr3": _stretches("zarr", lambda p, d: d.to_zarr(p, consolidated=False), True),
    "hdf5": _stretches("h5", lambda p, d: save_h5(p, _plain(d)), False),
    "npz": _stretches("npz", lambda p, d: np.savez(p, **_plain(d)), False),
    "matlab5": _stretches("mat", lambda p, d: scipy.io.savemat(p, _plain(d)), False),
    "matlab73": _stretches("mat", _mat73, False),
    "hdf5 groups": hdf5_groups,
    "flattened": flattened_matrix,
    "csv": _per_step("csv", lambda p, r, s: _shuffled_table(r, s).to_csv(p)),
    "european csv": _per_step(
        "csv", lambda p, r, s: _shuffled_table(r, s).to_csv(p, sep=";", decimal=",", index=False)
    ),
    "parquet": _per_step("parquet", lambda p, r, s: _shuffled_table(r, s).to_parquet(p)),
    "long table": long_table,
    "vtk": _per_step("vtk", lambda p, r, s: _shuffled_mesh(r, s).save(p, binary=bool(s % 2))),
    "vtu": _per_step("vtu", lambda p, r, s: _shuffled_mesh(r, s).save(p)),
    "vtr": _per_step("vtr", _rectilinear),
    "vts": _per_step("vts", _rectilinear),
    "vtm": _per_step("vtm", _two_blocks),
    "pvd": _collection("pvd"),
    "series": _collection("series"),
    "vtkhdf": vtkhdf,
    "xdmf": xdmf,
    "exodus": exodus,
    "exodus by meshio": exodus_by_meshio,
    "cgns": cgns,
    "tecplot mesh": _per_step("dat", _tecplot_mesh),
    "tecplot zones": tecplot_zones,
    "davis": _per_step("txt", _piv(DAVIS, lambda row: _printed(row, "\t").replace(".", ","))),
    "tsi": _per_step("vec", _piv(TSI, lambda row: _printed(row, ", ") + ", 1")),
    "openpiv": _per_step("txt", _piv(OPENPIV, lambda row: _printed([*row, 0, 0], "\t"))),
}
