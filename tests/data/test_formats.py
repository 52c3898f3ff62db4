"""One array, saved in every format and order of axes, gives the same snapshots."""

from itertools import permutations

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import pyvista
import scipy.io
import xarray

from studyrunner import InputError
from studyrunner.commands import planning
from studyrunner.commands.inspecting import inspect
from tests.support import physical, prepared, save_h5

AXES = ("time", "component", "x", "y")
TRUTH = np.random.default_rng(0).integers(-900, 900, (12, 2, 5, 7)).astype(float)
X, Y = np.linspace(0, 2, 5), np.linspace(-3, 3, 7)


def _mat73(path, values):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["a"] = values.T  # MATLAB is column-major
        file["a"].attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def _netcdf(path, values, kind):
    with netCDF4.Dataset(path, "w", format=kind) as file:
        names = [file.createDimension(f"d{i}", n).name for i, n in enumerate(values.shape)]
        file.createVariable("a", "f4", names)[:] = values


WRITERS = {
    "d.h5": ("g/a", lambda path, a: save_h5(path, {"g/a": a})),
    "d.npy": ("array", np.save),
    "d.npz": ("a", lambda path, a: np.savez_compressed(path, a=a)),
    "v5.mat": ("a", lambda path, a: scipy.io.savemat(path, {"a": a})),
    "struct.mat": ("s/a", lambda path, a: scipy.io.savemat(path, {"s": {"a": a}})),
    "v73.mat": ("a", _mat73),
    "v3.nc": ("a", lambda path, a: _netcdf(path, a, "NETCDF3_CLASSIC")),
    "v4.nc": ("a", lambda path, a: _netcdf(path, a, "NETCDF4")),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_order_of_axes_and_any_dtype(tmp_path, name):
    field, write = WRITERS[name]
    random = np.random.default_rng(1)
    for number, order in enumerate(permutations(range(4))):
        axes, path = [AXES[i] for i in order], tmp_path / f"{number}{name}"
        dtype = random.choice(["<f8", ">f8", ">f4", "<i2", ">i4"])
        write(path, TRUTH.transpose(order).astype(dtype))
        expected = TRUTH if axes.index("x") < axes.index("y") else TRUTH.swapaxes(2, 3)
        got = physical(prepared(path, fields=field, axes=axes))
        np.testing.assert_allclose(got, expected, atol=1e-3)


def _rows(step, seed):
    x, y = np.meshgrid(X, Y, indexing="ij")
    columns = {"x [mm]": x, "y [mm]": y, "u": TRUTH[step, 0], "v": TRUTH[step, 1]}
    return pd.DataFrame({k: v.ravel() for k, v in columns.items()}).sample(
        frac=1, random_state=seed
    )


def _vtk(step, kind):
    grid = pyvista.RectilinearGrid(X, Y, np.zeros(1))
    grid.point_data["u"], grid.point_data["v"] = (field.ravel("F") for field in TRUTH[step])
    return grid if kind == "vtr" else grid.cast_to_structured_grid()


SERIES = {
    "csv": lambda path, step: _rows(step, step).to_csv(path, index=False),
    "tsv": lambda path, step: _rows(step, step).to_csv(path, sep="\t"),
    "parquet": lambda path, step: _rows(step, step).to_parquet(path),
    "vtr": lambda path, step: _vtk(step, "vtr").save(path),
    "vts": lambda path, step: _vtk(step, "vts").save(path),
    "npz": lambda path, step: np.savez(path, u=TRUTH[step, 0], v=TRUTH[step, 1], x=X, y=Y),
}


def through_inspect(tmp_path, target, data=None):
    (tmp_path / "study.yaml").write_text(inspect([str(target)])[1])
    study, document = planning.read_study(tmp_path / "study.yaml", ["search.latent_dim=2"])
    return planning.make_plan(study, document, data, shrink=False).snapshots


@pytest.mark.parametrize("suffix", SERIES)
def test_a_file_per_step_from_inspect_alone(tmp_path, suffix):
    (tmp_path / "steps [a]").mkdir()
    for step in range(len(TRUTH)):  # unpadded, so that 10 sorts before 2 as text
        SERIES[suffix](tmp_path / "steps [a]" / f"f{step}.{suffix}", step)
    snapshots = through_inspect(tmp_path, tmp_path / "steps [a]")
    np.testing.assert_allclose(physical(snapshots), TRUTH, atol=1e-3)


def test_points_that_fill_a_grid_become_it(tmp_path):
    long = pd.concat(_rows(step, step).assign(t=step / 2) for step in range(len(TRUTH)))
    long.sample(frac=1, random_state=0).to_parquet(tmp_path / "all.parquet")
    snapshots = prepared(tmp_path / "all.parquet", fields=["u", "v"], axes=["time", "point"])
    np.testing.assert_allclose(physical(snapshots), TRUTH, atol=1e-3)
    np.testing.assert_array_equal(snapshots.description.geometry.lines["y"], Y)
    np.testing.assert_array_equal(snapshots.description.time, np.arange(12) / 2)


def test_a_vtk_collection_of_meshes_with_vectors(tmp_path):
    entries = ""
    for step in range(len(TRUTH)):
        mesh = _vtk(step, "vts").cast_to_unstructured_grid()
        mesh.point_data["w"] = np.outer(mesh.point_data.pop("v"), [1, 2, 3])
        mesh.save(tmp_path / f"{99 - step}.vtu")
        entries += f'<DataSet timestep="{step}" part="0" file="{99 - step}.vtu"/>'
    (tmp_path / "a.pvd").write_text(
        f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>'
    )
    snapshots = through_inspect(tmp_path, tmp_path / "a.pvd")
    description = snapshots.description
    assert description.fields == ["u", "w_0", "w_1", "w_2"]
    assert len(description.geometry.triangles) == 2 * 4 * 6
    np.testing.assert_allclose(
        physical(snapshots)[:, :2], TRUTH.swapaxes(2, 3).reshape(12, 2, -1), atol=1e-3
    )


@pytest.mark.parametrize("layout", ["groups", "files", "padded", "cells", "steps"])
def test_simulations_of_different_lengths(tmp_path, layout):
    runs = np.split(TRUTH[:, 0], [3, 7])
    settings = {"fields": "u", "axes": ["simulation", "time", "x", "y"], "validation": 1}
    path = tmp_path / "d.h5"
    if layout == "groups":
        save_h5(path, {f"runs/{9 + i}/u": run for i, run in enumerate(runs)})
        settings["groups"] = "runs/*"
    elif layout == "steps":
        save_h5(
            path,
            {f"r{i}/s{j}/u": frame for i, run in enumerate(runs) for j, frame in enumerate(run)},
        )
        settings["groups"] = "r*/s*"
    elif layout == "files":
        for i, run in enumerate(runs):
            save_h5(tmp_path / f"r{9 + i}.h5", {"u": run})
        path = tmp_path / "r*.h5"
    elif layout == "cells":
        cells = np.empty(3, object)
        cells[:] = runs
        scipy.io.savemat(path := tmp_path / "d.mat", {"runs": cells})
        settings |= {"groups": "runs/*", "fields": "array"}
    else:
        pad = [
            np.pad(run, ((0, 5 - len(run)), (0, 0), (0, 0)), constant_values=np.nan) for run in runs
        ]
        save_h5(path, {"u": pad})
    snapshots = prepared(path, **settings)
    np.testing.assert_allclose(physical(snapshots), TRUTH[:, :1], atol=1e-3)
    assert snapshots.description.simulation.tolist() == [0] * 3 + [1] * 4 + [2] * 5
    assert snapshots.description.role.tolist() == [1] * 7 + [2] * 5


def test_xarray_and_netcdf_name_their_own_axes(tmp_path):
    data = xarray.Dataset(
        {
            name: (("y", "time", "x"), TRUTH[:, i].transpose(2, 0, 1), {"units": "m/s"})
            for i, name in enumerate("uv")
        },
        {"x": X, "y": Y},
    )
    study, document = planning.read_study({"search": {"latent_dim": 2}}, (), data)
    from_python = planning.make_plan(study, document, data, shrink=False).snapshots
    data.to_netcdf(tmp_path / "d.nc", engine="netcdf4")
    for snapshots in (from_python, through_inspect(tmp_path, tmp_path / "d.nc")):
        np.testing.assert_allclose(physical(snapshots), TRUTH.swapaxes(2, 3), atol=1e-3)
        assert snapshots.description.units == ["m/s", "m/s"]
    with pytest.raises(InputError, match=r"stores 'u' as \(y, time, x\)"):
        prepared(tmp_path / "d.nc", fields="u", axes=["time", "x", "y"])


@pytest.mark.parametrize(
    ("arrays", "axes"),
    [
        ({"a": (30, 20, 10)}, '["?", "?", "?"]'),
        ({"a": (20, 20, 20), "t": (20,)}, '["?", "?", "?"]'),
        ({"a": (20, 10, 30), "x": (10,), "y": (20,)}, "[y, x, time]"),
        ({"a": (30, 20, 10, 2), "mean": (1, 20, 10, 2)}, "[time, x, y, component]"),
        ({"a": (8, 30, 50), "parameters": (8, 2), "points": (50, 2)}, "[simulation, time, point]"),
        ({"a": (8, 30, 50), "t": (30,)}, '["?", time, "?"]'),
    ],
)
def test_inspect_names_only_what_the_file_settles(tmp_path, arrays, axes):
    path = save_h5(tmp_path / "d.h5", {name: np.zeros(shape) for name, shape in arrays.items()})
    assert f"  axes: {axes}" in inspect([str(path)])[1]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "d.npy", np.array([{"a": 1}]))
    np.savez(tmp_path / "d.npz", a=np.array([{"a": 1}]), b=TRUTH)
    for name, field in (("d.npy", "array"), ("d.npz", "a")):
        with pytest.raises(InputError, match=r"(?i)objects"):
            prepared(tmp_path / name, fields=field, axes=["time", "x"])
    assert "fields: [b]" in inspect([str(tmp_path / "d.npz")])[1]


@pytest.mark.parametrize("suffix", ["h5", "npz", "mat", "nc", "vtu", "parquet", "csv"])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"d.{suffix}").write_bytes(b"not what it says")
    with pytest.raises(InputError, match=f"d.{suffix}"):
        inspect([str(tmp_path / f"d.{suffix}")])
