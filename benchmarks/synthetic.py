"""A prepared data set made in memory, for machines that lack the packages to read one."""

from math import prod
from pathlib import Path

import numpy as np

from studyrunner.baselines.basis import find_basis
from studyrunner.core.architecture import modal
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RECIPES, RunSpec, batch_count
from studyrunner.data.description import TRAINING, VALIDATION, Description
from studyrunner.data.geometry import Geometry
from studyrunner.data.snapshots import Samples, Snapshots

STEPS = 12  # per simulation


def waves(
    shape: tuple[int, ...], simulations: int, folder: Path, sharpness: float = 0
) -> Snapshots:
    """Waves of unit variance, each simulation's at its own speed; a tenth are held out.

    With some `sharpness` they are pulses, which take many POD modes.
    """
    simulation, time = np.divmod(np.arange(simulations * STEPS), STEPS)
    role = np.where(simulation % 10 == 9, VALIDATION, TRAINING).astype(np.int8)
    phase = (simulation + time * (0.3 + 0.4 * simulation / simulations)).astype(np.float32)
    values = np.sin(np.linspace(0, 20, prod(shape), dtype=np.float32) + phase[:, None])
    if sharpness:
        values = np.exp(np.float32(sharpness) * (values - 1))
        values -= values.mean()
    values *= np.float32(1 / values.std() if sharpness else 2**0.5)
    cell_sizes, coverage = np.ones(shape, np.float32), np.full(shape[0], float(prod(shape[1:])))
    description = Description(
        fingerprint="",
        origin="waves",
        synthetic=True,
        fields=[f"u{index}" for index in range(shape[0])],
        units=[""] * shape[0],
        geometry=Geometry(("x", "y", "z")[: len(shape) - 1], shape[1:]),
        mean=np.zeros(shape),
        scale=np.ones(shape[0]),
        cell_sizes=cell_sizes,
        role=role,
        simulation=simulation,
        time=time.astype(float),
        parameters=np.empty((simulations, 0)),
        parameter_names=[],
        coverage=coverage,
        gaps=0,
        notes=[],
    )
    return Snapshots(
        folder, description, Samples(values.reshape(-1, *shape), role, cell_sizes, coverage, False)
    )


def modal_spec(model: str, latent_dim: int, snapshots: Snapshots) -> RunSpec:
    """A modal run as a study would make it by default."""
    basis, recipe = find_basis(snapshots, latent_dim, modal=True), RECIPES["fast_modal"]
    plan = modal(snapshots.description.shape, max(basis.rank, min(latent_dim, basis.modes)))
    batches = batch_count(len(snapshots.samples.indices(TRAINING)), recipe.batch_size)
    return RunSpec(
        ModelSpec(model, latent_dim, plan, basis=basis.digest),
        weight=1e-3,
        seed=0,
        recipe="fast_modal",
        epochs=recipe.default_epochs(batches, batches, basis.rank),
        batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate,
    )
