"""Sampler, halving, recommendation and dashboard agree on what a good point is."""

import math

import numpy as np
import pytest
from optuna.trial import TrialState

from studyrunner import Results
from studyrunner.analysis.trials import optuna_study
from tests.search.formula import end, journal, play, study_of

SEARCH = {
    "points": 40,
    "seeds": 2,
    "model": {"uae": {"weight": {"low": 1e-4, "high": 100, "log": True}}},
    "latent_dim": [1, 2, 3, 4, 6, 8, 12, 16],
}
MODELS = {"uae": (1, 1), "oae": (100, 1.1), "beta_vae": (1000, 1.3)}
TRAINING = {"epochs": 20, "batch_size": 32}


def three_factors(run, share=1.0):
    """Three latents are enough; more lower the error by a quarter. Weights from 0.01 to 1 work."""
    size, weight = run.point.latent_dim, run.point.weight or 1e-4
    weight_scale, handicap = MODELS.get(run.point.model, (1, 1))
    weight *= weight_scale
    error = (
        handicap * (0.0095 + 0.012 / size) * 4 ** max(3 - size, 0) * (1 + (weight / 3) ** 2) / share
    )
    correlation = min(0.9, 0.012 / math.sqrt(weight))
    return {
        "status": "finished",
        "nmse": min(error, 0.85),
        "mean_nmse": 1.0,
        "needed": size,
        "rms_corr": correlation,
        "rms_corr_low": max(correlation - 0.01, 0),
        "rms_corr_high": correlation + 0.01,
    }


def searched(tmp_path, sampler, seed, **more):
    search = SEARCH | {"sampler": sampler, "seed": seed} | more
    folder, ledger = study_of(tmp_path, f"{sampler}{seed}", TRAINING, **search)
    return folder, play(folder, ledger, outcome=three_factors, on_the_way=three_factors)


@pytest.mark.parametrize("seed", range(6))
def test_halving_keeps_the_point_that_would_have_won(tmp_path, seed):
    halved, rows = searched(tmp_path / "halved", "random", seed)
    full, all_rows = searched(tmp_path / "full", "random", seed, halving=False)
    assert Results(halved.path).recommended == Results(full.path).recommended
    assert sum(row["epochs"] for row in rows) < 0.85 * sum(row["epochs"] for row in all_rows)


@pytest.mark.parametrize(
    ("sampler", "models"),
    [("tpe", list(MODELS)), pytest.param("gp", SEARCH["model"], marks=pytest.mark.slow)],
)
def test_the_sampler_goes_for_the_fewest_latents(tmp_path, sampler, models):
    folders = (searched(tmp_path, sampler, seed, model=models)[0] for seed in range(6))
    assert [Results(folder.path).run().latent_dim for folder in folders] == [3] * 6


def test_the_dashboards_best_trials_are_sound_and_numbered_as_the_points(tmp_path):
    start = [{"model": "ae", "latent_dim": 5}]  # outside the space that is searched
    search = SEARCH | {"sampler": "random", "start": start}
    folder, ledger = study_of(tmp_path, training=TRAINING, **search)

    def outcome(run, share=1.0):
        if run.point_number == 2:
            return three_factors(run) | {"status": "collapsed", "nmse": 1.0, "rms_corr": 0.0}
        return three_factors(run, share)

    slow = ledger.next_run()  # its point settles last
    play(folder, ledger, outcome=outcome, on_the_way=outcome)
    end(folder, ledger, slow, outcome(slow))

    points, study = Results(folder.path).points, journal(folder)
    assert [(t.number, t.user_attrs["point"]) for t in study.trials] == [(n, n) for n in range(40)]
    states = np.array([trial.state for trial in study.trials])
    assert points.stopped.any()
    assert (states == TrialState.PRUNED).tolist() == (points.stopped > 0).tolist()
    assert (states == TrialState.COMPLETE).tolist() == points.eligible.tolist()
    assert 2 not in [trial.number for trial in study.best_trials]

    shown = optuna_study(Results(folder.path))[0].trials
    assert [t.state for t in shown] == [t.state for t in study.trials]
    assert [t.values for t in shown] == [t.values and pytest.approx(t.values) for t in study.trials]
