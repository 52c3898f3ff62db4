"""Parametric data: simulations of unequal length, with LSH-VAE beside a snapshot model."""

import h5py
import numpy as np
import onnxruntime
import pytest
import torch

import studyrunner
from studyrunner import InputError
from studyrunner.analysis.cautions import cautions
from studyrunner.data.description import TRAINING, VALIDATION
from studyrunner.training.device_data import DeviceData
from studyrunner.training.run import TrainingRun
from tests.support import cli, opened, run_here, save_h5, write_study

X, RATES = np.linspace(0, 1, 24), np.linspace(1, 3, 12)
SETTINGS = [
    "data={path: waves.h5, groups: 'run*', fields: [T], axes: [simulation, time, x], validation: "
    "2}",
    "data.parameters={array: mu, names: [rate]}",
    "network={dense: [24]}",
]
MODELS = {"lsh_vae": {"width": 12, "groups": 2, "group_dim": 2}, "ae": {}}


def history(rate, steps=10):
    return 300 + 20 * np.sin(
        3 * X * (X > 0.1) + rate * np.linspace(0, 1, steps)[:, None] * (X > 0.1)
    )


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("parametric")
    arrays = {f"run{i}/T": history(rate, 8 if i == 0 else 10) for i, rate in enumerate(RATES)}
    save_h5(
        home / "waves.h5",
        arrays | {f"run{i}/mu": [rate] for i, rate in enumerate(RATES)} | {"x": X},
    )
    return run_here(
        write_study(home, {"model": MODELS, "latent_dim": 4}, {"epochs": 60}),
        home / "out",
        SETTINGS,
    )


def test_prediction_error_and_its_baseline_match_their_definition(results):
    description = results.description
    training = np.concatenate(
        [history(RATES[i], 8 if i == 0 else 10) for i in description.simulations(TRAINING)]
    )
    held = description.simulations(VALIDATION)
    truth = np.array([history(RATES[i]) for i in held])

    def error(predicted):
        return np.linalg.norm(predicted - truth) / np.linalg.norm(truth - training.mean(axis=0))

    assert results.objectives == ["prediction_error"]
    for run in results.runs.itertuples():
        model = studyrunner.load_model(results.folder.path, run.run_id)
        assert run.prediction_error == pytest.approx(
            error(np.array([model.predict(rate=RATES[i])[:, 0] for i in held])), rel=1e-3
        )
        assert run.prediction_error < 0.3
    linear = np.array([(history(RATES[i - 1]) + history(RATES[i + 1])) / 2 for i in held])
    assert results.baselines["prediction"]["linear"]["error"] == pytest.approx(
        error(linear), rel=1e-3
    )
    assert "resampled to 10 steps" in " ".join(cautions(results))
    assert {"prediction_error", "histories", "prediction", "group_kl"} <= {
        f.name for f in results.catalogue
    }


def test_lsh_vae_encodes_whole_simulations_and_exports(results, tmp_path):
    run = results.runs.query("model == 'lsh_vae'").iloc[0]
    model = studyrunner.load_model(results.folder.path, run.run_id)
    x = np.array([history(RATES[i]) for i in results.description.simulations(VALIDATION)])[
        :, :, None
    ]
    z = model.encode(x)
    assert z.shape == (2, 6)
    assert ((model.decode(z) - x) ** 2).mean() / results.description.scale[0] ** 2 == pytest.approx(
        run.nmse, rel=1e-3
    )
    np.testing.assert_allclose(model.decode(z)[..., X <= 0.1], 300)  # constant points stay exact

    to = studyrunner.export(results.folder.path, tmp_path / "model", run.run_id)
    encoder, decoder = (
        onnxruntime.InferenceSession(to / f"{name}.onnx") for name in ("encoder", "decoder")
    )
    np.testing.assert_allclose(encoder.run(None, {"x": x.astype(np.float32)})[0], z, atol=1e-3)
    np.testing.assert_allclose(decoder.run(None, {"z": z[:1]})[0], model.decode(z[:1]), atol=1e-3)
    np.testing.assert_array_equal(studyrunner.load_model(to).predict(rate=2), model.predict(rate=2))


def test_the_predict_command(results, tmp_path):
    path, to = results.folder.path, tmp_path / "p.h5"
    outside = cli("predict", path, "--at", "rate=3.1", "--to", to)
    assert (outside.returncode, "rate from 1 to 3" in outside.stderr, to.exists()) == (
        2,
        True,
        False,
    )
    one_thread = {"OMP_NUM_THREADS": "1"}  # as here: the order of sums depends on it
    result = cli("predict", path, "--at", "rate=3.1", "--to", to, "--extrapolate", env=one_thread)
    assert result.returncode == 0
    with h5py.File(to) as file:
        np.testing.assert_array_equal(
            file["T"], studyrunner.load_model(path).predict(rate=3.1, extrapolate=True)[:, 0]
        )
        np.testing.assert_array_equal(file["x"], X)
    with pytest.raises(InputError, match="a value for each of"):
        studyrunner.load_model(path).predict(speed=2)


def test_augmentation_and_checkpoints(results, tmp_path):
    _, plan, ledger = opened(
        results.folder.path.parent / "study.yaml", tmp_path, [*SETTINGS, "training.epochs=4"]
    )
    spec, data = ledger.next_run().spec, DeviceData(plan.snapshots, torch.device("cpu"))
    whole, pieces = TrainingRun(spec, data), TrainingRun(spec, data)
    scaled = whole.trainer.network.scaled(
        data.batches(spec.model).fetch(data.batches(spec.model).samples.indices(TRAINING))[0]
    )
    assert set(scaled.abs().amax(dim=(0, 2)).numpy().round(5).tolist()) == {
        0,
        np.float32(0.7).item(),
    }

    ramp = torch.arange(10.0).expand(2, 1, 10)
    changed = whole.trainer.objective.augment(ramp, torch.tensor([True, False]), torch.ones(2, 3))
    torch.testing.assert_close(
        changed, ramp * torch.tensor([0.7, 1])[:, None, None] * 1.3 + 0.3 * 0.7
    )

    whole.advance(4, 1e9)
    while not pieces.advance(4, 0):
        pieces = TrainingRun(spec, data, pieces.checkpoint())
    assert pieces.outcome()[1] == whole.outcome()[1]
