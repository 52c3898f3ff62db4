"""Tests the CUDA path, then compares its runs per GPU-hour with a hand-written loop's.

Needs PyTorch, NumPy and pytest, but neither Ray nor Optuna. Both sides train the ditching network
with the paper's recipe. By hand there is one run per card, as with Ray Tune's `{"gpu": 1}`.
"""

import argparse
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.epochs import by_hand, noise, paper_spec
from studyrunner.training.batches import Batches
from studyrunner.training.loop import Trainer
from studyrunner.training.probe import probe
from studyrunner.training.process import claim_card, tune_process
from studyrunner.training.recipes import RunSpec

ROOT = Path(__file__).parent.parent


def batches_of(spec: RunSpec, given: argparse.Namespace, share: float) -> Batches:
    tune_process(1)
    device = claim_card(share) if given.device == "cuda" else torch.device("cpu")
    return Batches(noise(spec.model.architecture.shape, given.snapshots), device)


def fit_on_card(spec: RunSpec, given: argparse.Namespace) -> int:
    return max(1, probe(spec, batches_of(spec, given, 1)).runs_per_card)


def plain_pace(spec: RunSpec, given: argparse.Namespace, expert: bool) -> float:
    samples = noise(spec.model.architecture.shape, given.snapshots)
    return 1 / by_hand(spec, samples, given.device, expert=expert)


def our_pace(spec: RunSpec, given: argparse.Namespace, runs: int, together: Any) -> float:
    """Epochs per second of one of the runs that share the card."""
    trainer = Trainer(spec, batches_of(spec, given, 1 / runs))
    trainer.advance(1)
    if trainer.capture_refusal:
        print(f"eager, as {trainer.capture_refusal}", flush=True)
    together.wait(timeout=300)
    began = time.monotonic()
    while time.monotonic() - began < given.seconds and trainer.epoch < spec.epochs:
        trainer.advance(int(trainer.epoch) + 1)
    return (trainer.epoch - 1) / (time.monotonic() - began)


def summed(count: int, work: Any, *arguments: object) -> Any:
    """Over that many new processes, so that each finds the card as a worker would."""
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        return sum(job.result() for job in [pool.submit(work, *arguments) for _ in range(count)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--snapshots", type=int, default=8640)
    parser.add_argument("--latent", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=10)
    given = parser.parse_args()
    if given.device == "cuda" and not torch.cuda.is_available():
        raise SystemExit("This PyTorch sees no GPU. `--device cpu` tries the script itself.")
    tests = [sys.executable, "-m", "pytest", "-q", "tests/training/test_devices.py"]
    if code := subprocess.call([*tests, "-k", given.device], cwd=ROOT):
        raise SystemExit(code)

    spec = paper_spec("ditching", (1, 128, 128), given.latent, 128)
    plain, expert = (summed(1, plain_pace, spec, given, tuned) for tuned in (False, True))
    print(f"by hand: {plain:.3g} epochs a second, or {expert:.3g} with --expert's tuning")
    most = summed(1, fit_on_card, spec, given)
    with multiprocessing.get_context("spawn").Manager() as manager:
        for recipe in ("paper", "fast"):
            for runs in sorted({1, min(2, most), most}):
                run = replace(spec, recipe=recipe)
                pace = summed(runs, our_pace, run, given, runs, manager.Barrier(runs))
                print(f"{recipe} recipe, {runs} per card: {pace / plain:.2f} times plain's epochs")
