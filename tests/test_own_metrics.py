"""Users' own metrics, as columns and as objectives."""

import sys

import numpy as np
import pytest

import studyrunner
from studyrunner import InputError
from studyrunner.data.description import TEST, VALIDATION
from tests import support
from tests.support import cli, opened, run_here, waves, write_cluster, write_study

LIFT = "def lift_error(true, reconstructed):\n    return {}\n"
PRESSURE = "abs((reconstructed - true)[:, 1].sum(axis=(1, 2)))"
SEARCH = {"model": "ae", "latent_dim": [1, 3]}


@pytest.fixture
def define(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(expression):
        (tmp_path / "forces.py").write_text(LIFT.format(expression))
        sys.modules.pop("forces", None)

    yield write
    sys.modules.pop("forces", None)


def lift_error(results, model, role=VALIDATION):
    x = np.stack([waves()["u"], waves()["p"]], axis=1)[results.description.indices(role)]
    return abs((model.decode(model.encode(x)) - x)[:, 1].sum(axis=(1, 2))).mean()


@pytest.mark.slow
def test_it_is_an_objective_on_workers_and_pod_competes(tmp_path, define):
    define(PRESSURE)
    study = write_study(tmp_path, SEARCH | {"objectives": "forces:lift_error"})
    cluster, out = write_cluster(tmp_path), tmp_path / "out"
    result = cli("launch", study, "--out", out, "--cluster", cluster, "--set", "data.test=12")
    assert result.returncode == 0, result.stderr
    results = studyrunner.Results(out)
    for _, run in results.runs.iterrows():
        error = lift_error(results, studyrunner.load_model(out, run.run_id))
        assert run["forces:lift_error"] == pytest.approx(error, rel=1e-3)
    model = studyrunner.load_model(out)
    assert (results.recommended, model.latent_dim) == ("pod", 3)
    assert lift_error(results, model) < results.runs["forces:lift_error"].min()
    tested = lift_error(results, model, TEST)
    assert results.test_scores["forces:lift_error"] == pytest.approx(tested, rel=1e-2)
    assert "nothing has a clearly lower forces:lift_error" in result.stdout


def test_saved_runs_are_scored_and_scored_again_after_an_edit(tmp_path, define):
    study, out = write_study(tmp_path, SEARCH), tmp_path / "out"
    run_here(study, out)
    before = support.results(out)
    for factor in (1, 2):
        define(f"{factor} * {PRESSURE}")
        results = run_here(study, out, ["search.metrics=forces:lift_error"])
        for run_id, row in support.results(out).items():
            error = factor * lift_error(results, studyrunner.load_model(out, run_id))
            assert row.pop("forces:lift_error") == pytest.approx(error, rel=1e-3)
            assert row == before[run_id]
        recommended = factor * lift_error(results, studyrunner.load_model(out))
        assert results.run()["forces:lift_error"] == pytest.approx(recommended, rel=1e-2)
    assert studyrunner.load_runs(out)["forces:lift_error"].notna().all()


@pytest.mark.parametrize(
    ("expression", "complaint"),
    [
        ("true[:, 5]", r"raised IndexError.*each of shape \(12, 2, 14, 9\)"),
        ("-1", "finite and at least 0"),
        ("None", "raised TypeError"),
        ("true.fill(0)", "read-only"),
    ],
)
def test_a_faulty_one_is_refused_before_any_training(tmp_path, define, expression, complaint):
    define(expression)
    with pytest.raises(InputError, match=complaint):
        opened(write_study(tmp_path, {"metrics": "forces:lift_error"}), tmp_path / "out")


def test_one_that_fails_later_costs_no_weights(tmp_path, define):
    is_rehearsal = "abs((true - 2 * reconstructed)[:, 0].std(axis=0)).max() < 1e-5"
    define(f"1 / int({is_rehearsal})")
    results = run_here(write_study(tmp_path, {"metrics": "forces:lift_error"}), tmp_path / "out")
    run = results.runs.iloc[0]
    assert (run.status, np.isnan(run["forces:lift_error"])) == ("finished", True)
    assert "forces:lift_error raised ZeroDivisionError" in run.reason
