"""Every part's values land on the right points, or the part is refused by name."""

import numpy as np
import pandas as pd
import pytest
import pyvista
import xarray

import studyrunner
from studyrunner import InputError
from studyrunner.data.description import Description
from studyrunner.data.formats import memory
from studyrunner.data.origin import source_of
from studyrunner.settings.data import Data
from tests.data.samples import (
    GRID,
    POINTS,
    TIMES,
    TRIANGLES,
    X,
    Y,
    assert_flow,
    flow,
    history,
    in_space,
    inspected,
    on_grid,
    point_columns,
    write_table,
)  # fmt: skip
from tests.support import physical, prepared, run_here, save_h5, write_study

TABLES = {"fields": ["u", "v"], "axes": ["time", "point"]}
ON_GRID = {"fields": ["u", "v"], "axes": ["time", "x", "y"]}


def shuffled(columns, seed):
    order = np.random.default_rng(seed).permutation(len(columns["u"]))
    return {name: values[order] for name, values in columns.items()}


def grid_file(path, times, flip=False, x=X):
    values = on_grid(times)[:, :, :: -1 if flip else 1]
    arrays = {
        "u": values[:, 0],
        "v": values[:, 1],
        "x": x[:: -1 if flip else 1],
        "y": Y,
        "t": times,
    }
    return save_h5(path, arrays)


@pytest.mark.parametrize("digits", [12, 3])
def test_a_held_out_table_with_shuffled_and_rounded_rows(tmp_path, digits):
    for step, time in enumerate(TIMES):
        columns = point_columns(POINTS, time)
        if step >= 8:
            columns = shuffled(columns | {a: columns[a].round(digits) for a in "xy"}, step)
        write_table(tmp_path / f"{'ab'[step >= 8]}{step}.csv", columns)
    held = {"path": str(tmp_path / "b*.csv")}
    assert_flow(prepared(tmp_path / "a*.csv", **TABLES, validation=held), POINTS, timed=False)


@pytest.mark.parametrize("coordinates", [None, {"time": "t"}, {"x": "x", "y": "y"}])
@pytest.mark.parametrize("stride", [None, 2])
def test_a_held_out_file_with_a_reversed_axis(tmp_path, stride, coordinates):
    main, other = (
        grid_file(tmp_path / "a.h5", TIMES[:8]),
        grid_file(tmp_path / "b.h5", TIMES[8:], True),
    )
    settings = {"validation": {"path": str(other)}, "stride": stride, "coordinates": coordinates}
    got = physical(prepared(main, **ON_GRID, **settings))
    np.testing.assert_allclose(got, on_grid()[..., ::stride, ::stride], atol=1e-5)


def test_a_grid_that_lies_elsewhere_is_refused(tmp_path):
    grid_file(tmp_path / "1.h5", TIMES[:8])
    grid_file(tmp_path / "2.h5", TIMES[8:], x=X + 0.4)
    with pytest.raises(InputError, match=r"2.h5 has other points than .*1.h5: its x is 0.4, 0.8"):
        prepared(tmp_path / "*.h5", **ON_GRID)
    np.testing.assert_allclose(
        physical(prepared(tmp_path / "*.h5", **ON_GRID, moving=True)), on_grid(), atol=1e-5
    )


def test_neighbours_far_closer_than_the_domain_is_wide_are_told_apart(tmp_path):
    points = np.vstack([POINTS, POINTS[:5] + 1e-6])
    labels = np.arange(len(points))
    for step in range(8):
        order = np.r_[labels[30:], labels[5:30], labels[:5]] if step % 2 else labels
        columns = {"x": points[order, 0], "y": points[order, 1], "u": order * (step + 1.0)}
        write_table(tmp_path / f"{step}.csv", columns)
    got = physical(prepared(tmp_path / "*.csv", fields="u", axes=["time", "point"]))
    np.testing.assert_allclose(got[:, 0], np.outer(np.arange(1, 9), labels), atol=1e-4)


@pytest.mark.parametrize("points", [POINTS, GRID], ids=["mesh", "grid"])
def test_moving_points_are_followed_by_their_ids(tmp_path, points):
    for step, time in enumerate(TIMES):
        columns = point_columns(points, time) | {"Node ID": 100 + 3 * np.arange(len(points))}
        columns["y"] = columns["y"] + 0.02 * step * columns["x"]
        write_table(tmp_path / f"{step}.csv", shuffled(columns, step))
    snapshots = inspected(tmp_path)
    assert_flow(snapshots, points, timed=False)
    assert "followed by their ids" in snapshots.description.notes[0]


def test_row_numbers_do_not_pass_for_the_ids_of_moved_points(tmp_path):
    for step, time in enumerate(TIMES):
        columns = shuffled(point_columns(POINTS + 0.05 * step, time), step)
        write_table(tmp_path / f"{step}.csv", columns | {"id": np.arange(len(POINTS))})
    with pytest.raises(InputError, match=r"1.csv has other points"):
        prepared(tmp_path / "*.csv", **TABLES)


@pytest.mark.parametrize("points", [POINTS, GRID], ids=["mesh", "grid"])
def test_row_numbers_yield_to_coordinates(tmp_path, points):
    for step, time in enumerate(TIMES):
        columns = point_columns(points[:: -1 if step % 2 else 1], time)
        write_table(tmp_path / f"{step}.csv", columns | {"PointID": np.arange(len(points))})
    assert_flow(inspected(tmp_path), points, timed=False)


@pytest.mark.parametrize("is_remeshed", [False, True])
def test_a_mesh_that_deforms_is_known_by_its_cells(tmp_path, is_remeshed):
    for step, time in enumerate(TIMES):
        cells = TRIANGLES[:: -1 if is_remeshed and step == 5 else 1]
        mesh = pyvista.PolyData.from_regular_faces(in_space(POINTS * (1 + 0.1 * step)), cells)
        mesh["u"], mesh["v"] = flow(POINTS, time)
        mesh.save(tmp_path / f"{step}.vtp")
    if is_remeshed:
        with pytest.raises(InputError, match=r"5.vtp has other points"):
            inspected(tmp_path)
    else:
        assert_flow(inspected(tmp_path), POINTS, timed=False)


@pytest.mark.parametrize(("jump", "reordered"), [(0, True), (1, False), (1, True)])
def test_points_on_a_seam(tmp_path, jump, reordered):
    points = np.vstack([POINTS, POINTS[:3]])
    for step, time in enumerate(TIMES):
        columns = point_columns(points, time)
        columns["u"][-3:] += jump
        write_table(
            tmp_path / f"{step}.csv", shuffled(columns, step) if reordered and step else columns
        )
    if jump and reordered:
        with pytest.raises(InputError, match=r"1.csv .* lie in one place but differ"):
            inspected(tmp_path)
    else:
        wanted = history(points)
        wanted[:, 0, -3:] += jump
        np.testing.assert_allclose(physical(inspected(tmp_path)), wanted, atol=1e-5)


def test_the_columns_of_a_matrix_are_matched_by_their_names(tmp_path):
    values, names = history(POINTS)[:, 0], [f"probe{n}" for n in range(len(POINTS))]
    for part, (rows, step) in enumerate([(slice(7), 1), (slice(7, None), -1)]):
        columns = dict(zip(names[::step], values[rows].T[::step], strict=True))
        write_table(tmp_path / f"{part}.csv", {"time": TIMES[rows]} | columns)
    snapshots = prepared(tmp_path / "*.csv", fields="table", axes=["time", "point"])
    np.testing.assert_allclose(physical(snapshots)[:, 0], values, atol=1e-5)


@pytest.mark.parametrize("stride", [None, 2])
def test_new_arrays_come_on_the_points_of_a_stored_geometry(tmp_path, stride):
    data = Data.model_validate(
        ON_GRID | {"path": str(grid_file(tmp_path / "a.h5", TIMES)), "stride": stride}
    )
    prepared(data.path, **ON_GRID, stride=stride).description.save(tmp_path)
    like = Description.load(tmp_path).geometry
    values = on_grid(case=1)
    new = xarray.Dataset(
        {n: (("t", "x", "y"), values[:, i]) for i, n in enumerate("uv")}, {"x": X, "y": Y}
    )
    turned = new.isel(x=slice(None, None, -1)).transpose("y", "t", "x")
    for given in (turned, {"u": values[:, 0], "v": values[:, 1]}):
        source = source_of(data, memory.wrap(given), like=like)
        got = np.concatenate([block.values for block in source.blocks])
        np.testing.assert_array_equal(got, values[..., ::stride, ::stride])
        assert "time" not in source.geometry.labels
    with pytest.raises(InputError, match="other points than the study's data: its y"):
        source_of(data, memory.wrap(new.assign_coords(y=2 * Y)), like=like)


def test_files_in_other_units_are_refused(tmp_path):
    for part, units in enumerate(["m/s", "m s-1", "cm/s"]):
        u = xarray.DataArray(
            on_grid(case=part)[:, 0], dims=("time", "x", "y"), attrs={"units": units}
        )
        u.to_dataset(name="u").to_netcdf(tmp_path / f"{part}.nc")
    with pytest.raises(InputError, match=r"'u' is in cm/s in .*2.nc, but in m/s"):
        prepared(tmp_path / "*.nc", fields="u", axes=["time", "x", "y"])


def test_a_matrix_for_each_step_with_its_axes_in_either_direction(tmp_path):
    for step, values in enumerate(on_grid()[:, 0]):
        direction = slice(None, None, (-1) ** step)
        pd.DataFrame(values, X, Y).iloc[direction, direction].to_csv(tmp_path / f"{step}.csv")
    np.testing.assert_allclose(
        physical(prepared(tmp_path / "*.csv", fields="table", axes=["time", "x", "y"])),
        on_grid()[:, :1],
        atol=1e-5,
    )


def test_a_model_takes_reversed_data_and_refuses_data_that_lies_elsewhere(tmp_path):
    u, lines = on_grid()[:, 0], {"radius": X, "angle": Y}
    data = {"path": str(save_h5(tmp_path / "a.h5", lines | {"u": u})), "fields": "u"}
    data |= {"axes": ["time", "x", "y"], "coordinates": {"x": "radius", "y": "angle"}}
    run_here(write_study(tmp_path, training={"epochs": 1}, data=data), tmp_path / "out")
    model = studyrunner.load_model(tmp_path / "out")
    turned = model.encode(lines | {"u": u[:, ::-1], "radius": X[::-1]})
    np.testing.assert_allclose(turned, model.encode(u[:, None]), atol=1e-5)
    with pytest.raises(InputError, match="other points than the study's data"):
        model.encode(lines | {"u": u, "radius": X + 1})
