"""The ledger with real Optuna, and scores from a formula in place of training."""

import optuna
import pytest

from studyrunner import InputError, Results
from studyrunner.search.goal import Goal
from studyrunner.search.halving import Judge
from studyrunner.store.results import Assessment
from tests.search.formula import journal, play, scores, study_of
from tests.support import opened, write_study

RANGES = {
    "uae": {"weight": {"low": 1e-4, "high": 100, "log": True}},
    "beta_vae": {"weight": {"low": 1e-6, "high": 1, "log": True}},
    "ae": {},
}


def settings(rows):
    return [(row["model"], row["latent_dim"], row.get("weight"), row["seed"]) for row in rows]


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random", "grid"])
def test_twenty_points_asked_of_a_space_of_six(tmp_path, sampler):
    models = {"uae": {"weight": [0.1, 1]}, "ae": {}}
    folder, ledger = study_of(tmp_path, sampler=sampler, points=20, model=models, latent_dim=[2, 3])
    rows = play(folder, ledger)
    assert len(rows) == len(set(settings(rows))) == 6
    assert ledger.done


@pytest.mark.parametrize("sampler", ["tpe", "gp", "random"])
def test_a_study_is_reproducible_and_extends_without_repeats(tmp_path, sampler):
    search = {
        "sampler": sampler,
        "points": 12,
        "model": RANGES,
        "latent_dim": {"low": 2, "high": 9},
    }
    first = play(*study_of(tmp_path, **search))
    assert settings(play(*study_of(tmp_path, "again", **search))) == settings(first)
    folder, ledger = study_of(tmp_path, **search | {"points": 14})
    more = play(folder, ledger)
    assert len(more) == 2
    assert len(set(settings(first + more))) == len(journal(folder).trials) == 14


def test_tpe_does_better_than_random(tmp_path):
    def late_errors(sampler, seed):
        search = {
            "sampler": sampler,
            "seed": seed,
            "points": 40,
            "model": RANGES,
            "latent_dim": {"low": 2, "high": 12},
        }
        return sum(
            row["nmse"] for row in play(*study_of(tmp_path, f"{sampler}{seed}", **search))[20:]
        )

    assert sum(late_errors("tpe", s) for s in range(3)) < 0.8 * sum(
        late_errors("random", s) for s in range(3)
    )


def test_after_two_of_five_seeds_only_the_rest_run_and_optuna_is_told_once(tmp_path):
    folder, ledger = study_of(tmp_path, seeds=5)
    play(folder, ledger, 2)
    ledger.next_run()  # under way when the driver dies
    assert not journal(folder).trials
    folder, ledger = study_of(tmp_path, seeds=5)
    assert [row["seed"] for row in play(folder, ledger)] == [2, 3, 4]
    (trial,) = journal(folder).trials
    assert trial.values[0] == pytest.approx(0.01 + 0.02 + 0.05 + 0.002)


def test_a_diverged_seed_shows_and_makes_its_point_infeasible(tmp_path):
    folder, ledger = study_of(tmp_path, seeds=3)
    play(
        folder,
        ledger,
        outcome=lambda run: {"status": "diverged"} if run.spec.seed == 1 else scores(run),
    )
    point = Results(folder.path).points.iloc[0]
    assert (point.finished, point.diverged, point.eligible) == (2, 1, False)
    assert (point.nmse_min, point.nmse, point.nmse_max) == pytest.approx((0.08, 0.081, 0.082))
    (trial,) = journal(folder).trials
    assert (trial.state, trial.user_attrs["status"]) == (optuna.trial.TrialState.FAIL, "diverged")


def test_a_failure_is_retried_then_recorded_then_retried_at_the_next_launch(tmp_path):
    folder, ledger = study_of(tmp_path)
    for _ in range(2):
        ledger.fail(ledger.next_run(), "lost")
    assert ledger.done
    assert Results(folder.path).runs.reason.tolist() == ["lost"]
    assert journal(folder).trials[0].state == optuna.trial.TrialState.FAIL
    assert len(play(*study_of(tmp_path))) == 1
    assert Results(folder.path).runs.status.tolist() == ["finished"]


def test_a_torn_journal_and_two_resumes_lose_nothing(tmp_path):
    search = {"sampler": "tpe", "model": RANGES, "points": 6}
    folder, ledger = study_of(tmp_path, **search)
    rows = play(folder, ledger, 2)
    folder.journal.write_bytes(folder.journal.read_bytes()[:-20])
    rows += play(*study_of(tmp_path, **search), 2) + play(*study_of(tmp_path, **search))
    assert [trial.values[0] for trial in journal(folder).trials] == [row["nmse"] for row in rows]
    assert len(rows) == 6


def test_more_grid_values_and_seeds_extend_a_study(tmp_path):
    play(*study_of(tmp_path))
    rows = play(*study_of(tmp_path, seeds=2, latent_dim=[2, 3]))
    assert settings(rows) == [("uae", 2, 0.1, 1), ("uae", 3, 0.1, 0), ("uae", 3, 0.1, 1)]
    rows = play(*study_of(tmp_path, training={"batch_size": [16, 32]}))
    assert [row["batch_size"] for row in rows] == [32]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("training.epochs=9", "training.epochs: this is now 9, but .* with 8"),
        ("training.recipe=paper", "training.recipe: this is now paper"),
        ("training.reference_variance=2", "reference_variance"),
        ("network=auto", "network: .* was made with"),
        ("data.validation=0.2", "data.validation: this is now 0.2"),
        ("data.fields=[u]", "data.fields"),
    ],
)
def test_a_change_that_would_make_runs_incomparable_is_refused(tmp_path, change, words):
    folder, ledger = study_of(tmp_path)
    play(folder, ledger)
    before = (folder.path / "study.json").read_bytes()
    with pytest.raises(InputError, match=words):
        opened(tmp_path / "study.yaml", folder.path, [change])
    assert (folder.path / "study.json").read_bytes() == before


def test_points_whose_batch_is_too_small_are_skipped(tmp_path):
    folder, ledger = study_of(
        tmp_path, model={"uae": {"weight": 1}, "oae": {"weight": 1}}, latent_dim=[15, 16, 17]
    )
    assert {(r["model"], r["latent_dim"]) for r in play(folder, ledger)} == {
        ("uae", 15),
        ("oae", 15),
        ("oae", 16),
    }
    assert len(ledger.space.skipped) == 2


def test_the_default_batch_grows_with_the_latent_dimension(tmp_path):
    rows = play(*study_of(tmp_path, training={"batch_size": None}, latent_dim=[10, 100]))
    assert [row["batch_size"] for row in rows] == [64, 128]


def test_halving_saves_epochs_but_spares_starting_points(tmp_path):
    start = [{"model": "beta_vae", "weight": {"low": 1e-3, "high": 1, "log": True, "count": 10}}]
    search = {"sampler": "random", "points": 50, "seeds": 3, "model": RANGES, "start": start}
    folder, ledger = study_of(tmp_path, training={"epochs": 20}, **search)
    rows = play(folder, ledger)
    assert [(row["status"], row["epochs"]) for row in rows[:30]] == [("finished", 20)] * 30
    assert sum(row["epochs"] for row in rows[30:]) < 0.6 * 40 * 3 * 20
    best = Results(folder.path).points.sort_values("nmse").iloc[0]
    assert best.finished == 3
    assert not play(*study_of(tmp_path, training={"epochs": 20}, **search))


def test_halving_spares_slow_starters_and_trade_offs():
    judge = Judge(Goal("nmse", error_factor=1.5, variance_share=0.9, correlation=0.1, seeds=1))

    def row(nmse, rms_corr, latents=4):
        scores = {"nmse": nmse, "mean_nmse": 1, "rms_corr": rms_corr, "needed": latents}
        return Assessment.from_row(scores | {"status": "finished"}), latents

    def promising(*scores):
        peers = [judge.costs(*row(0.02 + i / 1000, 0.5)) for i in range(20)]
        return judge.promising(*row(*scores), peers, final=False)

    assert promising(0.3, 0.6, 3)
    assert not promising(0.3, 0.6)
    assert promising(0.3, 0.2)
    assert promising(0.99, 0.9)


@pytest.mark.parametrize(("network", "rate"), [("ditching", 1e-2), ("periodic_flow", 3e-3)])
def test_deeper_networks_get_a_lower_default_rate(tmp_path, network, rate):
    _, _, ledger = opened(write_study(tmp_path, network=network), tmp_path / "out")
    assert ledger.next_run().spec.learning_rate == rate
