import json

import pytest

from studyrunner import Results
from tests.analysis.made_up import folder_with

# Twelve validation snapshots put the threshold for rms_corr at 2 / sqrt(12) = 0.577.


def point(model, weight, nmse, rms_corr, latent_dim=4, seed=0, **more):
    return model, latent_dim, weight, seed, {"nmse": nmse, "rms_corr": rms_corr} | more


def chosen(tmp_path, *rows, seeds=1):
    results = Results(folder_with(tmp_path, rows, seeds))
    return results, (results.run().model, results.run().weight)


def test_fewest_needed_latents_among_the_accurate_and_disentangled(tmp_path):
    _, best = chosen(
        tmp_path,
        point("uae", 1, 0.010, 0.1, needed=4),
        point("uae", 2, 0.014, 0.1, needed=3),
        point("uae", 3, 0.013, 0.5, needed=3),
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
    assert "No accurate point is disentangled" in results.answer[2]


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
    path = folder_with(tmp_path, rows, 2)
    (path / "data" / "baselines.json").write_text(json.dumps({"pod": [1, 0.5, 0.1, 0.05, 0.005]}))
    answer = " ".join(Results(path).answer)
    for words in (
        "POD with 4 modes is as good",
        "by less than their seeds",
        "lower edge",
        "selected on validation",
    ):
        assert words in answer


def test_a_model_no_better_than_the_mean_is_not_endorsed(tmp_path):
    results, _ = chosen(tmp_path, point("uae", 1, 1.2, 0.1, needed=None))
    assert "Do not use it" in results.answer[0]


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
