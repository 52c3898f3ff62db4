import numpy as np
import pytest

from studyrunner.baselines import pod
from studyrunner.baselines.pod_fit import fit
from studyrunner.data.description import VALIDATION
from tests.support import prepared, save_h5, waves


def curve(snapshots, modes):
    held_out = snapshots.description.indices(VALIDATION)
    tiles = pod.Tiles(snapshots.samples)
    found = pod.Pod(tiles, modes)
    return fit(tiles, found.modes, found.rank, held_out, modes).nmse


@pytest.mark.parametrize("direct", [10**6, 0], ids=["gram", "lanczos"])
def test_matches_the_svd_with_weights_and_a_mask(tmp_path, monkeypatch, direct):
    monkeypatch.setattr(pod, "_DIRECT", direct)
    monkeypatch.setattr(pod, "_TILE", 1000)
    monkeypatch.setattr(pod, "_STRETCH", 70)
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 40)) * 0.8 ** np.arange(40) @ random.normal(size=(40, 180))
    x, area = x.reshape(200, 2, 90) * [[1], [300]], random.random(90) + 0.1
    x[:, 0, :7] = np.nan
    path = save_h5(tmp_path / "d.h5", {"a": x, "w": area})
    snapshots = prepared(path, fields="a", axes=["time", "component", "point"], weights="w")

    weight = area * ~np.isnan(x[0])
    weight /= weight.sum(axis=1, keepdims=True)
    x = np.nan_to_num(x - x[:180].mean(axis=0))
    x = x / np.sqrt((x[:180] ** 2 * weight).sum(axis=2).mean(axis=0))[:, None] * np.sqrt(weight)
    train, held = np.split(x.reshape(200, -1), [180])
    modes = np.linalg.svd(train, full_matrices=False)[2]
    expected = [((held - held @ modes[:k].T @ modes[:k]) ** 2).sum() / 20 / 2 for k in range(9)]
    np.testing.assert_allclose(curve(snapshots, 8), expected, rtol=2e-4)


def test_gaps_are_left_out_rather_than_filled_with_zeros(tmp_path):
    u = waves(200)["u"]  # of rank 4
    u[np.random.default_rng(0).random(u.shape) < 0.05] = np.nan
    errors = curve(
        prepared(save_h5(tmp_path / "d.h5", {"u": u}), fields="u", axes=["time", "x", "y"]), 6
    )
    assert errors[0] == pytest.approx(1, abs=0.1)
    assert errors[5] < 1e-3  # zeros in the gaps would leave about 0.05


def test_more_modes_than_the_data_has(tmp_path):
    snapshots = prepared(save_h5(tmp_path / "d.h5", waves(10)), fields="u", axes=["time", "x", "y"])
    errors = curve(snapshots, 50)
    assert len(errors) == 51
    assert errors[4:].max() < 1e-8


def test_the_measured_jet(public_data):
    path = public_data / "jet_piv" / "jet.h5"
    errors = curve(prepared(path, fields=["u", "v"], axes=["time", "x", "y"], scaling="shared"), 4)
    assert 1 - errors[4] / errors[0] == pytest.approx(0.2035, abs=5e-5)
