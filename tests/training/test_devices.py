"""What must hold on a GPU as on a CPU. These need neither Ray nor Optuna."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from benchmarks.synthetic import modal_spec, waves
from studyrunner.core.architecture import named
from studyrunner.core.errors import InputError
from studyrunner.core.model_spec import ModelSpec
from studyrunner.models import cpu
from studyrunner.training import card, probe
from studyrunner.training.device_check import check_devices, numerical_problem
from studyrunner.training.device_data import DeviceData
from studyrunner.training.graphs import cuda_recorder, waiting_forbidden
from studyrunner.training.loop import Trainer
from studyrunner.training.process import claim_card
from studyrunner.training.run import TrainingRun
from tests.training.small import CUDA, SMALL, circle, claimed, spec_of

DITCHING = ModelSpec("uae", 100, named("ditching", (1, 128, 128), grid=True))


def finished(spec, data):
    training = TrainingRun(spec, data)
    training.advance(spec.epochs, 1e9)
    return training.outcome()[0]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_the_fast_recipe_learns_far_sooner_than_the_papers(device, seed):
    fast = Trainer(spec_of(epochs=50, seed=seed), circle(device=device))
    slow = spec_of(epochs=50, seed=seed, recipe="paper", learning_rate=1e-3)
    paper = Trainer(slow, circle(device=device))
    for trainer in (fast, paper):
        trainer.advance()
    assert fast.evaluator.nmse() < min(0.02, paper.evaluator.nmse() / 5)


@pytest.mark.parametrize("model", ["ae", "oae", "uae", "beta_vae"])
@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_training_and_metrics_equal_the_plain_path(device, model, tmp_path):
    spec = spec_of(model, 3, recipe="paper", weight=1e-4, batch_size=25, prune_from_epoch=3)
    tuned, plain = Trainer(spec, circle(device=device)), Trainer(spec, circle(), tuned=False)
    description = waves(SMALL.shape, 10, tmp_path).description
    tuned.advance()
    plain.advance()
    found = tuned.evaluator.evaluate(description)
    assert found.metrics == pytest.approx(plain.evaluator.evaluate(description).metrics, 1e-2, 1e-3)
    assert tuned.slowdowns == []


@pytest.mark.parametrize("model", ["oae", "ordered"])
@pytest.mark.parametrize("device", [CUDA])
def test_modal_runs_score_as_on_the_cpu(device, model, tmp_path):
    snapshots = waves(SMALL.shape, 20, tmp_path, sharpness=8)
    spec = replace(modal_spec(model, 3, snapshots), recipe="paper", learning_rate=1e-3, epochs=20)
    found, wanted = (finished(spec, DeviceData(snapshots, claimed(d))) for d in (device, "cpu"))
    assert found.scores == pytest.approx(wanted.scores, 1e-2, 1e-3, nan_ok=True)
    assert found.reason is None


@pytest.mark.parametrize("device", [CUDA])
def test_steps_and_refreshes_never_wait_for_the_card(device):
    trainer = Trainer(spec_of(batch_size=2), circle(device=device))
    while trainer.steps < 11:
        trainer.advance(seconds=0)
    with waiting_forbidden():
        while trainer.steps < 35:
            trainer.advance(seconds=0)
    assert trainer.slowdowns == []


@pytest.fixture
def capped(device):
    """Gives this process that many bytes of the card."""

    def cap(size):
        cuda_recorder().clear()
        torch.cuda.empty_cache()
        return claim_card(size / torch.cuda.get_device_properties().total_memory)

    yield cap
    claim_card(1)


@pytest.mark.parametrize("device", [CUDA])
def test_a_run_trains_and_is_scored_in_the_memory_that_the_probe_saw(device, capped, tmp_path):
    spec = replace(spec_of(batch_size=128, epochs=2), model=DITCHING)
    snapshots = waves((1, 128, 128), 300, tmp_path)
    assert probe.runs_per_card([spec], DeviceData(snapshots, capped(4e9))) == (2, [])
    outcome = finished(spec, DeviceData(snapshots, capped(1.2 * torch.cuda.max_memory_reserved())))
    assert (outcome.status, outcome.reason) == ("finished", None)


@pytest.mark.parametrize("device", [CUDA])
def test_too_little_memory_is_told_and_harms_no_later_run(device, capped, tmp_path):
    data = DeviceData(waves((1, 128, 128), 300, tmp_path), capped(1.5e9))
    fitting = replace(spec_of(batch_size=128, epochs=1), model=DITCHING)
    runs, (note,) = probe.runs_per_card([replace(fitting, batch_size=3000)], data)
    assert (runs, "needs more than" in note) == (1, True)
    assert finished(fitting, data).status == "finished"


@pytest.mark.parametrize("device", [CUDA])
def test_data_that_is_too_large_for_the_card_is_streamed_and_that_is_said(device, capped, tmp_path):
    spec = replace(spec_of(batch_size=512, epochs=1, recipe="paper"), model=DITCHING)
    spec, snapshots = replace(spec, learning_rate=1e-3), waves((1, 128, 128), 1400, tmp_path)
    resident = finished(spec, DeviceData(snapshots, capped(8e9)))
    streamed = finished(spec, DeviceData(snapshots, capped(2e9)))
    assert "sent to the GPU batch by batch" in streamed.reason
    assert (streamed.score("nmse"), resident.reason) == (resident.score("nmse"), None)


@pytest.mark.parametrize("device", [CUDA])
def test_thirty_runs_in_one_process_repeat_and_hold_no_more_memory(device, tmp_path):
    data, outcomes, held = DeviceData(waves(SMALL.shape, 10, tmp_path), claimed(device)), [], []
    for model in ["uae", "beta_vae", "oae"] * 10:
        outcomes.append(finished(spec_of(model, epochs=8, weight=1e-3), data))
        held.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    assert [outcome.score("nmse") for outcome in outcomes] == [
        outcome.score("nmse") for outcome in outcomes[:3]
    ] * 10
    assert {outcome.reason for outcome in outcomes} == {None}
    assert held[-3:] == held[3:6]


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_every_device_here_passes_its_check(device):
    reports = check_devices()
    assert [report.problem for report in reports] == [None] * (1 + torch.cuda.device_count())
    assert device == "cpu" or (reports[1].memory > 0 and not card.is_exclusive())


@pytest.mark.parametrize(
    ("fault", "words"),
    [(1.001, "reconstructions of uae differ"), (float("nan"), "cannot be trained")],
)
def test_the_check_notices_wrong_numbers(monkeypatch, fault, words):
    right = cpu.QuickConvTranspose.forward
    monkeypatch.setattr(cpu.QuickConvTranspose, "forward", lambda *given: fault * right(*given))
    assert words in numerical_problem(torch.device("cpu"))


def test_a_trial_step_cannot_diverge_and_names_a_users_error(tmp_path):
    data = DeviceData(waves(SMALL.shape, 10, tmp_path), torch.device("cpu"))
    for spec in (spec_of("beta_vae", learning_rate=1e6), spec_of("tests.own_models:NotANumber")):
        assert 0 < probe.seconds_per_epoch(spec, data) < 60
    with pytest.raises(InputError, match=r"Broken failed: .*broken on purpose"):
        probe.seconds_per_epoch(spec_of("tests.own_models:Broken"), data)


@pytest.mark.parametrize(
    ("driver_cuda", "capability", "words"),
    [
        (13000, (7, 0), "whl/cu126"),  # V100
        (12040, (8, 0), "whl/cu126"),
        (13000, (9, 0), "whl/cu130"),
        (12080, (12, 0), "580"),
        (11040, (8, 0), "580"),
        (11040, (3, 7), "No current PyTorch"),
    ],
    ids=str,
)
def test_the_wheel_to_install(driver_cuda, capability, words):
    assert words in card.wheel_advice(driver_cuda, capability)


@pytest.mark.parametrize(
    ("message", "full"),
    [
        ("FIND was unable to find an engine to execute this computation", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
    ids=["cudnn", "cublas", "other"],
)
def test_which_errors_mean_a_full_card(message, full):
    assert card.is_out_of_memory(RuntimeError(message)) == full


@pytest.mark.slow
def test_the_card_benchmark_runs_without_the_packages_of_a_launch(tmp_path, monkeypatch):
    for name in ("ray", "optuna", "pydantic", "pandas", "h5py", "plotly"):
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.gpu", "--rehearse"],
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert " passed" in output
    assert "ditching, fast recipe" in output
