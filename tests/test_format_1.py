"""tests/format_1 is a study folder of format version 1, on synthetic data. Never regenerate it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import studyrunner
from studyrunner.data import builtin
from studyrunner.store.results import RunOutcome, Status
from tests import support
from tests.search.formula import journal
from tests.support import ROOT, opened, run_here, save_h5, waves, write_study


def test_it_opens_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "study")
    results = studyrunner.Results(folder)
    held = results.description.simulations(2)
    x = np.array([block.values for block in builtin.generate("travelling_front", 0).blocks])[held]
    assert results.runs.model.tolist() == ["uae", "lsh_vae"]
    for run in results.runs.itertuples():
        model = studyrunner.load_model(folder, run.run_id)
        samples = x if run.model == "lsh_vae" else np.concatenate(x)
        assert ((model.decode(model.encode(samples)) - samples) ** 2).mean() == pytest.approx(
            run.mse, rel=1e-3
        )
    assert results.recommended in studyrunner.report(folder).read_text()


def relaunched(tmp_path, *overrides):
    folder = tmp_path / "study"
    if not folder.exists():
        shutil.copytree(ROOT / "tests" / "format_1", folder)
    return run_here(shutil.copy(ROOT / "tests/format_1/study.yaml", tmp_path), folder, overrides)


def test_its_numbers_stand_and_its_aligned_run_is_marked():
    results = studyrunner.Results(ROOT / "tests" / "format_1")
    stored = pd.read_parquet(ROOT / "tests" / "format_1" / "runs.parquet")
    kept = [name for name in stored if name != "pod_nmse"]
    pd.testing.assert_frame_equal(results.runs[kept], stored[kept])
    assert results.runs.pod_nmse.tolist() == [
        stored.pod_nmse[0],
        results.baselines["series_pod"][4],
    ]
    assert results.runs.aligned.tolist() == [True, False]
    answer = " ".join(results.answer)
    assert "UAE (aligned), m = 2" in answer
    assert "lacks the samples' errors that an interval needs" in answer
    assert "UAE (aligned)" in set(results.figure_data("robustness").series)


def test_the_same_launch_again_trains_nothing(tmp_path):
    results = relaunched(tmp_path)
    assert support.results(results.folder.path) == support.results(ROOT / "tests" / "format_1")
    assert results.runs.aligned.tolist() == [True, False]
    assert results.run_of(results.ranked.point.iloc[0]) == "p0000-uae-m2-s0"
    held = studyrunner.Results(ROOT / "tests" / "format_1").description.simulations(2)
    assert results.description.simulations(2).tolist() == held.tolist()


@pytest.mark.slow
def test_more_seeds_never_join_an_aligned_point(tmp_path):
    for _ in range(2):
        results = relaunched(tmp_path, "search.seeds=2", "search.model={uae: {weight: 0.1}}")
        uae = results.runs.query("model == 'uae'")
        assert uae[["point", "seed", "aligned"]].to_numpy().tolist() == [
            [0, 0, True],
            [2, 0, False],
            [2, 1, False],
        ]
        assert results.ranked.point.tolist() == [2]


def test_more_weights_make_a_curve_of_their_own(tmp_path):
    results = relaunched(tmp_path, "search.model={uae: {weight: [0.01, 0.1]}}")
    assert sorted(results.ranked.weight) == [0.01, 0.1]
    assert not results.ranked.aligned.any()
    curves = results.spans.query("model == 'uae'")
    assert curves[["aligned", "weights_tried"]].to_numpy().tolist() == [[False, 2], [True, 1]]
    assert [trial.state.name for trial in journal(results.folder).trials] == [
        "PRUNED",
        "FAIL",
        "COMPLETE",
        "COMPLETE",
    ]
    page = studyrunner.report(
        results.folder.path, ROOT / "tests/format_1", to=tmp_path / "both.html"
    )
    assert "cannot be compared between aligned runs and others" in page.read_text()


def test_points_keep_the_default_epochs_that_they_had(tmp_path):
    """Version 1 gave batches of 128 the epochs of batches of 64."""
    study = write_study(
        tmp_path, {"model": "ae", "latent_dim": 100}, {"epochs": None, "batch_size": None}
    )
    save_h5(tmp_path / "waves.h5", waves(1000))
    folder, _, ledger = opened(study, tmp_path / "out")
    run, (record,) = ledger.next_run(), folder.points()
    record.point = record.point.with_settings(epochs=72)
    folder.save_point(record)
    result = run.result(RunOutcome(status=Status.FINISHED, scores={"nmse": 0.1}))
    folder.save_result(replace(result, point=record.point, format_version=None, aligned=None))
    newer = ("first_format", "kept_epochs", "own_batch_margins")
    older = {k: v for k, v in folder.manifest.plain().items() if k not in newer}
    (folder.path / "study.json").write_text(json.dumps(older | {"format_version": 1}))

    assert opened(study, folder.path)[2].done
    ledger = opened(study, folder.path, ["search.latent_dim=[100, 200]"])[2]
    assert [(run.spec.batch_size, run.spec.epochs) for run in iter(ledger.next_run, None)] == [
        (256, 336)
    ]


def test_auto_stays_the_network_that_it_was(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "study")
    manifest = json.loads((folder / "study.json").read_text())
    manifest["study"]["network"] = "auto"
    (folder / "study.json").write_text(json.dumps(manifest))
    assert studyrunner.load_runs(folder).network[0] == "convolutional"
    study = shutil.copy(ROOT / "tests" / "format_1" / "study.yaml", tmp_path)
    for _ in range(2):  # the second finds a folder of version 2
        _, _, ledger = support.opened(study, folder, ["network=auto"])
        assert list(ledger.space.networks) == ["convolutional"]
