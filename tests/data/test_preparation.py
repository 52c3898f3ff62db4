import json
import os

import numpy as np
import pytest

import studyrunner
from studyrunner import InputError
from studyrunner.core import machine
from studyrunner.data import builtin
from studyrunner.data.description import TEST, TRAINING, VALIDATION
from studyrunner.data.split import in_hull
from tests.support import physical, prepared, results, run_here, save_h5, waves, write_study

GRID = {"fields": ["u", "p"], "axes": ["time", "x", "y"]}


def test_scaling_is_fitted_on_training_data_alone(tmp_path):
    data = waves()
    data["u"][108:] += 50
    snapshots = prepared(save_h5(tmp_path / "d.h5", data), **GRID)
    x = np.stack([data["u"], data["p"]], axis=1)
    mean = x[:108].mean(axis=0)
    expected = (x - mean) / (x[:108] - mean).std(axis=(0, 2, 3))[:, None, None]
    np.testing.assert_allclose(snapshots.samples.values, expected, rtol=1e-5, atol=1e-5)
    assert snapshots.description.role.tolist() == [TRAINING] * 108 + [VALIDATION] * 12


def test_a_large_offset_keeps_small_fluctuations(tmp_path):
    data = waves()
    data["p"] = 101325 + 1e-4 * data["u"]  # below float32's resolution
    values = prepared(save_h5(tmp_path / "d.h5", data), **GRID).samples.values
    np.testing.assert_allclose(values[:, 1], values[:, 0], atol=1e-5)


def test_constants_masks_and_gaps(tmp_path):
    data = waves()
    data["p"][:] = 0.1
    data["u"][:, 2:4, 3] = -999
    data["u"][0, 7, 7] = data["u"][115, 1, 1] = np.nan
    snapshots = prepared(save_h5(tmp_path / "d.h5", data), **GRID, fill_value=-999)
    description = snapshots.description
    assert (
        description.gaps,
        description.scale[1],
        int((description.cell_sizes[0] == 0).sum()),
    ) == (2, 0, 2)
    assert not description.cell_sizes[1].any()
    np.testing.assert_allclose(
        physical(snapshots)[:, 0], np.where(data["u"] == -999, np.nan, data["u"]), atol=1e-6
    )
    assert len(description.notes) == 3


def test_an_infinite_value_is_located(tmp_path):
    data = waves()
    data["p"][17, 3, 5] = np.inf
    with pytest.raises(InputError, match=r"'p' .* infinite .* snapshot 17, x index 3, y index 5"):
        prepared(save_h5(tmp_path / "d.h5", data), **GRID)


def test_held_out_files_and_a_test_split(tmp_path):
    later = {name: v[-7:] if name in "upt" else v for name, v in waves(127).items()}
    main, other = save_h5(tmp_path / "a.h5", waves()), save_h5(tmp_path / "b.h5", later)
    description = prepared(main, **GRID, validation={"path": str(other)}, test=20).description
    assert description.role.tolist() == [TRAINING] * 100 + [TEST] * 20 + [VALIDATION] * 7
    with pytest.raises(InputError, match="also among the training files"):
        prepared(tmp_path / "*.h5", **GRID, validation={"path": str(other)})


@pytest.mark.parametrize("width", [1, 2, 3])
def test_parametric_data_holds_out_interior_simulations(tmp_path, width):
    random = np.random.default_rng(width)
    parameters = random.random((40, width)) * [1e5, 1e-3, 1][:width]
    np.savetxt(
        tmp_path / "p.csv", parameters, delimiter=",", header=",".join("abc"[:width]), comments=""
    )
    path = save_h5(tmp_path / "d.h5", {"u": random.random((40, 4, 6)), "mu": parameters})
    for source in ({"array": "mu"}, {"table": str(tmp_path / "p.csv")}):
        names = source | {"names": list("abc"[:width])}
        description = prepared(
            path, fields="u", axes=["simulation", "time", "point"], parameters=names
        ).description
        np.testing.assert_allclose(description.parameters, parameters)
        held, known = (parameters[description.simulations(role)] for role in (VALIDATION, TRAINING))
        assert len(held) == 4
        assert all(in_hull(known, place) for place in held)
        assert not in_hull(known, 1.01 * parameters.max(axis=0))


def test_the_cache_is_reused_until_the_file_changes(tmp_path):
    data = waves()
    path = save_h5(tmp_path / "d.h5", data)
    first, stat = prepared(path, **GRID), path.stat()
    written = (first.folder / "values.f32").stat().st_mtime_ns
    assert (prepared(path, **GRID).folder / "values.f32").stat().st_mtime_ns == written
    moved = prepared(save_h5(tmp_path / "e.h5", data), **GRID)
    assert moved.description.fingerprint == first.description.fingerprint
    data["u"][5, 5, 5] += 0.01
    os.utime(save_h5(path, data), ns=(stat.st_atime_ns, stat.st_mtime_ns))  # same size and time
    assert prepared(path, **GRID).description.fingerprint != first.description.fingerprint


def test_data_too_large_for_the_disk_is_refused_with_the_sizes(tmp_path):
    import h5py

    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("u", (10**10, 100, 100), "f4", chunks=(1, 100, 100))
    with pytest.raises(InputError, match=r"needs 400,000.0 GB .* is free"):
        prepared(tmp_path / "d.h5", fields="u", axes=["time", "x", "y"])
    assert not list(machine.cache_folder().glob("*/values.f32.*"))


def test_the_ditching_loads_show_the_phases_of_an_impact():
    source = builtin.generate("ditching", 0)
    runs = [block.values[:, 0] for block in source.blocks]
    assert len(runs) == 343
    assert all(18 <= len(run) <= 35 and run.shape[1:] == (128, 128) for run in runs)
    for run in runs[::20]:
        area, peak = (abs(run) > 1).sum(axis=(1, 2)), run.max(axis=(1, 2))
        front = run.max(axis=2).argmax(axis=1)
        middle = len(run) // 2
        assert area[0] < 0.3 * area.max()  # a small patch that widens
        assert run[middle, :, 0].argmin() < front[middle]  # suction behind the crescent
        assert run[middle].min() < -10
        assert peak[-1] < 0.4 * peak.max()  # fades
        assert front[-1] < front.max()  # towards the tail


def test_the_wake_is_periodic_and_free_of_divergence():
    u, v = builtin.wake.velocity(np.array([0.3, 0.3 + 4 * np.pi + 0.7]), 0.2).swapaxes(0, 1)
    np.testing.assert_allclose(u[0], u[1], atol=1e-6)
    along, across = (
        np.gradient(u[0], builtin.wake.X, axis=1),
        np.gradient(v[0], builtin.wake.Y, axis=0),
    )
    assert np.linalg.norm(along + across) < 0.05 * np.linalg.norm(along)


@pytest.mark.parametrize("curved", [False, True])
def test_a_stride_equals_a_file_saved_on_the_coarser_grid(tmp_path, curved):
    data = waves()
    data["area"] = 1 + np.random.default_rng(0).random((14, 9))
    if curved:
        data["x"], data["y"] = data["x"][:, None] + data["y"] ** 2, data["y"] + data["x"][:, None]
    coarse = {
        name: values[..., ::3, ::3] if values.ndim > 1 else values[:: 1 if name == "t" else 3]
        for name, values in data.items()
    }
    settings = GRID | {"weights": "area", "coordinates": {"x": "x", "y": "y"}}
    got = prepared(save_h5(tmp_path / "a.h5", data), **settings, stride=3)
    wanted = prepared(save_h5(tmp_path / "b.h5", coarse), **settings)
    np.testing.assert_array_equal(got.samples.values, wanted.samples.values)
    np.testing.assert_array_equal(got.description.cell_sizes, wanted.description.cell_sizes)
    np.testing.assert_equal(got.description.geometry.arrays(), wanted.description.geometry.arrays())
    assert ("points" in got.description.geometry.arrays()) == curved


def test_the_cache_drops_only_its_own_data_that_is_long_unused(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDYRUNNER_CACHE", str(tmp_path))
    path, mine = save_h5(tmp_path / "d.h5", waves()), tmp_path / ("a" * 24)
    mine.mkdir()
    old, used, recent = (prepared(path, **GRID, validation=n).folder for n in (10, 11, 12))
    for folder, days in ((mine, 99), (old, 31), (used, 31), (recent, 29)):
        os.utime(folder, (0, folder.stat().st_mtime - days * 86400))
    prepared(path, **GRID, validation=11)
    prepared(path, **GRID, validation=13)
    assert [folder.exists() for folder in (mine, old, used, recent)] == [True, False, True, True]


def test_data_that_is_touched_or_moved_is_stored_once(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDYRUNNER_CACHE", str(tmp_path / "cache"))
    path = save_h5(tmp_path / "d.h5", waves())
    first = prepared(path, **GRID)
    path.touch()
    assert prepared(path, **GRID).folder == first.folder
    moved = prepared(path.rename(tmp_path / "e.h5"), **GRID)
    assert (moved.folder, moved.description.origin) == (first.folder, "e.h5")
    assert len(list(tmp_path.glob("cache/*/values.f32"))) == 1
    renamed = prepared(tmp_path / "e.h5", **GRID, rename={"u": "w"})
    assert (
        renamed.description.fields[0],
        prepared(tmp_path / "e.h5", **GRID).description.fields[0],
    ) == ("w", "u")


@pytest.mark.parametrize("is_older", [False, True])
def test_a_study_that_moves_with_its_data_relaunches_from_its_own_file(tmp_path, is_older):
    study = write_study(tmp_path / "here", training={"epochs": 1})
    run_here(study, tmp_path / "here/studies/waves")
    out = (tmp_path / "here").rename(tmp_path / "there") / "studies/waves"
    if is_older:
        manifest = json.loads((out / "study.json").read_text())
        del manifest["location"]
        (out / "study.json").write_text(json.dumps(manifest))
    before = results(out)
    assert studyrunner.launch(out / "study.yaml", out, quiet=True).state == "done"
    assert results(out) == before
    assert str(tmp_path / "there/waves.h5") in (out / "study.yaml").read_text()
