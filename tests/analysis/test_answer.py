"""The answer's words, on studies that are really trained."""

import re

import numpy as np
import pytest

import studyrunner
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import number
from tests.support import cli, run_here, save_h5, write_study

X = np.linspace(0, 1, 60)


def study(home, arrays, *overrides, axes="[time, point]"):
    home.mkdir(exist_ok=True)
    save_h5(home / "waves.h5", arrays)
    fields = [name for name in arrays if name != "rates"]
    settings = [f"data.fields={fields}", f"data.axes={axes}", "network={dense: [32]}", *overrides]
    return run_here(write_study(home), home / "out", settings)


def pulse(steps):
    """A narrow pulse on a ring: two latents, and many POD modes."""
    phase = 2 * np.pi * (X - np.arange(steps)[:, None] / 7.3)
    return np.exp(6 * (np.cos(phase) - 1))


def pod_errors(training, held_out, modes):
    """Each held-out snapshot's nmse, for one field."""
    mean = training.mean(axis=0)
    basis = np.linalg.svd(training - mean, full_matrices=False)[2][:modes]
    rest = (held_out - mean) - (held_out - mean) @ basis.T @ basis
    return (rest**2).mean(axis=1) / (training - mean).var()


@pytest.fixture(scope="module")
def pulses(tmp_path_factory):
    overrides = ["data.validation=100", "data.test=100", "search.seeds=2", "training.epochs=30"]
    return study(tmp_path_factory.mktemp("pulses"), {"u": pulse(400)}, *overrides)


def test_a_win_over_pod_has_an_interval_on_both_splits(pulses):
    headline, against_pod, latents, test_split, *_ = pulses.answer
    assert headline.startswith("Use UAE, m = 2")
    assert "They are disentangled on 100 held-out snapshots" in latents
    assert "on the training data and" in latents
    assert "for POD's first 2 held-out coefficients" in latents
    u = pulse(400)
    for sentence, nmse, held_out in (
        (against_pod, pulses.runs.nmse.mean(), u[200:300]),
        (test_split, pulses.test_scores["nmse"], u[300:]),
    ):
        pod = pod_errors(u[:200], held_out, 2).mean()
        assert f"against {pod:.3g} for POD with 2 modes" in sentence
        found = re.search(
            r"is −([\d.]+), or −(.+)% \(95% interval −(.+)% to −(.+)%\): a win", sentence
        )
        gap, gain, most, least = map(float, found.groups())
        assert (gap, gain) == pytest.approx((pod - nmse, 100 * (1 - nmse / pod)), rel=5e-3)
        assert least < gain < most


def test_the_saved_errors_are_each_snapshots(pulses):
    u, run_id = pulse(400), pulses.recommended
    model, held_out = studyrunner.load_model(pulses.folder.path), u[200:300, None]
    own = ((model.decode(model.encode(held_out)) - held_out) ** 2).mean(axis=2)
    saved = pulses.folder.arrays(run_id, "details.npz")["sample_nmse"]
    np.testing.assert_allclose(saved, own / (u[:200] - u[:200].mean(axis=0)).var(), rtol=2e-3)
    for modes in (0, 1, 2, 6):
        expected = pod_errors(u[:200], u[200:300], modes)
        np.testing.assert_allclose(pulses.baseline_errors["pod"][modes, :, 0], expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("epochs", "dense", "status"), [(3, [32], "collapsed"), (20, [], "finished")]
)
def test_on_white_noise_nothing_beats_the_mean(tmp_path, epochs, dense, status):
    noise = np.random.default_rng(0).normal(size=(400, 600))
    results = study(tmp_path, {"u": noise}, f"training.epochs={epochs}", f"network.dense={dense}")
    assert results.runs.status.tolist() == [status]
    assert results.answer[0].startswith("Nothing beats the training mean")
    printed = cli("status", results.folder.path).stdout
    assert not re.search(r"Use UAE|accurate|yes", printed)


def test_where_pod_is_better_the_headline_says_to_use_it(tmp_path):
    random = np.random.default_rng(0)
    linear = random.normal(size=(400, 2)) @ random.normal(size=(2, 60))
    results = study(
        tmp_path, {"u": linear + 0.01 * random.normal(size=linear.shape)}, "data.test=40"
    )
    assert results.answer[0].startswith("Use POD with 2 modes: it beats the best autoencoder")
    (test_split,) = (sentence for sentence in results.answer if "test split" in sentence)
    assert f"POD's error (nmse) is {number(results.baselines['pod_test'][2])}" in test_split
    assert (results.recommended, studyrunner.load_model(results.folder.path).latent_dim) == (
        "pod",
        2,
    )


def test_a_tie_is_called_a_tie(tmp_path):
    """A linear autoencoder can match POD, and no more."""
    random = np.random.default_rng(0)
    noisy = random.normal(size=(500, 2)) @ random.normal(size=(2, 60)) + random.normal(
        size=(500, 60)
    )
    linear = ["network={dense: []}", "search.model=ae", "training.epochs=40", "data.validation=100"]
    answer = study(tmp_path, {"u": noisy}, *linear).answer
    assert answer[0].startswith("Use POD with 2 modes: the best autoencoder only ties with it")
    assert answer[2].endswith("a tie.")


def test_each_field_counts_alike_and_the_worst_is_named(tmp_path):
    noise = np.random.default_rng(0).normal(size=(200, 60))
    results = study(tmp_path, {"p": 1e4 * pulse(200), "v": noise}, "training.epochs=30")
    run = results.run()  # POD with some seeds
    assert run.energy > (run.energy_p + run.energy_v) / 2 + 0.2
    assert (
        f"explains {50 * (run.energy_p + run.energy_v):.1f}% of the validation variance, each "
        f"field counting alike; the worst is v, at {100 * run.energy_v:.1f}%"
    ) in " ".join(results.answer)


def test_six_snapshots_are_too_few_to_tell(tmp_path):
    results = study(tmp_path, {"u": pulse(126)}, "data.validation=6", "training.epochs=30")
    assert not results.points.disentangled.any()
    answer = " ".join(results.answer)
    assert "too few held-out snapshots (6, in a row) to tell if they are disentangled" in answer
    assert "95% interval" not in answer


def test_a_surrogate_is_judged_on_its_predictions_and_against_pod_of_its_whole_size(tmp_path):
    rates = np.linspace(1, 3, 40)[:, None]
    u = np.exp(-((X - 0.3 * rates[..., None] * np.linspace(0, 1, 8)[:, None]) ** 2) / 0.02)
    results = study(
        tmp_path,
        {"u": u, "rates": rates},
        "data.parameters={array: rates, names: [rate]}",
        "data.validation=6",
        "data.test=6",
        "search.model={lsh_vae: {groups: 2, group_dim: 3, width: 16}}",
        "training.epochs=10",
        axes="[simulation, time, point]",
    )
    description, run = results.description, results.runs.iloc[0]
    training, held_out = (u[description.simulations(role)] for role in (1, 2))
    mean = training.mean(axis=(0, 1))
    flat, held_flat = ((part - mean).reshape(len(part), -1) for part in (training, held_out))
    basis = np.linalg.svd(flat, full_matrices=False)[2][:5]
    expected = ((held_flat - held_flat @ basis.T @ basis) ** 2).mean() / flat.var()
    assert run.pod_nmse == pytest.approx(expected, rel=1e-2)

    assert (results.recommended, results.answer[0][:12]) == ("pod", "Use POD with")
    assert results.answer[-1].startswith("The best autoencoder, LSH-VAE")
    assert results.answer[-1].endswith("a loss.")
    (test_split,) = (sentence for sentence in results.answer if "test split" in sentence)
    error = 100 * results.test_scores["prediction_error"]
    assert f"predicts 6 held-out simulations with an error of {error:.3g}%, against" in test_split
    assert Results(results.folder.path).points.correlation_verdict.tolist() == ["no"]
