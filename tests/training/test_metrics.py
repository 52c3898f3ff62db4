"""A saved model, reloaded, gives its row's numbers by formulas written out here in float64."""

import numpy as np
import pytest

import studyrunner
from studyrunner.statistics.latents import Latents
from tests import support


def recomputed(model, x, training, validation, area):
    weight = area * ~np.isnan(x)
    mean = np.nansum(x[training], axis=0) / np.maximum((~np.isnan(x[training])).sum(axis=0), 1)

    def per_field(difference, rows):
        return np.nansum(difference**2 * weight[rows], axis=(0, 2, 3))

    total = weight[validation].sum(axis=(0, 2, 3))
    variance = per_field(x[training] - mean, training) / weight[training].sum(axis=(0, 2, 3))

    def nmse(estimate):
        return np.mean(per_field(estimate - x[validation], validation) / total / variance)

    z, centre = model.encode(x[validation]).astype(float), model.encode(x[training]).mean(axis=0)
    errors, spread = (per_field(e - x[validation], validation) for e in (model.decode(z), mean))
    whole, size = nmse(model.decode(z)), z.shape[1]
    costs = [nmse(model.decode(np.where(np.arange(size) == j, centre, z))) for j in range(size)]
    order = np.argsort(costs)[::-1]
    kept = [
        nmse(model.decode(np.where(np.isin(np.arange(size), order[:k]), z, centre)))
        for k in range(1, size + 1)
    ]
    needed = 1 + int(np.argmax(nmse(mean) - np.array(kept) >= 0.95 * (nmse(mean) - whole)))
    r, active = np.corrcoef(z.T), z.std(axis=0) / z.std(axis=0).max() > 0.07
    top, seen = order[: max(2, needed)], np.corrcoef(model.encode(x[training]).T)
    return {
        "nmse": whole,
        "mean_nmse": nmse(mean),
        "mse": errors.sum() / total.sum(),
        "energy": 1 - errors.sum() / spread.sum(),
        "mse_p": errors[1] / total[1],
        "energy_u": 1 - errors[0] / spread[0],
        "det_r": np.linalg.det(r),
        "det_r_active": np.linalg.det(r[active][:, active]),
        "max_abs_corr": abs(r - np.eye(size))[active][:, active].max(),
        "rms_corr": np.sqrt(np.mean([r[i, j] ** 2 for i in top for j in top if i != j])),
        "pair_corr": max(abs(r[i, j]) for i in top for j in top if i != j),
        "training_rms_corr": np.sqrt(
            np.mean([seen[i, j] ** 2 for i in top for j in top if i != j])
        ),
        "active": active.sum(),
        "needed": needed,
    }


def assert_rows_match(out, x, training, validation, area=1.0):
    runs = studyrunner.load_runs(out).query("status == 'finished'")
    assert len(runs) >= 3
    for _, row in runs.iterrows():
        expected = recomputed(
            studyrunner.load_model(out, row.run_id), x, training, validation, area
        )
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-7)


def test_a_launched_study(launched):
    data = support.waves()
    assert_rows_match(
        launched[0], np.stack([data["u"], data["p"]], axis=1), slice(108), slice(108, 120)
    )


def test_with_a_mask_gaps_cell_weights_and_a_test_split(tmp_path):
    random, data = np.random.default_rng(0), support.waves(150)
    data["u"][:, 5:8, 3:5] = np.nan
    data["p"][random.random(data["p"].shape) < 0.03] = np.nan
    support.save_h5(tmp_path / "waves.h5", data | {"area": (area := random.random((14, 9)) + 0.2)})
    models = {"uae": {"weight": 0.1}, "oae": {"weight": 1e-3}, "beta_vae": {"weight": 1e-3}}
    study = support.write_study(tmp_path, {"model": models, "latent_dim": [5, 14]}, {"epochs": 15})
    results = support.run_here(
        study, tmp_path / "out", ["data.weights=area", "data.validation=30", "data.test=20"]
    )
    x = np.stack([data["u"], data["p"]], axis=1)
    assert_rows_match(tmp_path / "out", x, slice(100), slice(100, 130), area)
    model = studyrunner.load_model(tmp_path / "out")
    assert results.test_scores["nmse"] == pytest.approx(
        recomputed(model, x, slice(100), slice(130, 150), area)["nmse"], rel=1e-3
    )
    assert np.isnan(model.decode(model.encode(x[:1]))).sum() == 6


def test_a_collapsed_run_has_no_active_latents_and_is_never_recommended(launched):
    results = studyrunner.Results(launched[0])
    collapsed = results.runs[results.runs.weight == 30]
    assert collapsed.status.tolist() == ["collapsed"] * 2
    assert collapsed.active.tolist() == [0, 0]
    assert collapsed.needed.isna().all()
    assert not results.ranked.weight.eq(30).any()


def test_latents_with_known_answers():
    t = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    latents = Latents.of(np.column_stack([np.sin(t), 0 * t + 0.3, 2 * np.cos(t), 0.05 * np.sin(t)]))
    assert (latents.varying.tolist(), latents.active.tolist()) == ([2, 0, 3], [2, 0])
    np.testing.assert_allclose(latents.top_determinants(), [1, 1, 0], atol=1e-12)
    assert latents.largest_correlation(latents.varying) == pytest.approx(1)
    assert latents.rms_correlation(np.arange(4), 3) == pytest.approx((1 / 3) ** 0.5)
    assert Latents.of(np.column_stack([t, 0 * t])).rms_correlation(np.arange(2), 2) == 0
    assert np.isnan(Latents.of(np.random.default_rng(0).random((4, 4))).determinant(np.arange(4)))
