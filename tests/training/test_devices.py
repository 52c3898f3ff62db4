"""What must hold on a GPU as on a CPU. These need neither Ray nor Optuna."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from studyrunner.training.capture import CapturedStep
from studyrunner.training.loop import Trainer
from tests.training.small import circle, spec_of

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.mark.parametrize("device", DEVICES)
def test_the_fast_recipe_learns_far_sooner_than_the_papers(device):
    fast = Trainer(spec_of(epochs=50), circle(device=device))
    paper = Trainer(spec_of(epochs=50, recipe="paper", learning_rate=1e-3), circle(device=device))
    for trainer in (fast, paper):
        trainer.advance()
    assert fast.evaluator.nmse() < min(0.02, paper.evaluator.nmse() / 5)
    assert fast.capture_refusal is None


@pytest.mark.parametrize("model", ["ae", "oae", "uae", "beta_vae"])
@pytest.mark.parametrize("device", DEVICES)
def test_training_and_metrics_equal_the_plain_path(device, model):
    spec = spec_of(model, 3, recipe="paper", weight=1e-4, batch_size=25, prune_from_epoch=3)
    tuned, plain = Trainer(spec, circle(device=device)), Trainer(spec, circle(), tuned=False)
    about = SimpleNamespace(scale=np.ones(1), fields=["u"])
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        tuned.advance()
        found = tuned.evaluator.evaluate(about, variational=model == "beta_vae")
    plain.advance()
    assert found.metrics == pytest.approx(plain.evaluator.evaluate(about).metrics, 1e-2, 1e-3)
    assert tuned.capture_refusal is None


@pytest.mark.parametrize("device", DEVICES)
def test_a_run_goes_on_from_its_checkpoint(device):
    spec, batches = spec_of(recipe="paper", learning_rate=1e-3), circle(device=device)
    whole, resumed = Trainer(spec, batches), Trainer(spec, batches)
    whole.advance(3)
    resumed.load_state(whole.state())
    for trainer in (whole, resumed):
        trainer.advance()
    torch.testing.assert_close(resumed.curve, whole.curve, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES[1:])
def test_the_data_is_resident_and_a_step_never_synchronises(device):
    batches = circle(device=device)
    trainer = Trainer(spec_of(), batches)
    trainer.advance(seconds=0)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.advance(seconds=0)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert (batches.resident, trainer.steps, trainer.capture_refusal) == (True, 2, None)


def _refuse(work):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize(
    ("record", "refusal"),
    [
        (lambda work: (work(), work)[1], None),
        (lambda work: lambda: None, "differs"),
        (_refuse, "cannot be captured"),
    ],
)
def test_a_captured_step_is_checked_and_leaves_no_trace(record, refusal):
    spec, batches = spec_of("beta_vae", batch_size=25), circle()  # two sizes of batch
    eager, captured = Trainer(spec, batches), Trainer(spec, batches)
    captured._step = CapturedStep(captured._eager_step, captured._tensors(), record)
    for trainer in (eager, captured):
        trainer.advance()
    torch.testing.assert_close(captured.state(), eager.state(), rtol=0, atol=0, equal_nan=True)
    assert (
        captured.capture_refusal is None if refusal is None else refusal in captured.capture_refusal
    )


def test_a_graph_that_keeps_its_recorded_batch_is_refused():
    trainer = Trainer(spec_of(), circle())
    state = trainer._tensors()

    def record(work):
        work()
        after = [tensor.detach().clone() for tensor in state]
        return torch.no_grad()(lambda: torch._foreach_copy_(state, after))

    trainer._step = CapturedStep(trainer._eager_step, state, record)
    trainer.advance(1)
    assert "differs" in trainer.capture_refusal


@pytest.mark.slow
def test_the_card_benchmark_runs_with_pytorch_numpy_and_pytest_alone(tmp_path, monkeypatch):
    for name in ("ray", "optuna", "pydantic", "pandas", "h5py", "scipy", "safetensors", "psutil"):
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    options = ["--device", "cpu", "--snapshots", "128", "--seconds", "0.1"]
    output = subprocess.check_output(
        [sys.executable, "-m", "benchmarks.gpu", *options], cwd=Path(__file__).parents[2], text=True
    )
    assert " passed" in output
    assert "fast recipe, 1 per card" in output
