"""The contract that every model family keeps, on every kind of network and of data."""

import numpy as np
import onnxruntime
import pytest
import torch

import studyrunner
from studyrunner.core.families import FAMILIES, family_of
from studyrunner.training.device_data import DeviceData
from studyrunner.training.run import TrainingRun
from tests.support import opened, run_here, save_h5, write_study

MODELS = [*FAMILIES, "own_models:Noisy"]
CASES = [
    (model, network, flaw)
    for model in MODELS
    for network, flaw in (("modal", "mask"), ("modal", "gaps"), ("convolutional", "gaps"))
    if network == "convolutional" or family_of(model).uses_study_network
]
STEPS, SIMULATIONS, HELD_OUT = 8, 14, 3


def fields(flaw):
    """(simulation, time, field, x, y) in very different units, with their cells' sizes."""
    random = np.random.default_rng(0)
    speed = random.uniform(0.2, 0.6, (SIMULATIONS, 1, 1, 1))
    x, y = np.linspace(0, 3, 11)[:, None], np.linspace(-1, 1, 9)
    place = x - speed * np.arange(STEPS)[:, None, None]
    u, p = np.exp(-4 * place**2) * np.cos(y), 1e4 + 50 * np.tanh(3 * place) * y
    values = np.stack([u, p], axis=2) + [[[0.02]], [[1]]] * random.normal(
        size=(*u.shape[:2], 2, 11, 9)
    )
    values[:, :, 0, :2, :3] = np.nan
    if flaw == "gaps":
        values[random.random(values.shape) < 0.03] = np.nan
    return values, 0.2 + random.random((11, 9))


def study_file(home, model, network, flaw):
    values, cells = fields(flaw)
    save_h5(home / "waves.h5", {"u": values[:, :, 0], "p": values[:, :, 1], "cells": cells})
    axes = ["simulation", "time", "x", "y"]
    data = {"path": "waves.h5", "fields": ["u", "p"], "axes": axes, "weights": "cells"}
    own = {"weight": 1e-3} if family_of(model).has_weight else {}
    own |= {"width": 8, "batch_size": 2} if model == "lsh_vae" else {}
    search = {"model": {model: own}, "latent_dim": 3}
    return write_study(home, search, network=network, data=data | {"validation": HELD_OUT})


@pytest.fixture(scope="module", params=CASES, ids=" ".join)
def trained(request, tmp_path_factory):
    home = tmp_path_factory.mktemp("family")
    results = run_here(study_file(home, *request.param), home / "out")
    run = results.run(results.runs.run_id[0] if len(results.runs) else "pod")
    return results, run, *fields(request.param[2])


def samples_of(model, values):
    return values if model.sampling.spans_time else np.concatenate(values)


def scores(model, description, values, cells):
    """From the definitions, in the data's units."""
    held = np.isin(np.arange(SIMULATIONS), description.simulations(2))
    x, training = samples_of(model, values[held]), np.concatenate(values[~held])
    rebuilt = model.decode(model.encode(x))
    x, rebuilt = (each.reshape(-1, *each.shape[-3:]) for each in (x, rebuilt))
    with np.errstate(invalid="ignore"):
        mean = np.nansum(training, axis=0) / (~np.isnan(training)).sum(axis=0)

    def mean_square(deviation):
        sizes = (cells * ~np.isnan(deviation)).sum(axis=(0, 2, 3))
        return np.nansum(deviation**2 * cells, axis=(0, 2, 3)) / sizes

    mse = mean_square(rebuilt - x)
    return {
        "nmse": (mse / mean_square(training - mean)).mean(),
        "mse_u": mse[0],
        "energy_p": 1 - mse[1] / mean_square(x - mean)[1],
    }


def test_its_scores_are_those_of_the_loaded_model_in_the_full_field(trained):
    results, run, values, cells = trained
    model = studyrunner.load_model(results.folder.path, run.run_id)
    expected = scores(model, results.description, values, cells)
    assert run.status in ("finished", "collapsed")  # as so short a run of lsh_vae may
    assert {name: run[name] for name in expected} == pytest.approx(expected, rel=2e-4)
    assert not results.left_out


def test_it_can_be_cut_only_if_it_is_nested(trained):
    results, run, values, cells = trained
    if not family_of(run.model).nested:
        with pytest.raises(studyrunner.InputError, match="in no order"):
            studyrunner.load_model(results.folder.path, run.run_id, latents=2)
        return
    rows = results.runs_and_cuts.query("run_id == @run.run_id")
    assert sorted(rows.latent_dim) == [1, 2, 3]
    for _, row in rows.iterrows():
        model = studyrunner.load_model(results.folder.path, run.run_id, latents=row.latent_dim)
        expected = scores(model, results.description, values, cells)
        assert model.latents.shape[1] == model.latent_dim == row.latent_dim
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=2e-4)
    with pytest.raises(studyrunner.InputError, match="can be cut to 1 to"):
        studyrunner.load_model(results.folder.path, run.run_id, latents=0)


@pytest.mark.slow
def test_its_export_stands_alone(trained, tmp_path):
    results, run, values, _ = trained
    latents = 2 if family_of(run.model).nested else None
    to = studyrunner.export(results.folder.path, tmp_path / "model", run.run_id, latents=latents)
    model = studyrunner.load_model(results.folder.path, run.run_id, latents=latents)
    x = samples_of(model, values[:3]).astype(np.float32)
    z = model.encode(x)
    np.testing.assert_array_equal(studyrunner.load_model(to).decode(z), model.decode(z))
    encoder, decoder = (onnxruntime.InferenceSession(to / f"{n}coder.onnx") for n in ("en", "de"))
    np.testing.assert_allclose(encoder.run(None, {"x": x})[0], z, atol=2e-4)
    np.testing.assert_allclose(decoder.run(None, {"z": z})[0], model.decode(z), 1e-6, 1e-3)


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if family_of(case[0]).trained and case[2] == "gaps"],
    ids=" ".join,
)
def test_it_resumes_to_the_same_bits(tmp_path, case):
    _, plan, ledger = opened(study_file(tmp_path, *case), tmp_path / "out")
    spec, data = ledger.next_run().spec, DeviceData(plan.snapshots, torch.device("cpu"))
    whole, first = TrainingRun(spec, data), TrainingRun(spec, data)
    whole.advance(spec.epochs, 1e9)
    first.advance(3, 1e9)
    first.advance(spec.epochs, 0)
    resumed = TrainingRun(spec, data, first.checkpoint())
    resumed.advance(spec.epochs, 1e9)
    assert resumed.outcome()[1]["weights.safetensors"] == whole.outcome()[1]["weights.safetensors"]
