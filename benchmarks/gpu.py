"""Tests the CUDA path, then compares its runs per hour with plain PyTorch's on the same card.

It needs neither Ray nor Optuna. Both sides train the same network on the same synthetic data,
which stays on the card. By hand there is one run per card, as with Ray Tune's `{"gpu": 1}`.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Barrier

import torch

from benchmarks.epochs import by_hand, paper_spec
from benchmarks.synthetic import STEPS, modal_spec, waves
from studyrunner.core.recipes import RECIPES, RunSpec, batch_count
from studyrunner.training.device_data import DeviceData
from studyrunner.training.probe import MOST_PER_CARD
from studyrunner.training.process import claim_card, tune_process
from studyrunner.training.run import TrainingRun

ROOT = Path(__file__).parent.parent
TESTS = [
    "tests/models/test_gpu_kernels.py",
    *(f"tests/training/test_{name}.py" for name in ("devices", "optimisers", "replay")),
]


@dataclass(frozen=True)
class Case:
    spec: RunSpec  # with Adam, as in the paper
    simulations: int
    device: str = "cuda"
    modal: bool = False  # whether the modal network is timed too, on data of its highest rank


CASES = {
    "ditching": Case(paper_spec("ditching", (1, 128, 128), 100, 128), 800, modal=True),
    "periodic": Case(replace(paper_spec("periodic_flow", (2, 88, 300), 2, 256), epochs=300), 90),
    "untuned": Case(replace(paper_spec("convolutional", (3, 75, 201), 16, 64), epochs=100), 100),
}


def with_fast_recipe(case: Case) -> RunSpec:
    """At its default length and rate."""
    recipe, plan, count = (
        RECIPES["fast"],
        case.spec.model.architecture,
        0.9 * STEPS * case.simulations,
    )
    batches = (batch_count(int(count), size) for size in (case.spec.batch_size, recipe.batch_size))
    rate = recipe.default_rate(len(plan.channels + plan.dense) + 1)
    return replace(
        case.spec, recipe="fast", epochs=recipe.default_epochs(*batches), learning_rate=rate
    )


def plain_epochs(case: Case) -> list[float]:
    """Seconds per epoch with PyTorch's defaults, and with an expert's tuning."""
    samples = waves(case.spec.model.architecture.shape, case.simulations, Path()).samples
    return [by_hand(case.spec, samples, case.device, expert=expert) for expert in (False, True)]


def whole_runs(case: Case, specs: list[RunSpec], sharing: int, together: Barrier) -> list[float]:
    """Seconds per run, set-up and scoring included, in one of the processes that share the card."""
    tune_process(1)
    device = claim_card(1 / sharing) if case.device == "cuda" else torch.device("cpu")
    with tempfile.TemporaryDirectory() as folder:
        shape, sharpness = case.spec.model.architecture.shape, 5000 if case.modal else 0
        snapshots = waves(shape, case.simulations, Path(folder), sharpness)
        specs = [*specs, modal_spec("uae", 3, snapshots)] if case.modal else specs
        data, seconds = DeviceData(snapshots, device), []

        def run(spec: RunSpec) -> None:
            training = TrainingRun(spec, data)
            training.advance(spec.epochs, seconds=1e9)
            training.outcome()
            if training.divergence:
                raise SystemExit(
                    f"A run ended early, so its time says nothing: {training.divergence}"
                )
            for slowdown in training.trainer.slowdowns:
                print(f"  slowed: {slowdown}", flush=True)

        for spec in specs:
            run(replace(spec, epochs=2))  # what a worker pays once: libraries and kernels
            together.wait(timeout=120)
            began = time.monotonic()
            run(spec)
            together.wait(timeout=120)
            seconds.append((time.monotonic() - began) / sharing)
    return seconds


def in_new_processes(count: int, work: Callable[..., list[float]], *given: object) -> list[float]:
    """The first one's result. Each finds the card as a worker would."""
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        jobs = [pool.submit(work, *given) for _ in range(count)]
        return [job.result() for job in jobs][0]  # noqa: RUF015, as any of them may raise


def compare(name: str, case: Case, sharing: int) -> None:
    plain, expert = in_new_processes(1, plain_epochs, case)
    fast = with_fast_recipe(case) if case.device == "cuda" else replace(case.spec, recipe="fast")
    with multiprocessing.get_context("spawn").Manager() as manager:
        given = case, [case.spec, fast], sharing, manager.Barrier(sharing)
        same, ours, *modal = in_new_processes(sharing, whole_runs, *given)
    epoch = same / case.spec.epochs
    print(f"{name}, plain PyTorch: {3600 / (plain * case.spec.epochs):,.0f} runs an hour")
    print(
        f"{name}, same recipe for {case.spec.epochs} epochs: {3600 / same:,.0f} runs an hour, "
        f"{plain / epoch:.1f} times plain PyTorch's and {expert / epoch:.1f} times an expert's\n"
        f"{name}, fast recipe for {fast.epochs} epochs: {3600 / ours:,.0f} runs an hour, "
        f"{plain * fast.epochs / ours:.1f} times plain PyTorch's with as many epochs of Adam",
        flush=True,
    )
    for seconds in modal:
        print(
            f"{name}, modal network with m = 3: {3600 / seconds:,.0f} runs an hour, "
            f"{plain * case.spec.epochs / seconds:.0f} times plain PyTorch's with the paper's",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES, help="time this case, and skip the tests")
    parser.add_argument("--sharing", type=int, default=MOST_PER_CARD, help="runs on the card")
    parser.add_argument("--rehearse", action="store_true", help="try this script on the CPU")
    given = parser.parse_args()
    if not (given.rehearse or torch.cuda.is_available()):
        raise SystemExit("This PyTorch sees no GPU. `--rehearse` tries the script itself.")
    began = time.monotonic()
    if not given.only:
        chosen = "plain_path and cpu" if given.rehearse else "cuda"
        if code := subprocess.call(
            [sys.executable, "-m", "pytest", "-q", *TESTS, "-k", chosen], cwd=ROOT
        ):
            raise SystemExit(code)
    if given.rehearse:
        compare(
            "ditching", Case(replace(CASES["ditching"].spec, epochs=1), 12, "cpu", modal=True), 1
        )
        return
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    for name in [given.only] if given.only else CASES:
        compare(name, CASES[name], given.sharing)
    print(f"{time.monotonic() - began:.0f} s in all")


if __name__ == "__main__":
    main()
