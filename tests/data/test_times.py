"""The order of the snapshots, their times, and the simulations that they belong to."""

import h5py
import numpy as np
import pytest
import xarray

from studyrunner import InputError
from studyrunner.data.cache import prepare
from studyrunner.data.numbering import entries, in_order
from studyrunner.settings.data import Data
from tests.data.samples import (
    POINTS,
    TIMES,
    X,
    Y,
    assert_flow,
    history,
    inspected,
    on_grid,
    point_columns,
    write_table,
)  # fmt: skip
from tests.support import physical, prepared, save_h5

SERIES = {"fields": "u", "axes": ["time", "point"]}
U = history(POINTS)[:, 0]


@pytest.mark.parametrize(
    "names",
    [
        ["f2", "f10"],
        ["t_1e-05", "t_0.25", "t_0.5", "t_1"],
        ["a=-2", "a=-1", "a=1"],
        ["f-1", "f-2"],
        ["a1.5.vtu", "a1.10.vtu", "a1.15.vtu"],
        ["-0.50", "-0.25", "0.10"],
        ["0_25", "0_5", "0_75"],
        ["0_050000000000000003", "0_10000000000000001", "0_25", "0_5", "1", "1_05"],
        ["cut_0p125.csv", "cut_0p25.csv", "cut_1p0.csv"],
        ["Re100_0_25", "Re100_0_5", "Re100_1", "Re100_1_25"],
        ["Re100_0.25", "Re100_0.5", "Re100_1"],
        ["Re100_5", "Re100_15", "Re100_25"],
        ["run1_9", "run1_10", "run2_9", "run2_10"],
        ["2020_1_9", "2020_1_10", "2020_10_1"],
        ["v1.50/c_0.25", "v1.50/c_0.5", "v1.50/c_1", "v1.75/c_0.25", "v1.75/c_0.5"],
    ],
    ids=lambda names: names[0],
)
def test_natural_order(names):
    assert in_order(names[::-1]) == names


@pytest.mark.parametrize("seed", range(20))
def test_any_even_series_of_times_is_ordered_and_read(seed):
    random = np.random.default_rng(seed)
    times = (
        random.choice([0.005, 0.02, 0.1, 0.125, 0.25, 2.5])
        * (random.integers(9) + np.arange(random.integers(5, 40)))
    ).round(6)
    spell = random.choice([lambda t: f"{t:g}", lambda t: f"{t:.3f}", str, lambda t: f"{t:.17g}"])
    form, mark = (
        random.choice(["{}", "t_{}.vtk", "Re1.50/{}/p.raw", "time={}.csv"]),
        random.choice([".", "_", "p"]),
    )
    names = [form.format(spell(time).replace(".", mark)) for time in times.tolist()]
    found = entries(random.permutation(names).tolist())
    assert [entry.path for entry in found] == names
    assert [entry.time for entry in found] == pytest.approx(times)


@pytest.mark.parametrize(
    "names", [["f001", "f002"], ["case1.0010.vtu", "case1.0020.vtu"], ["b0.1.csv", "b0.2.csv"]]
)
def test_counters_are_no_times(names):
    assert [entry.time for entry in entries(names)] == [None, None]


@pytest.mark.parametrize(
    "form",
    [
        "run{c}/{t:g}/cut.csv",
        "speed1.{c}0/cut_{t:g}.csv",
        "run{c}_t{t:g}.csv",
        "run{c}/post/{t:g}/cut.csv",
        "{t:g}/run{c}.csv",
        "{w}/t{t:g}.csv",
        "{w}_{t:g}.csv",
    ],
)
@pytest.mark.parametrize("has_time_column", [False, True])
def test_a_sweep_of_steps(tmp_path, form, has_time_column):
    for case, word in enumerate(["high", "low", "mid"]):
        for time in TIMES:
            columns = point_columns(POINTS, time, case) | (
                {"Time": time} if has_time_column else {}
            )
            write_table(tmp_path / form.format(c=case, t=time, w=word), columns)
    pattern = tmp_path / "*.csv" if form.startswith("{w}_") else tmp_path
    snapshots = inspected(pattern)
    assert_flow(snapshots, POINTS, cases=range(3))
    assert snapshots.description.simulation.tolist() == np.repeat(range(3), len(TIMES)).tolist()
    assert len(set(snapshots.description.simulation_names)) == 3


def test_the_pieces_of_a_restarted_simulation_stay_one(tmp_path):
    for case in range(3):
        (tmp_path / f"run{case}").mkdir()
        for piece, times in enumerate(np.split(TIMES, 2)):
            u, v = history(POINTS, times, case).swapaxes(0, 1)
            save_h5(
                tmp_path / f"run{case}/out{piece}.h5",
                {"u": u, "v": v, "t": times, "points": POINTS},
            )
    snapshots = inspected(tmp_path)
    assert_flow(snapshots, POINTS, cases=range(3))
    assert snapshots.description.simulation_names == ["run0", "run1", "run2"]


def test_files_named_by_month_follow_their_own_times_whatever_date_those_count_from(tmp_path):
    for month, steps, start in (
        ("jan", slice(5), "01-01"),
        ("feb", slice(5, 9), "02-01"),
        ("mar", slice(9, 12), "03-01"),
    ):
        days = np.arange(12)[steps] * 7 - {"jan": 0, "feb": 31, "mar": 59}[month]
        time = ("time", days, {"units": f"days since 2001-{start}"})
        data = xarray.Dataset(
            {"u": (("time", "x", "y"), on_grid()[steps, 0])}, {"time": time, "x": X, "y": Y}
        )
        data.to_netcdf(tmp_path / f"{month}.nc")
    snapshots = inspected(tmp_path)
    np.testing.assert_allclose(physical(snapshots)[:, 0], on_grid()[:, 0], atol=1e-5)
    np.testing.assert_allclose(snapshots.description.time, 7 * np.arange(12))


def test_a_time_in_an_attribute(tmp_path):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file["points"] = POINTS
        for step, (u, v) in enumerate(history(POINTS)):
            file.create_group(f"step{step}").update({"u": u, "v": v})
            file[f"step{step}"].attrs["time"] = TIMES[step]
    assert_flow(inspected(tmp_path / "d.h5"), POINTS)


@pytest.mark.parametrize("dt", [0.5, "dt"])
def test_dt(tmp_path, dt):
    path = save_h5(tmp_path / "d.h5", {"u": U, "dt": 0.5, "step": 100 * np.arange(12)})
    assert "time" not in prepared(path, **SERIES).description.geometry.labels
    description = prepared(path, **SERIES, dt=dt, time={"from": 2}).description
    assert description.time.tolist() == [0.5 * step for step in range(2, 12)]
    assert "time" in description.geometry.labels


def test_a_dt_for_each_simulation_and_one_that_the_file_contradicts(tmp_path):
    path = save_h5(tmp_path / "d.h5", {"u": [U, 2 * U, 3 * U], "dt": [1, 2, 4]})
    times = prepared(
        path, fields="u", axes=["simulation", "time", "point"], dt="dt"
    ).description.time
    np.testing.assert_array_equal(times, np.outer([1, 2, 4], np.arange(12)).ravel())
    with pytest.raises(InputError, match=r"times of its own, which are 0.25 apart"):
        prepared(save_h5(tmp_path / "e.h5", {"u": U, "t": TIMES}), **SERIES, dt=0.01)


@pytest.mark.parametrize("layout", ["one array", "stretches", "steps"])
@pytest.mark.parametrize(("start", "stop"), [(3, None), (None, 9), (2, -2), (-8, None), (1, 900)])
def test_the_steps_to_keep_are_a_python_slice(tmp_path, layout, start, stop):
    pieces = {"one array": [U], "stretches": np.split(U, [2, 7]), "steps": U}[layout]
    for number, piece in enumerate(pieces):
        save_h5(tmp_path / f"{number}.h5", {"u": piece})
    time = {key: end for key, end in (("from", start), ("to", stop)) if end is not None}
    snapshots = prepared(tmp_path / "*.h5", **SERIES, time=time)
    np.testing.assert_allclose(physical(snapshots)[:, 0], U[start:stop], atol=1e-5)
    assert snapshots.description.time.tolist() == list(range(12))[start:stop]


def test_the_slice_applies_to_each_simulation_and_must_keep_something(tmp_path):
    path = save_h5(tmp_path / "d.h5", {"a1/u": U, "a2/u": 2 * U[:8], "a3/u": 3 * U[:10]})
    settings = {"fields": "u", "groups": "a*", "axes": ["simulation", "time", "point"]}
    description = prepared(path, **settings, time={"from": 2, "to": -1}).description
    assert np.bincount(description.simulation).tolist() == [9, 5, 7]
    with pytest.raises(InputError, match="keeps none of the 8 steps of a2"):
        prepared(path, **settings, time={"from": 8})


def test_built_in_data_is_cut_too():
    early, late = (
        prepare(Data(builtin="travelling_front", time=time)) for time in ({"to": 32}, {"from": 32})
    )
    whole = physical(prepare(Data(builtin="travelling_front"))).reshape(21, 64, -1)
    np.testing.assert_allclose(physical(late).reshape(21, 32, -1), whole[:, 32:], atol=1e-5)
    assert early.description.fingerprint != late.description.fingerprint


def test_a_start_up_transient_is_pointed_out(tmp_path):
    values = np.sin(3 * POINTS[:, 0] - 0.7 * np.arange(100)[:, None])
    values[:10] += 8 * POINTS[:, 1]
    path, squares = (
        save_h5(tmp_path / "d.h5", {"u": values}),
        ((values[:90] - values[:90].mean(0)) ** 2).sum(1),
    )
    (note,) = prepared(path, **SERIES).description.notes
    assert (
        f"first 10 of 90 training snapshots hold {squares[:10].sum() / squares.sum():.0%}" in note
    )
    assert "{from: 10}" in note
    assert not prepared(path, **SERIES, time={"from": 10}).description.notes


def test_a_gap_in_numbered_files_is_pointed_out(tmp_path):
    for step in set(range(12)) - {4}:
        save_h5(tmp_path / f"f{step}.h5", {"u": U[step]})
    assert "Are some missing?" in prepared(tmp_path / "*.h5", **SERIES).description.notes[0]


def test_whole_simulations_in_numbered_folders_keep_their_order(tmp_path):
    names = [f"{folder}/run{run}" for folder in (100, 200) for run in (1, 2)]
    for case, name in enumerate(names):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        save_h5(tmp_path / f"{name}.h5", {"u": history(POINTS, case=case)[:, 0], "t": TIMES})
    snapshots = prepared(tmp_path / "*/*.h5", fields="u", axes=["simulation", "time", "point"])
    assert snapshots.description.simulation_names == names
