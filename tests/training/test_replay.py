"""Recorded steps give the eager step's results: as CUDA graphs, and on a CPU from a tape."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.synthetic import modal_spec, waves
from studyrunner.core.model_spec import ModelSpec
from studyrunner.training import optimisers
from studyrunner.training.capture import Replayer
from studyrunner.training.device_data import DeviceData
from studyrunner.training.graphs import cuda_recorder
from studyrunner.training.loop import Trainer
from studyrunner.training.orthonormal import by_cholesky
from tests.training.small import CUDA, SERIES, SMALL, batches_of, circle, series_spec, spec_of
from tests.training.tape import TapeRecorder

UNEVEN = {"batch_size": 25, "epochs": 8}  # two sizes of batch, and two refreshes
FAMILIES = {
    "ae": spec_of("ae", **UNEVEN),
    "oae": spec_of("oae", weight=1e-3, **UNEVEN),
    "uae, pruned": spec_of("uae", 4, prune_from_epoch=5, prune_threshold=0.8, **UNEVEN),
    "beta_vae, warmed up": spec_of("beta_vae", options={"warmup_epochs": 6}, **UNEVEN),
    "paper": spec_of(recipe="paper", learning_rate=1e-3, **UNEVEN),
    "own penalty": spec_of("tests.own_models:Noisy", **UNEVEN),
    "dropout": replace(
        spec_of(**UNEVEN), model=ModelSpec("uae", 2, SMALL, "tests.own_models:with_dropout")
    ),
    "ordered": spec_of("ordered", 4, **UNEVEN),
    "lsh_vae": series_spec(),
    "lsh_vae, paper": series_spec(recipe="paper_series"),
}


class Bench:
    """Makes trainers that share one recorder, as the runs of a worker do."""

    def __init__(self, kind):
        self.on_card = kind == "cuda"
        self.recorder = cuda_recorder() if self.on_card else TapeRecorder()
        values = circle().samples.values.copy()
        values[::7, 0, 3, 4] = np.nan
        self.batches = batches_of(
            values, np.ones((1, 1, 10), np.float32), "cuda" if self.on_card else "cpu"
        )
        if not self.on_card:
            self.batches._resident = torch.from_numpy(values)

    def recording(self, spec):
        return Trainer(spec, self.batches, tuned=self.on_card, recorder=self.recorder)

    def eager(self, spec):
        trainer = Trainer(spec, self.batches, tuned=self.on_card)
        trainer._replayer = None
        trainer.advance()
        return trainer

    def assert_replays_faithfully(self, spec):
        wanted, first = self.eager(spec), self.recording(spec)
        first.advance(spec.epochs // 2)
        resumed = self.recording(spec)
        resumed.load_state(first.state())
        resumed.advance()
        first.advance()  # its recordings have ended meanwhile
        for trainer in (first, resumed):
            assert trainer.slowdowns == []
            torch.testing.assert_close(
                trainer.state(), wanted.state(), rtol=0, atol=0, equal_nan=True
            )


@pytest.fixture(params=["tape", CUDA])
def bench(request, monkeypatch):
    if request.param == "tape":  # the way that a card takes
        monkeypatch.setattr(optimisers, "orthonormalised", by_cholesky)
    return Bench(request.param)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_replays_to_the_same_bits_over_refreshes_and_a_checkpoint(bench, family):
    bench.assert_replays_faithfully(FAMILIES[family])


@pytest.mark.parametrize("model", ["uae", "beta_vae", "ordered"])
def test_so_does_the_modal_network(bench, tmp_path, model):
    snapshots = waves(SMALL.shape, 10, tmp_path, sharpness=8)
    spec = replace(modal_spec(model, 3, snapshots), batch_size=25, epochs=12, prune_from_epoch=9)
    bench.batches = DeviceData(snapshots, bench.batches.device).batches(spec.model)
    bench.assert_replays_faithfully(spec)


@pytest.mark.parametrize("device", [CUDA])
def test_wide_series_of_an_odd_length_repeat_too(device):
    bench, spec = Bench(device), series_spec(batch_size=8)
    values = np.random.default_rng(0).normal(size=(30, 1, 101, 9))
    bench.batches = batches_of(values, np.ones((1, 1, 9), np.float32), device)
    plan, options = replace(SMALL, shape=(1, 101, 9)), SERIES | {"width": 64, "groups": 3}
    model = replace(spec.model, architecture=plan, options=options)
    bench.assert_replays_faithfully(replace(spec, model=model))


def _baked_in_scalar(step):
    return lambda self, *inputs: (step(self, *inputs), self._sums.add_(1e-6 * self.steps))


def _replaced_tensor(step):
    def faulty(self, *inputs):
        self._optimiser.second[0] = self._optimiser.second[0].clone()
        step(self, *inputs)

    return faulty


def _synchronisation(step):
    return lambda self, *inputs: (step(self, *inputs), bool(self._sums[0] > 0))


@pytest.mark.parametrize("fault", [_baked_in_scalar, _replaced_tensor, _synchronisation])
def test_a_planted_fault_is_caught_from_the_tape(monkeypatch, fault):
    bench = Bench("tape")
    bench.assert_replays_faithfully(FAMILIES["ae"])
    assert bench.recorder.replays > 24
    monkeypatch.setattr(Trainer, "_step", fault(Trainer._step))
    with pytest.raises(AssertionError):
        bench.assert_replays_faithfully(FAMILIES["ae"])


@pytest.mark.parametrize(
    ("penalty", "cause"),
    [("Waiting", "synchroni"), ("Counting", "attribute"), ("Averaging", "attribute")],
)
def test_a_penalty_that_cannot_be_replayed_runs_eagerly_and_harms_no_other(bench, penalty, cause):
    spec = spec_of(f"tests.own_models:{penalty}", **UNEVEN)
    wanted, trainer = bench.eager(spec), bench.recording(spec)
    trainer.advance()
    assert cause in trainer.slowdowns[0]
    torch.testing.assert_close(trainer.state(), wanted.state(), rtol=0, atol=0, equal_nan=True)
    bench.assert_replays_faithfully(FAMILIES["ae"])


@pytest.mark.parametrize("device", [CUDA])
def test_a_capture_that_fails_after_all_harms_no_later_run(device):
    bench = Bench(device)
    trainer = bench.recording(spec_of("tests.own_models:Unforeseen"))
    trainer.advance()
    assert "cannot be recorded" in trainer.slowdowns[0]
    bench.assert_replays_faithfully(FAMILIES["dropout"])


def test_a_recording_that_keeps_its_first_batch_is_refused():
    class Stuck(TapeRecorder):
        def record(self, work):
            return lambda: total.add_(6)

    total = torch.zeros(())
    replayer = Replayer(Stuck(), [total], [])
    replayer.run("sum", lambda x: total.add_(x.sum()), torch.arange(4.0))
    assert ("differs" in replayer.refusal, total) == (True, 6)


def test_a_finished_run_is_freed_at_once():
    gc.disable()
    try:
        trainer = Trainer(spec_of(), circle())
        trainer.advance(1)
        left = weakref.ref(trainer), weakref.ref(trainer.network)
        del trainer
        assert [reference() for reference in left] == [None, None]
    finally:
        gc.enable()
