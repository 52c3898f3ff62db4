"""tests/format_2 is a study folder of format version 2, on synthetic data.

tests/format_2_uses holds one with forecasts and predictions, and its exported model.
Never regenerate either.
"""

import shutil

import numpy as np
import pytest

import studyrunner
from studyrunner.analysis.rivals import Rivals
from studyrunner.data import builtin
from tests import support

PINNED = support.ROOT / "tests" / "format_2"


def test_it_opens_whole(tmp_path):
    folder = shutil.copytree(PINNED, tmp_path / "study")
    results = studyrunner.Results(folder)
    blocks = builtin.generate("travelling_front", 0).blocks
    x = np.array([block.values for block in blocks])[results.description.simulations(2)][..., ::4]
    assert results.runs.model.tolist() == ["ordered", "uae", "lsh_vae"]
    assert not results.runs.aligned.any()
    for run in results.runs.itertuples():
        model = studyrunner.load_model(folder, run.run_id)
        samples = x if run.model == "lsh_vae" else np.concatenate(x)
        errors = model.decode(model.encode(samples)) - samples
        assert (errors**2).mean() == pytest.approx(run.mse, rel=1e-3)
    x = np.concatenate(x)
    for run_id, nmse in (("pod", results.baselines["pod"][1]), (results.recommended, None)):
        model = studyrunner.load_model(folder, run_id, latents=1)
        nmse = nmse or results.folder.arrays(run_id, "details.npz")["cut_nmse"][0]
        errors = (model.decode(model.encode(x)) - x) / results.description.scale[0]
        assert (errors**2).mean() == pytest.approx(nmse, rel=1e-3)
    assert studyrunner.load_model(folder, "pod").latent_dim == 2
    assert results.recommended in studyrunner.report(folder).read_text()
    assert not results.left_out


@pytest.mark.parametrize("name", ["study", "model"])
def test_forecasts_and_predictions_stand(name):
    pinned = support.ROOT / "tests" / "format_2_uses"
    results, model = studyrunner.Results(pinned / "study"), studyrunner.load_model(pinned / name)
    description, held = model.description, model.description.simulations(2)
    blocks = builtin.generate("travelling_front", 0).blocks
    x = np.array([block.values for block in blocks])[held, :16, :, ::32]
    places = [{"speed": speed} for (speed,) in description.parameters[held]]
    later = [model.forecast(own[:2], 14, at) for own, at in zip(x, places, strict=True)]
    error = np.mean((later - x[:, 2:]) ** 2) / description.scale[0] ** 2
    assert error == pytest.approx(results.run().forecast_error, rel=1e-3)
    predicted = [model.predict(at) for at in places]
    error = np.linalg.norm(predicted - x) / np.linalg.norm(x - description.mean)
    assert error == pytest.approx(results.predictor.prediction_error, rel=1e-3)
    table = studyrunner.evaluate(pinned / name, {"c": x[:, :, 0]})
    assert table.pod_nmse.mean() == pytest.approx(results.run().pod_nmse, rel=1e-3)


def test_its_intervals_come_from_the_folder_alone():
    results = studyrunner.Results(PINNED)
    held_out = Rivals.on_validation(results, results.ranked.iloc[0])
    for rivals, low, high in ((held_out, -0.374, 0.059), (Rivals.on_test(results), -0.381, 0.092)):
        interval = rivals.interpolations()["linear interpolation"].interval
        assert (interval.low, interval.high) == pytest.approx((low, high), abs=0.01)
    assert held_out.pod().outcome == "better"


def test_the_same_launch_again_trains_nothing(tmp_path):
    folder = shutil.copytree(PINNED, tmp_path / "study")
    support.run_here(shutil.copy(PINNED / "study.yaml", tmp_path), folder)
    assert support.results(folder) == support.results(PINNED)
