"""Forecasts of one long series and of many simulations, against their definitions."""

import json
import shutil

import h5py
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import studyrunner
from studyrunner import InputError
from studyrunner.analysis.about_forecast import baselines
from studyrunner.commands.forecasting import forecast_to_file
from studyrunner.core import files
from studyrunner.data.description import TEST, TRAINING, VALIDATION
from studyrunner.data.stretches import Rollouts
from tests import support
from tests.support import cli, opened, run_here, save_h5, write_study

pytestmark = pytest.mark.slow
X, STEP, FREQUENCY = np.linspace(0, 2 * np.pi, 48, endpoint=False), 0.05, 0.83
RATES = np.linspace(0.5, 1.5, 24)


def pulse(steps):
    """(time, field, x): it goes round a ring."""
    return np.exp(2 * np.cos(X - 2 * np.pi * FREQUENCY * STEP * steps[:, None]))[:, None]


def drift(rate, steps=12):
    """It stands still for three snapshots, so only its parameter tells what follows."""
    moved = rate * np.clip(np.arange(steps) - 2, 0, None)[:, None] / 4
    return np.exp(2 * np.cos(X - moved))[:, None]


def ring_study(home, search=None, **more):
    save_h5(home / "ring.h5", {"u": pulse(np.arange(300))[:, 0], "t": STEP * np.arange(300)})
    data = {"path": "ring.h5", "fields": "u", "axes": ["time", "x"], "validation": 50, "test": 30}
    training = {"epochs": None, "batch_size": None}
    return write_study(home, search, training, data=data, network="modal", **more)


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    home = tmp_path_factory.mktemp("ring")
    study = ring_study(home, {"seeds": 2}, forecast={"history": 3, "horizon": 40})
    return run_here(study, home / "out")


@pytest.fixture(scope="module")
def drifts(tmp_path_factory):
    home = tmp_path_factory.mktemp("drifts")
    save_h5(home / "d.h5", {"u": [drift(rate)[:, 0] for rate in RATES], "mu": RATES})
    data = {"path": "d.h5", "fields": "u", "axes": ["simulation", "time", "x"], "validation": 5}
    data["parameters"] = {"array": "mu", "names": "rate"}
    training = {"epochs": None, "batch_size": None}
    study = write_study(home, None, training, data=data, network="modal", forecast=None)
    return run_here(study, home / "out")


def nmse(results, estimate, truth):
    return ((estimate - truth) ** 2).mean() / results.description.scale[0] ** 2


def rolled(model, x, start, end):
    """As the study scores it: 40 steps at a time, each time from the truth."""
    starts = range(start, end, 40)
    return np.concatenate([model.forecast(x[:first], min(40, end - first)) for first in starts])


def test_the_error_is_that_of_the_decoded_rollouts(ring):
    x, held = pulse(np.arange(300)), ring.description.indices(VALIDATION)
    assert ring.objectives == ["forecast_error"]
    for run in ring.runs.itertuples():
        model = studyrunner.load_model(ring.folder.path, run.run_id)
        error = nmse(ring, rolled(model, x, held[0], held[-1] + 1), x[held])
        assert run.forecast_error == pytest.approx(error, rel=0.02)
        assert (run.forecast_error < 0.02, run.forecast_blowups) == (True, 0)
    test, model = ring.description.indices(TEST), studyrunner.load_model(ring.folder.path)
    error = nmse(ring, rolled(model, x, test[0], 300), x[test])
    assert ring.test_scores["forecast_error"] == pytest.approx(error, rel=0.02)


def test_the_baselines_match_their_definitions(ring):
    x, held = pulse(np.arange(300)), ring.description.indices(VALIDATION)
    on_pod, dmd, persistence = baselines(ring)
    last = x[np.where(held < held[40], held[0], held[40]) - 1]
    assert persistence.errors.mean() == pytest.approx(nmse(ring, last, x[held]), rel=1e-4)
    pod = studyrunner.load_model(ring.folder.path, "pod", latents=2)
    # Two modes of a travelling wave turn linearly, so DMD is as good as their projection.
    projected = nmse(ring, pod.decode(pod.encode(x[held])), x[held])
    assert dmd.errors.mean() == pytest.approx(projected, rel=0.02)
    error = nmse(ring, rolled(pod, x, held[0], held[-1] + 1), x[held])
    assert on_pod.errors.mean() == pytest.approx(error, rel=1e-3)

    answer = " ".join(ring.answer)
    assert ring.answer[0].startswith("Use UAE, m = 2")
    assert "for DMD on 2 POD modes" in answer
    drawn = ring.figure_data("forecast_error").groupby("series").y.first()
    assert drawn["persistence"] == pytest.approx(persistence.errors[[0, 40]].mean())


def test_the_spectra_are_in_the_datas_units(ring):
    for run_id in (None, "pod"):
        table = ring.spectra(run_id)
        np.testing.assert_allclose(table.frequency, FREQUENCY, rtol=2e-3)
        assert table.pair.tolist() == ["z2", "z1"]
    assert "at a frequency of 0.83" in " ".join(ring.answer)


def test_the_command_goes_on_from_the_study_or_a_file_also_once_exported(ring, tmp_path):
    exported = studyrunner.export(ring.folder.path, tmp_path / "model")
    assert pd.read_csv(exported / "spectra.csv").pair.tolist() == ["z2", "z1"]
    result = cli("forecast", exported, "--steps", 20, "--to", tmp_path / "on.h5")
    assert result.returncode == 0, result.stderr
    model = studyrunner.load_model(exported)
    forecast_to_file(
        model, str(tmp_path / "on.h5"), 20, tmp_path / "more.h5", {}, extrapolate=False
    )
    for name, steps in (("on.h5", np.arange(300, 320)), ("more.h5", np.arange(320, 340))):
        with h5py.File(tmp_path / name) as file:
            assert nmse(ring, file["u"][:], pulse(steps)[:, 0]) < 0.03
            np.testing.assert_allclose(file["time"], STEP * steps)
            assert not file["blown_up"][:].any()


def test_a_start_that_does_not_fit_is_refused(ring):
    model, x = studyrunner.load_model(ring.folder.path), pulse(np.arange(5))
    with pytest.raises(InputError, match="starts from 3 snapshots, not from 2"):
        model.forecast(x[:2], 5)
    with pytest.raises(InputError, match=r"0\.1 apart in time, but a forecast needs them 0\.05"):
        model.forecast({"u": x[:, 0], "t": 0.1 * np.arange(5)}, 5)
    with pytest.raises(InputError, match="1 to 1,000,000 steps"):
        model.forecast(x, 0)


def test_a_blow_up_is_named(ring, tmp_path, caplog):
    folder, run = shutil.copytree(ring.folder.path, tmp_path / "out"), ring.recommended
    saved = files.read_arrays(folder / "runs" / run / "forecast.npz")
    saved["forecaster_head.4.bias"] += 30
    files.write(folder / "runs" / run / "forecast.npz", files.pack(saved))
    model = studyrunner.load_model(folder, run)
    forecast_to_file(model, None, 50, tmp_path / "f.h5", {}, extrapolate=False)
    with h5py.File(tmp_path / "f.h5") as file:
        first = file["blown_up"][:].argmax()
        assert file["blown_up"][first:].all()
    assert f"blows up at step {first + 1}:" in caplog.text

    result = json.loads((folder / "runs" / run / "result.json").read_text())
    files.write_json(folder / "runs" / run / "result.json", result | {"forecast_blowups": 2})
    (folder / "runs.parquet").unlink()
    assert "2 rollouts of a seed blew up" in " ".join(studyrunner.Results(folder).answer)


def test_parameters_are_inputs(drifts, tmp_path):
    (run,) = drifts.runs.itertuples()
    model = studyrunner.load_model(drifts.folder.path, run.run_id)
    held = RATES[drifts.description.simulations(VALIDATION)]
    later = np.array([model.forecast(drift(rate)[:3], 9, {"rate": rate}) for rate in held])
    error = nmse(drifts, later, np.array([drift(rate)[3:] for rate in held]))
    assert run.forecast_error == pytest.approx(error, rel=0.02)
    assert error < 0.02
    with pytest.raises(InputError, match=r"a value for each of \['rate'\]"):
        model.forecast(drift(1)[:3], 9)

    exported = studyrunner.export(drifts.folder.path, tmp_path / "model", run.run_id)
    inputs = {"history": np.array([model.encode(drift(rate)[:3]) for rate in held])}
    inputs["parameters"] = held[:, None].astype(np.float32)
    (block,) = onnxruntime.InferenceSession(exported / "forecaster.onnx").run(None, inputs)
    np.testing.assert_allclose([model.decode(z) for z in block], later, atol=1e-3)

    new = save_h5(tmp_path / "new.h5", {"u": [drift(r)[:3, 0] for r in held], "mu": held})
    forecast_to_file(model, str(new), 9, tmp_path / "f.h5", {}, extrapolate=False)
    with h5py.File(tmp_path / "f.h5") as file:
        np.testing.assert_allclose(file["u"], later[:, :, 0], atol=1e-3)


def test_the_section_can_be_added_and_changed_without_training(tmp_path):
    search = {"model": "ordered", "latent_dim": 4, "objectives": ["nmse"]}
    study, out = ring_study(tmp_path, search), tmp_path / "out"
    before = run_here(study, out)
    trained = (out / "runs" / before.runs.run_id[0] / "weights.safetensors").stat().st_mtime_ns
    with pytest.raises(InputError, match="has no forecaster"):
        studyrunner.load_model(out).forecast(pulse(np.arange(3)), 1)
    for history in (3, 2):
        results = run_here(study, out, [f"forecast.history={history}"])
        model, x = studyrunner.load_model(out), pulse(np.arange(300))
        assert (model.latent_dim < 4, model.forecaster.history) == (True, history)  # a cut
        error = nmse(results, model.forecast(x[:220], 50), x[220:270])
        assert results.run().forecast_error == pytest.approx(error, rel=0.02)
        assert support.results(out)[before.runs.run_id[0]]["forecast_error"] > 0
    assert (
        out / "runs" / before.runs.run_id[0] / "weights.safetensors"
    ).stat().st_mtime_ns == trained


@pytest.mark.parametrize(
    ("times", "settings", "complaint"),
    [
        (np.geomspace(1, 9, 300), [], "even time steps, but the time steps range from"),
        (None, ["data.limit=60"], "no training snapshot has 3 others before it"),
        (None, ["data.axes=[sample, x]"], "needs a time axis"),
        (None, ["search.model=lsh_vae"], "cannot forecast"),
    ],
)
def test_data_that_cannot_be_forecast_is_refused(tmp_path, times, settings, complaint):
    study = ring_study(tmp_path, forecast={})
    if times is not None:
        save_h5(tmp_path / "ring.h5", {"u": pulse(np.arange(300))[:, 0], "t": times})
    with pytest.raises(InputError, match=complaint):
        opened(study, tmp_path / "out", settings)


def test_no_rollout_crosses_a_lost_frame(tmp_path):
    study, steps = ring_study(tmp_path, forecast={}), np.delete(np.arange(302), [100, 240])
    save_h5(tmp_path / "ring.h5", {"u": pulse(steps)[:, 0], "t": STEP * steps})
    description = opened(study, tmp_path / "out")[0].description
    for role in (TRAINING, VALIDATION):
        plan = Rollouts.of(description, role, 3, 100)
        ahead = steps[plan.targets] - steps[plan.given[plan.rollout, 0]]
        np.testing.assert_array_equal(ahead, 3 + plan.lead)
        assert (description.role[plan.targets] == role).all()
    assert len(plan.targets) == 50 - 3
