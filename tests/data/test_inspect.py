"""`inspect` gives each array its role by structure first, and says what it left out and why."""

import re

import h5py
import numpy as np
import pandas as pd
import pytest
import pyvista
import scipy.io
import xarray

from studyrunner import InputError
from studyrunner.commands.inspecting import inspect
from tests.data.samples import (
    GRID,
    POINTS,
    TIMES,
    TRIANGLES,
    X,
    Y,
    assert_flow,
    at,
    flow,
    history,
    in_space,
    inspected,
    on_grid,
    point_columns,
    report_from_inspect,
    suggested,
    write_table,
)  # fmt: skip
from tests.support import physical, prepared, save_h5

RUNS = np.array([on_grid(case=case) for case in range(6)])  # (simulation, time, field, x, y)


def role(target, name):
    return re.search(rf"(?m)^  {re.escape(name)} .*  (\S.*)$", inspect([str(target)])[0])[1]


@pytest.mark.parametrize("name", ["T", "t", "z", "depth", "height", "mean", "volume"])
@pytest.mark.parametrize("kind", ["csv", "vtp", "h5", "nc", "long table"])
def test_a_field_may_be_called_anything(tmp_path, kind, name):
    steps = [point_columns(POINTS, time) for time in TIMES]
    for columns in steps:
        columns[name] = columns.pop("u")
    u, v = history(POINTS).swapaxes(0, 1)
    for step, columns in enumerate(steps if kind in ("csv", "vtp") else ()):
        if kind == "csv":
            write_table(tmp_path / f"{step}.csv", columns)
        else:
            mesh = pyvista.PolyData(in_space(POINTS))
            mesh.point_data.update({own: columns[own] for own in (name, "v")})
            mesh.save(tmp_path / f"{step}.vtp")
    if kind == "h5":
        save_h5(tmp_path / "d.h5", {name: u, "v": v, "time": TIMES, "points": POINTS})
    elif kind == "nc":
        variables = {name: (("time", "node"), u), "v": (("time", "node"), v)}
        xarray.Dataset(
            variables, {"x": ("node", POINTS[:, 0]), "y": ("node", POINTS[:, 1])}
        ).to_netcdf(tmp_path / "d.nc")
    elif kind == "long table":
        pd.concat(
            pd.DataFrame(own).assign(time=t) for own, t in zip(steps, TIMES, strict=True)
        ).to_csv(tmp_path / "d.csv")
    assert sorted(suggested(tmp_path)["fields"]) == sorted([name, "v"])
    np.testing.assert_allclose(
        at(inspected(tmp_path, fields=[name, "v"]), POINTS), history(POINTS), atol=1e-5
    )


def test_a_temperature_that_starts_uniform_is_no_time(tmp_path):
    for step, time in enumerate(TIMES):
        write_table(
            tmp_path / f"{step}.csv", point_columns(POINTS, time) | {"T": 300 + step * POINTS[:, 0]}
        )
    assert suggested(tmp_path)["fields"] == ["u", "v", "T"]
    assert_flow(
        prepared(tmp_path / "*.csv", fields=["u", "v"], axes=["time", "point"]), POINTS, timed=False
    )


def test_the_helpers_of_a_cf_file(tmp_path):
    grid = ("record", "row", "column")
    variables = {
        "eta": (grid, on_grid()[:, 0], {"units": "m"}),
        "quality": (grid, np.zeros((12, 6, 4), "i1"), {"flag_values": [0, 1]}),
        "edges": (("record", "two"), np.c_[TIMES - 0.25, TIMES]),
        "sea_area": (grid[1:], 1 + np.outer(X, X[:4]), {"standard_name": "cell_area"}),
        "bed": (grid[1:], np.outer(X, Y)),
        "crs": ((), 0),
    }
    coordinates = {
        "record": ("record", TIMES, {"units": "hours since 2001-01-01", "bounds": "edges"}),
        "row": ("row", X, {"axis": "X"}),
        "column": ("column", Y, {"units": "degrees_north"}),
    }
    xarray.Dataset(variables, coordinates).to_netcdf(path := tmp_path / "d.nc")
    settings = suggested(path)
    assert (settings["fields"], settings["axes"], settings["weights"]) == (
        ["eta"],
        ["time", "x", "y"],
        "sea_area",
    )
    assert [role(path, name) for name in ("edges", "bed", "crs", "row")] == [
        "left out: bounds",
        "left out: not of the fields' shape",
        "left out: one number",
        "coordinate x",
    ]
    np.testing.assert_allclose(at(inspected(path), GRID)[:, 0], history(GRID)[:, 0], atol=1e-5)


def test_the_columns_of_a_fluent_export(tmp_path):
    for step, time in enumerate(TIMES):
        rows = np.c_[
            np.arange(1, 31), POINTS, np.zeros(30), flow(POINTS, time).T, np.arange(30) // 10
        ]
        header = "nodenumber,     x-coordinate,     y-coordinate,  z-coordinate, "
        header += "x-velocity, pressure, partition"
        np.savetxt(
            tmp_path / f"plane-{step:04d}.txt",
            rows,
            ["%10d", *["%17.9E"] * 6],
            ",",
            header=header,
            comments="",
        )
    assert suggested(tmp_path)["fields"] == ["x-velocity", "pressure"]
    assert role(tmp_path, "nodenumber").startswith("ids")
    assert role(tmp_path, "partition").startswith("left out: the same in the first")
    assert_flow(inspected(tmp_path), POINTS, timed=False)


def test_a_mesh_that_is_stored_with_each_step(tmp_path):
    arrays = {}
    for step, time in enumerate(TIMES):
        order = np.random.default_rng(step).permutation(len(POINTS))
        arrays |= {
            f"Mesh/{step}/mesh/geometry": POINTS[order],
            f"Mesh/{step}/mesh/topology": np.argsort(order)[TRIANGLES],
            f"Values/{step}": flow(POINTS[order], time).T,
        }
    assert_flow(inspected(save_h5(tmp_path / "d.h5", arrays)), POINTS, timed=False)


def test_numbered_arrays_of_two_fields(tmp_path):
    arrays = {
        f"{n}_{step}": history(POINTS)[step, i] for step in range(12) for i, n in enumerate("uv")
    }
    np.savez(tmp_path / "d.npz", **arrays, points=POINTS)
    snapshots = inspected(tmp_path / "d.npz")
    order = [snapshots.description.fields.index(name) for name in "uv"]
    np.testing.assert_allclose(physical(snapshots)[:, order], history(POINTS), atol=1e-5)


@pytest.mark.parametrize("indexing", ["ij", "xy"])
def test_coordinates_from_meshgrid(tmp_path, indexing):
    x, y = np.meshgrid(X, Y, indexing=indexing)
    u, v = on_grid().transpose((1, 2, 3, 0) if indexing == "ij" else (1, 3, 2, 0))
    scipy.io.savemat(tmp_path / "d.mat", {"X": x, "Y": y, "U": u, "V": v, "T": TIMES})
    assert_flow(inspected(tmp_path / "d.mat"), GRID)


def the_well(path):
    with h5py.File(path, "w") as file:
        file.update({"dimensions/time": TIMES, "dimensions/r": X, "dimensions/theta": Y})
        file["dimensions"].attrs["spatial_dims"] = ["r", "theta"]
        file.update(
            {
                f"boundary_conditions/{a}_wall/mask": np.ones(n, bool)
                for a, n in (("r", 6), ("theta", 4))
            }
        )
        file["scalars/Re"] = np.arange(6.0)
        file["t0_fields/dye"], file["t0_fields/bed"] = RUNS[:, :, 0], RUNS[:, 0, 1]
        file["t0_fields/bed"].attrs["time_varying"] = False
        file["t1_fields/velocity"] = vector = np.moveaxis(RUNS, 2, -1)
        file["t2_fields/stress"] = vector[..., None] * [2, 3]
    return path


def test_the_well(tmp_path):
    snapshots, (u, v) = (
        inspected(the_well(tmp_path / "d.hdf5")),
        np.concatenate(RUNS).swapaxes(0, 1),
    )
    assert snapshots.description.fields == [
        "dye",
        "velocity_0",
        "velocity_1",
        *(f"stress_{n}" for n in range(4)),
    ]
    np.testing.assert_allclose(
        physical(snapshots), np.stack([u, u, v, 2 * u, 3 * u, 2 * v, 3 * v], 1), atol=1e-4
    )
    assert snapshots.description.geometry.labels == {"x": "r", "y": "theta", "time": "time"}
    assert "parameters: {array: [scalars/Re]}" in role(tmp_path / "d.hdf5", "scalars/Re")


def pdebench(path, layout):
    """With as many simulations as points along x, so that no length tells them apart."""
    if layout == "groups":
        grid = {"grid/t": TIMES, "grid/x": X, "grid/y": Y}
        groups = [grid | {"data": np.moveaxis(run, 1, -1)} for run in RUNS]
        return save_h5(
            path, {f"{n:04d}/{k}": v for n, own in enumerate(groups) for k, v in own.items()}
        )
    if layout == "incompressible":
        more = {"force": RUNS[:, 0].transpose(0, 2, 3, 1), "t": np.tile(TIMES, (6, 1))}
        return save_h5(path, {"velocity": np.moveaxis(RUNS, 2, -1)} | more)
    lines = {"t-coordinate": 0.25 * np.arange(13), "x-coordinate": X, "y-coordinate": Y}
    return save_h5(path, {"Vx": RUNS[:, :, 0], "density": RUNS[:, :, 1]} | lines)


@pytest.mark.parametrize("layout", ["groups", "arrays", "incompressible"])
def test_pdebench(tmp_path, layout):
    snapshots = inspected(pdebench(tmp_path / "d.hdf5", layout))
    np.testing.assert_allclose(physical(snapshots), np.concatenate(RUNS), atol=1e-5)
    assert snapshots.description.simulation.tolist() == np.repeat(range(6), 12).tolist()
    np.testing.assert_allclose(np.diff(snapshots.description.time[:12]), 0.25)


def test_pdebench_steady(tmp_path):
    u = np.concatenate(RUNS)[:, :1]
    path = save_h5(
        tmp_path / "d.hdf5", {"tensor": u, "nu": u[:, 0] ** 2, "x-coordinate": X, "y-coordinate": Y}
    )
    snapshots = inspected(path)
    np.testing.assert_allclose(physical(snapshots), u, atol=1e-5)
    assert snapshots.description.simulation.tolist() == list(range(len(u)))


def complex_file(path):
    u, v = history(POINTS).swapaxes(0, 1)
    arrays = {"psi": u + 1j * v, "t": TIMES, "points": POINTS}
    if path.name == "v73.mat":
        with h5py.File(path, "w") as file:
            file["psi"] = np.rec.fromarrays([u.T, v.T], names="real,imag")
            file.update({"t": TIMES[:, None], "points": POINTS.T})
    else:
        {".mat": scipy.io.savemat, ".h5": save_h5, ".npz": lambda p, a: np.savez(p, **a)}[
            path.suffix
        ](path, arrays)
    return path


@pytest.mark.parametrize("name", ["v5.mat", "v73.mat", "d.h5", "d.npz"])
def test_a_complex_field_is_two_real_ones(tmp_path, name):
    snapshots = inspected(complex_file(tmp_path / name))
    assert snapshots.description.fields == ["psi_real", "psi_imag"]
    assert_flow(snapshots, POINTS)


@pytest.mark.slow
@pytest.mark.parametrize("write", [the_well, lambda path: pdebench(path, "arrays"), complex_file])
def test_from_inspect_to_a_report(tmp_path, write):
    assert len(report_from_inspect(write(tmp_path / "d.h5"), tmp_path).description.fields) > 1


def test_a_flattened_grid_with_its_shape(tmp_path):
    stacked = np.concatenate([on_grid()[:, i].reshape(12, -1, order="F") for i in (0, 1)], axis=1).T
    scipy.io.savemat(path := tmp_path / "d.mat", {"W": stacked[:24], "UV": stacked, "m": 6})
    shape = {"x": "m", "y": 4}
    got = prepared(
        path, fields="UV", axes=["x", "y", "component", "time"], shape=shape | {"component": 2}
    )
    np.testing.assert_allclose(physical(got), on_grid(), atol=1e-5)
    with pytest.raises(InputError, match=r"scrambled .* Name these axes as x, y"):
        prepared(path, fields="W", axes=["y", "x", "time"], shape=shape)
    with pytest.raises(InputError, match="no axis of 5 × 4 = 20 entries"):
        prepared(path, fields="W", axes=["x", "y", "time"], shape={"x": 5, "y": 4})


def test_short_names(tmp_path):
    path = save_h5(tmp_path / "d.h5", {"flow/Velocity [m s-1]": on_grid()})
    settings = {"fields": "flow/Velocity [m s-1]", "axes": ["time", "component", "x", "y"]}
    rename = {"flow/Velocity [m s-1]": "U", "U_1": "v"}
    assert prepared(path, **settings, rename=rename).description.fields == ["U_0", "v"]
    with pytest.raises(InputError, match="no field 'Velocity'"):
        prepared(path, **settings, rename={"Velocity": "U"})
    with pytest.raises(InputError, match="two fields would be called 'U_0'"):
        prepared(path, **settings, rename=rename | {"U_1": "U_0"})


def test_doubt_is_marked_in_the_study_file(tmp_path):
    for step, time in enumerate(TIMES):
        np.savetxt(tmp_path / f"{step}.txt", np.c_[POINTS, flow(POINTS, time).T])
    (tmp_path / "cases.csv").write_text("a,b\n1,2\n")
    listing, study = inspect([str(tmp_path)])
    assert "# Check: the first columns" in study
    assert "Not read: cases.csv" in listing
    assert_flow(inspected(tmp_path), POINTS, timed=False)


def test_a_long_table_of_named_sensors_with_a_parameter(tmp_path):
    sensors = [f"wall {letter}" for letter in "abcdefgh"]
    steps = (
        pd.DataFrame({"where": sensors, "u": flow(POINTS[:8], time, case)[0]}).assign(
            time=time, run=case, Re=10 + case
        )
        for case in range(3)
        for time in TIMES
    )
    pd.concat(steps).sample(frac=1, random_state=0).to_csv(tmp_path / "d.csv", index=False)
    snapshots = inspected(tmp_path, parameters={"array": ["Re"]})
    order = np.argsort(snapshots.description.geometry.ids)
    wanted = np.concatenate([history(POINTS[:8], case=case)[:, :1] for case in range(3)])
    np.testing.assert_allclose(physical(snapshots)[..., order], wanted, atol=1e-5)
    assert snapshots.description.parameters.ravel().tolist() == [10, 11, 12]


def test_groups_with_words_for_names_beside_shared_arrays(tmp_path):
    groups = {
        f"{word}/{n}": RUNS[case, :, i]
        for case, word in enumerate(["high", "low"])
        for i, n in enumerate("uv")
    }
    assert_flow(
        inspected(save_h5(tmp_path / "d.h5", groups | {"x": X, "y": Y, "t": TIMES})),
        GRID,
        cases=(0, 1),
    )


def test_a_labelled_axis_before_the_time_is_not_taken_for_space(tmp_path):
    dims, lines = (
        ("Re", "time", "x", "y"),
        {"Re": 10.0 * np.arange(6), "time": TIMES, "x": X, "y": Y},
    )
    xarray.Dataset({"u": (dims, RUNS[:, :, 0])}, lines).to_netcdf(tmp_path / "d.nc")
    assert suggested(tmp_path)["axes"] == ["simulation", "time", "x", "y"]
    assert "Check 'axes': 'Re'" in inspect([str(tmp_path)])[0]
