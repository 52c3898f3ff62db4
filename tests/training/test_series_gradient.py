import copy

import numpy as np
import pytest
import torch
from scipy.stats import norm

from studyrunner.models.build import build
from studyrunner.models.lsh_vae.objective import SeriesObjective
from tests.training.small import batches_of, series_spec


@pytest.mark.parametrize("seed", range(6))
def test_the_series_gradient_is_that_of_the_loss_written_out(seed):
    """With cell weights, a constant point, gaps, and every augmentation."""
    random, spec = np.random.default_rng(seed), series_spec().model
    values = random.normal(size=(10, 1, 12, 10))  # series, field, time, point
    values[..., 0], values[2, 0, 5, 3] = 0, np.nan
    area = random.random(10).astype(np.float32) + 0.1
    torch.manual_seed(seed)
    network = build(spec)
    objective = SeriesObjective(spec, network, batches_of(values, area[None, None]))
    plain = copy.deepcopy(network).double()
    indices, noise = torch.tensor([0, 2, 12, 15]), torch.randn(4, 4 + 3)  # from 10 on: resampled
    logged = objective.backward(indices, noise, torch.tensor(0.3))

    filled, time = np.nan_to_num(values[:, 0]), np.arange(12)
    low, high = filled[:8].min(axis=(0, 1)), filled[:8].max(axis=(0, 1))
    scaled = 0.7 * (2 * filled - high - low) / np.where(high > low, high - low, np.inf)
    series, present = [], []
    for index, (pace, gain, offset) in zip(indices.tolist(), norm.cdf(noise[:, -3:]), strict=True):
        at = time * (1 - 0.3 * pace if index >= 10 else 1)
        resampled = np.array([np.interp(at, time, point) for point in scaled[index % 10].T])
        series.append(resampled * (1 + 0.3 * (2 * gain - 1)) + 0.7 * 0.3 * (2 * offset - 1))
        gaps = np.isnan(values[index % 10, 0]).T
        present.append([np.interp(at, time, point) < 1e-3 for point in gaps])
    x, weight = torch.tensor(np.array(series)), (area * (high > low))[:, None]
    result = plain(x, noise[:, :4].double())
    squares = (result.scaled - x) ** 2 * torch.tensor(np.array(present) * weight / weight.sum())
    mse, divergence = squares.sum() / 4 / 12, result.divergence.sum() / 4
    (mse + 0.3 * divergence).backward()

    assert logged[:2].tolist() == pytest.approx([mse.item(), divergence.item()], rel=1e-4)
    largest = max(p.grad.norm() for p in plain.parameters())
    for got, wanted in zip(network.parameters(), plain.parameters(), strict=True):
        assert (got.grad - wanted.grad).norm() <= 1e-3 * wanted.grad.norm() + 1e-5 * largest
