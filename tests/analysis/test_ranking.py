import pytest

from studyrunner import Results
from tests.analysis.made_up import folder_with, point, set_pod


def chosen(tmp_path, *rows, seeds=1):
    results = Results(folder_with(tmp_path, rows, seeds))
    return results, (results.run().model, results.run().weight)


def test_fewest_needed_latents_among_the_accurate_and_disentangled(tmp_path):
    _, best = chosen(
        tmp_path,
        point("uae", 1, 0.010, 0.1, needed=4),
        point("uae", 2, 0.014, 0.1, needed=3),
        point("uae", 3, 0.013, 0.12, needed=3),
        point("uae", 4, 0.016, 0.1, needed=2),  # not accurate
        point("oae", 5, 0.011, 0.6, needed=2),  # not disentangled
        point("oae", 6, 0.001, 0.0, needed=1, status="stopped"),
    )
    assert best == ("uae", 3)


def test_on_noisy_data_accurate_also_means_explaining_nearly_as_much(tmp_path):
    _, best = chosen(
        tmp_path, point("uae", 1, 0.80, 0.1, needed=4), point("uae", 2, 0.85, 0.1, needed=1)
    )
    assert best == ("uae", 1)


def test_without_a_disentangled_point_the_least_correlated_is_taken_and_that_is_said(tmp_path):
    results, best = chosen(
        tmp_path,
        point("uae", 1, 0.010, 0.9),
        point("uae", 2, 0.012, 0.7),
        point("uae", 3, 0.5, 0.1),
    )
    assert best == ("uae", 2)
    set_pod(results.folder.path, [1] * 5)
    assert "this is the least correlated" in " ".join(Results(results.folder.path).answer)


def test_the_median_seed_of_a_point_with_all_its_seeds_sound(tmp_path):
    rows = [point("uae", 1, nmse, 0.1, seed=seed) for seed, nmse in enumerate((0.03, 0.01, 0.02))]
    rows += [point("oae", 1, 0.001, 0.1)]  # a lucky first seed, alone
    rows += [
        point("oae", 2, 0.001, 0.1, seed=s, status="collapsed" if s else "finished")
        for s in range(3)
    ]
    assert chosen(tmp_path, *rows, seeds=3)[0].recommended == "p0000-uae-m4-s2"


def test_doubts_are_voiced(tmp_path):
    rows = [
        point("uae", w, 0.01 + w / 1e4 + seed / 500, 0.1, seed=seed)
        for w in (1, 10)
        for seed in (0, 1)
    ]
    path = set_pod(folder_with(tmp_path, rows, 2), [1, 0.5, 0.1, 0.05, 0.005])
    answer = " ".join(Results(path).answer)
    for words in (
        "Use POD with 4 modes",
        "by less than their seeds",
        "lower edge",
        "selected on validation",
    ):
        assert words in answer


def test_a_model_no_better_than_the_mean_is_not_endorsed(tmp_path):
    results, _ = chosen(tmp_path, point("uae", 1, 1.2, 0.1, needed=None))
    assert results.answer[0].startswith("Nothing beats the training mean")
    assert "Do not use it" in results.answer[2]
    assert not results.points.accurate.any()


def test_failed_seeds_do_not_make_a_point_complete(tmp_path):
    rows = [point("uae", 1, 0.02, 0.1, seed=seed) for seed in range(3)]
    rows += [point("oae", 1, 0.001, 0.1)]
    rows += [("oae", 4, 1, seed, {"status": "failed", "reason": "lost"}) for seed in (1, 2)]
    assert chosen(tmp_path, *rows, seeds=3)[1] == ("uae", 1)


def test_the_recommended_run_passes_the_rule_that_chose_its_point(tmp_path):
    seeds = ((0.010, 0.01), (0.011, 0.5), (0.012, 0.01))
    rows = [point("uae", 1, *scores, seed=seed) for seed, scores in enumerate(seeds)]
    results = Results(folder_with(tmp_path, rows, 3, recommend={"correlation": 0.2}))
    assert results.ranked.disentangled.tolist() == [True]
    assert results.run().rms_corr == 0.01


def test_a_point_none_of_whose_runs_passes_does_not_win_on_its_mean(tmp_path):
    rows = [point("uae", 1, 0.010, 0.2, needed=1), point("uae", 1, 0.018, 0, needed=1, seed=1)]
    rows += [point("oae", 1, 0.010, 0.1, needed=3, seed=seed) for seed in (0, 1)]
    assert chosen(tmp_path, *rows, seeds=2)[1] == ("oae", 1)


def test_where_held_out_data_cannot_tell_the_training_data_ranks(tmp_path):
    untold = {"rms_corr_low": None, "rms_corr_high": None}
    results, best = chosen(
        tmp_path,
        point("uae", 1, 0.01, 0.1, needed=2, training_rms_corr=0.8, **untold),
        point("uae", 2, 0.01, 0.5, needed=3, training_rms_corr=0.02, **untold),
        point("uae", 3, 0.01, 0.3, needed=4, training_rms_corr=0.01, **untold),
    )
    assert best == ("uae", 2)
    assert not results.points.disentangled.any()
    assert results.spans[["low", "high"]].to_numpy().tolist() == [[2, 3]]


def test_one_correlated_pair_does_not_hide_among_many(tmp_path):
    results, best = chosen(
        tmp_path,
        point("uae", 1, 0.01, 0.09, 16, needed=15, pair_corr=0.98, training_pair_corr=0.97),
        point("uae", 2, 0.01, 0.09, 16, needed=16, pair_corr=0.2, training_pair_corr=0.1),
        point("uae", 3, 0.02, 0.09, 16, needed=16, pair_corr=0.6, training_pair_corr=0.1),
    )
    assert results.points.correlation_verdict.tolist() == ["no", "yes", "too few to tell"]
    assert best == ("uae", 2)


def test_the_answer_says_what_the_search_left_out(tmp_path):
    rows = [
        point("uae", 1, 0.1, 0.1, latent_dim=2),
        point("uae", 1, 0.02, 0.1, kept_epoch=3),
        point("oae", 1, 0.1, 0.1, latent_dim=2),
    ]
    answer = " ".join(Results(folder_with(tmp_path / "open", rows)).answer)
    assert "m = 4 is the largest size tried, and the error is still falling: from 0.1" in answer
    assert "OAE was never tried at m = 4" in answer
    assert "weights are those of epoch 3 of 8" in answer

    rows = [point("uae", 1, 0.101, 0.9, latent_dim=2), point("oae", 1, 0.2, 0.1)]
    rows += [point("uae", 1, 0.1, 0.1)]
    answer = " ".join(Results(folder_with(tmp_path / "settled", rows)).answer)
    assert "UAE, m = 4" in answer
    assert not any(words in answer for words in ("still falling", "never tried", "of epoch"))


def test_the_fewest_latents_that_give_up_little(tmp_path):
    """Not the fewest that are needed, which cannot be had without the others."""
    rows = [point("uae", 1, 1e-4, 0.1, latent_dim=100, needed=2)]
    rows += [
        point("uae", 1, nmse, 0.1, m, needed=m) for m, nmse in ((2, 0.02), (3, 0.009), (4, 2e-4))
    ]
    assert Results(folder_with(tmp_path / "default", rows)).run().latent_dim == 3
    strict = folder_with(tmp_path / "strict", rows, recommend={"error": 1e-3})
    assert Results(strict).run().latent_dim == 4


def test_usable_spans(tmp_path):
    rows = [point("uae", 10.0**k, 0.01, 0.9 if k == -5 else 0.1) for k in range(-5, 1)]
    rows += [
        point("beta_vae", 10.0**k, 0.01 if k < -2 else 1, 0.9 if k == -5 else 0.1)
        for k in range(-5, 1)
    ]
    rows += [point("beta_vae", 3e-4, 0.9, 0.9, status="stopped")]  # says nothing about its weight
    rows += [point("oae", 10.0**k, 0.1, 0.1) for k in range(2)]
    rows += [point("oae", 10.0**k, 0.1, 0.1, latent_dim=2) for k in range(2)]  # best of its size
    spans = Results(folder_with(tmp_path, rows)).spans.set_index(["model", "latent_dim"])
    assert spans.loc["uae", 4][["decades", "at_least"]].tolist() == [pytest.approx(4), True]
    assert spans.loc["beta_vae", 4][["low", "high", "at_least"]].tolist() == [1e-4, 1e-3, False]
    assert spans.decades.isna().to_dict() == {
        ("beta_vae", 4): False,
        ("oae", 2): False,
        ("oae", 4): True,
        ("uae", 4): False,
    }
