"""What a forecast must beat: persistence, and dynamic mode decomposition of POD's coefficients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.description import TRAINING, Description
from studyrunner.data.snapshots import Samples, chunks
from studyrunner.data.stretches import Rollouts
from studyrunner.statistics.errors import Errors

_CUTOFF = 1e-6  # of singular values, relative to the largest: the coefficients' own precision
_HIGHEST = 1e6  # a coefficient's bound, so that a rollout that blows up still has an error


def persistence_errors(samples: Samples, plan: Rollouts) -> NDArray[np.float64]:
    """Each target's `nmse`, if the last given snapshot is held."""
    space, squares, sizes = tuple(range(2, 1 + len(samples.shape))), [], []
    for part in chunks(np.arange(len(plan.targets)), samples.values[0].size):
        held = np.nan_to_num(samples.values[plan.given[plan.rollout[part], -1]])
        errors = (held - samples.values[plan.targets[part]]) ** 2 * samples.cell_sizes
        squares.append(np.nansum(errors, space, np.float64))
        sizes.append((~np.isnan(errors) * samples.cell_sizes).sum(space, np.float64))
    own, covered = np.concatenate(squares), np.concatenate(sizes).sum(axis=0)
    total = own.sum(axis=0)
    return np.asarray(Errors(total, total, covered, own).sample_nmse.mean(axis=1), np.float64)


def dmd_rollouts(
    description: Description, z: NDArray[Any], plan: Rollouts, parameters: NDArray[np.float64]
) -> NDArray[np.float64]:
    """As (rollout, step, coefficient).

    The linear map takes the whole history, the parameters and a constant, as a forecaster does.
    """
    known = description.parameters[description.simulations(TRAINING)]
    spread = np.where(np.ptp(known, axis=0) > 0, np.ptp(known, axis=0), 1)

    def inputs(history: NDArray[Any], places: NDArray[np.float64]) -> NDArray[np.float64]:
        scaled = (places - known.mean(axis=0)) / spread
        return np.column_stack([history.reshape(len(history), -1), scaled, np.ones(len(history))])

    steps = Rollouts.of(description, TRAINING, plan.given.shape[1], 1)
    before = inputs(z[steps.given], description.parameters[description.simulation[steps.targets]])
    linear_map = np.linalg.lstsq(before, z[steps.targets].astype(float), _CUTOFF)[0]
    history, found = z[plan.given].astype(float), []
    for _ in range(plan.steps):
        found.append((inputs(history, parameters) @ linear_map).clip(-_HIGHEST, _HIGHEST))
        history = np.concatenate([history[:, 1:], found[-1][:, None]], axis=1)
    return np.stack(found, axis=1)
