"""Parametric studies hand over the model that predicts best, with its own interpolation."""

import h5py
import numpy as np
import pytest

import studyrunner
from studyrunner import InputError
from studyrunner.commands.predicting import predict_table_to_file, predict_to_file
from studyrunner.data.description import TEST, TRAINING, VALIDATION
from tests.support import cli, run_here, save_h5, write_study

X = np.linspace(0, 1, 40)
CASES = np.random.default_rng(0).uniform((1, 0.2), (3, 0.8), (70, 2))


def history(rate, centre, steps=6):
    return 300 + 20 * np.cos(rate * np.linspace(0.3, 1, steps)[:, None] + 4 * (X - centre) ** 2)


def study_of(home, values, axes):
    save_h5(home / "d.h5", {"T": values, "mu": CASES, "x": X})
    data = {"path": "d.h5", "fields": "T", "axes": axes, "validation": 8, "test": 6}
    data["parameters"] = {"array": "mu", "names": ["rate", "centre"]}
    search, training = {"latent_dim": 3}, {"epochs": 100, "batch_size": None}
    return run_here(write_study(home, search, training, data=data, network="modal"), home / "out")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    values = [history(*case) for case in CASES]
    return study_of(tmp_path_factory.mktemp("smooth"), values, ["simulation", "time", "x"])


def error_of(results, model, role=VALIDATION):
    held, known = (CASES[results.description.simulations(each)] for each in (role, TRAINING))
    truth, mean = [history(*case) for case in held], np.mean([history(*c) for c in known], (0, 1))
    found = np.array([model.predict(rate=rate, centre=centre)[:, 0] for rate, centre in held])
    return np.linalg.norm(found - truth) / np.linalg.norm(truth - mean)


def test_pod_predicts_for_the_recommendation_where_it_wins(results, tmp_path):
    model, predictor = studyrunner.load_model(results.folder.path), results.predictor
    assert (model.latent_dim <= 3 < predictor.latent_dim, predictor.model) == (True, "pod")
    error = error_of(results, model)
    assert predictor.prediction_error == pytest.approx(error, rel=0.02)
    assert error < min(own["error"] for own in results.baselines["prediction"].values()) / 2
    tested = results.for_prediction.test_scores["prediction_error"]
    assert tested == pytest.approx(error_of(results, model, TEST), rel=0.02)
    assert "modes and a Gaussian process, as the best at predicting" in " ".join(results.answer)

    exported = studyrunner.load_model(studyrunner.export(results.folder.path, tmp_path / "model"))
    assert error_of(results, exported) == pytest.approx(error, rel=0.02)
    assert exported.expected_error == model.expected_error == predictor.prediction_error


def test_a_named_run_or_cut_predicts_for_itself(results):
    (run,) = results.runs.itertuples()
    model = studyrunner.load_model(results.folder.path, run.run_id)
    assert model.expected_error == run.prediction_error
    assert run.prediction_error == pytest.approx(error_of(results, model), rel=1e-2)
    unscored = studyrunner.load_model(results.folder.path, "pod", latents=1)
    assert unscored.expected_error == pytest.approx(error_of(results, unscored), rel=0.1)


def test_a_table_of_cases(results, tmp_path):
    table, to = tmp_path / "cases.csv", tmp_path / "cases.h5"
    table.write_text("name,centre,rate\na,0.5,2\nb,0.4,1.7\nc,0.5,3.5\n")
    refused = cli("predict", results.folder.path, "--at-table", table, "--to", to)
    assert (refused.returncode, "row 3 of" in refused.stderr, to.exists()) == (2, True, False)
    model = studyrunner.load_model(results.folder.path)
    predict_table_to_file(model, table, to, extrapolate=True)
    predict_to_file(model, {"rate": 1.7, "centre": 0.4}, tmp_path / "b.h5", extrapolate=False)
    with h5py.File(to) as file, h5py.File(tmp_path / "b.h5") as single:
        np.testing.assert_allclose(file["T"][:2], [history(2, 0.5), history(1.7, 0.4)], atol=0.05)
        np.testing.assert_array_equal(file["T"][1], single["T"])
        np.testing.assert_array_equal(file["rate"], [2, 1.7, 3.5])
        expected = results.predictor.prediction_error
        np.testing.assert_array_equal(file["expected_error"], [expected, expected, np.nan])
        assert (single.attrs["expected_error"], single.attrs["run"]) == (expected, "pod")
    table.write_text("name,centre,rate\na,#REF!,2\nb,0.4,1.7\nc,0.5,2\n")  # no row of units
    with pytest.raises(InputError, match=r"#REF!|row 1"):
        predict_table_to_file(model, table, tmp_path / "other.h5", extrapolate=False)
    table.write_text("center,rate\n0.5,2\n")
    with pytest.raises(InputError, match=r"no column of numbers 'centre'\. Did you mean 'center'"):
        predict_table_to_file(model, table, tmp_path / "other.h5", extrapolate=False)


def test_steady_data_is_drawn_as_curves_of_several_cases(tmp_path):
    results = study_of(tmp_path, [history(*case, 1)[0] for case in CASES], ["simulation", "x"])
    names = {figure.name for figure in results.catalogue}
    assert not names & {"histories", "trajectories", "suppression", "spectra"}
    drawn = results.figure_data("prediction")
    for held in results.description.simulations(VALIDATION)[[0, -1]]:
        rate, centre = CASES[held]
        own = drawn[drawn.series == f"simulation {held} (rate = {rate:.4g}, centre = {centre:.4g})"]
        fluctuation = history(rate, centre, 1)[0] - results.description.mean[0]
        for title in ("Truth", "Prediction"):
            np.testing.assert_allclose(own[own.panel == title].y[:40], fluctuation, atol=0.05)
