"""The time of one epoch, ours and by hand, on one core or one card. Needs PyTorch alone."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.handwritten import ByHand
from studyrunner.core.architecture import named
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RunSpec
from studyrunner.data.description import TRAINING, VALIDATION
from studyrunner.data.snapshots import Samples
from studyrunner.models.batches import Batches
from studyrunner.models.cpu_kernels import product
from studyrunner.training.loop import Trainer
from studyrunner.training.process import tune_process

CASES = [  # network, snapshot, latents, batch
    ("ditching", (1, 128, 128), 10, 128),
    ("ditching", (1, 128, 128), 100, 128),
    ("periodic_flow", (2, 88, 300), 2, 256),
    ("convolutional", (2, 114, 60), 4, 128),
    ("convolutional", (3, 75, 201), 16, 64),
]


def noise(shape: tuple[int, ...], count: int) -> Samples:
    """`count` snapshots to train on and a ninth as many to validate; values do not affect time."""
    role = np.array([TRAINING] * count + [VALIDATION] * (count // 9), np.int8)
    values = np.random.default_rng(0).standard_normal((len(role), *shape), np.float32)
    cell_sizes = np.ones(shape, np.float32)
    return Samples(values, role, cell_sizes, cell_sizes.reshape(shape[0], -1).sum(axis=1), False)


def median_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """After one call to warm up. `work` must end by reading a result, which waits for a GPU."""
    marks = []
    for _ in range(repeats + 1):
        work()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks)))


def by_hand(spec: RunSpec, samples: Samples, device: str, *, expert: bool) -> float:
    """Seconds per epoch. Time it before `tune_process`, which would speed it up too."""
    model = spec.model
    run = ByHand(model.architecture, model.model, model.latent_dim, device, expert)
    training, validation = (
        torch.from_numpy(samples.values[samples.indices(role)]).to(device)
        for role in (TRAINING, VALIDATION)
    )
    return median_seconds(lambda: run.epoch(training, validation, spec.batch_size))


def ours(spec: RunSpec, samples: Samples) -> float:
    trainer = Trainer(spec, Batches(samples, torch.device("cpu")))
    return median_seconds(lambda: trainer.advance(int(trainer.epoch) + 1))


def paper_spec(network: str, shape: tuple[int, ...], latents: int, batch: int) -> RunSpec:
    model = ModelSpec("uae", latents, named(network, shape, grid=True))
    return RunSpec(model, 1.0, 0, "paper", 500, batch, 1e-3)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    torch.set_num_threads(1)
    cases = [(paper_spec(*case), noise(case[1], 2 * case[3])) for case in CASES]
    theirs = [[by_hand(*case, "cpu", expert=expert) for expert in (False, True)] for case in cases]
    tune_process(1)
    square = torch.randn(1024, 1024)
    peak = 2 * 1024**3 / median_seconds(lambda: product(square, square), 20)
    print(f"matrix products: {peak / 1e9:.0f} GFLOPS")
    for name, (spec, samples), (plain, expert) in zip(CASES, cases, theirs, strict=True):
        seconds, model = ours(spec, samples), spec.model
        work = 6 * model.architecture.multiplications(model.latent_dim) * 2 * spec.batch_size
        print(
            f"{name}: {plain / seconds:.2f} times plain, {expert / seconds:.2f} times expert, "
            f"{work / seconds / peak:.0%} of that rate"
        )
