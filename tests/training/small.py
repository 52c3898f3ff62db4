"""Tiny data and runs, without files or settings."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from studyrunner.core.architecture import Architecture
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RunSpec
from studyrunner.data.snapshots import Samples
from studyrunner.models.batches import Batches
from studyrunner.training.process import claim_card

SMALL = Architecture((1, 12, 10), (4,), (16,), "elu")
SERIES = {"groups": 2, "group_dim": 2, "width": 8, "resamples": 1, "amplitude": 0.3, "offset": 0.3}
CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)


def claimed(name):
    """The device, set up as a worker would."""
    return claim_card(1) if name == "cuda" else torch.device("cpu")


def batches_of(values, weight=None, device="cpu"):
    values = values.astype(np.float32)
    role = np.where(np.arange(len(values)) < 0.8 * len(values), 1, 2).astype(np.int8)
    weight = np.ones(values.shape[1:], np.float32) if weight is None else weight
    coverage = (
        (weight * ~np.isnan(values[role == 1]))
        .reshape((role == 1).sum(), len(weight), -1)
        .sum(axis=2)
        .mean(axis=0)
    )
    return Batches(
        Samples(values, role, weight, coverage, bool(np.isnan(values).any())), claimed(device)
    )


def circle(count=100, noise=0.0, device="cpu"):
    random = np.random.default_rng(0)
    phase = np.arange(count)[:, None] * 0.7 + np.linspace(0, 6, 120)
    values = 1.4 * np.sin(phase) + noise * random.normal(size=phase.shape)
    return batches_of(values.reshape(count, 1, 12, 10), device=device)


def spec_of(model="uae", latent_dim=2, options=None, **changes):
    spec = RunSpec(
        ModelSpec(model, latent_dim, SMALL, None, options or {}), 0.1, 0, "fast", 6, 16, 1e-2
    )
    return replace(spec, **changes)


def series_spec(**changes):
    """LSH-VAE, which takes the samples of `circle` as series of 12 steps."""
    model = ModelSpec("lsh_vae", 2, Architecture(SMALL.shape, (), (), ""), None, SERIES)
    return replace(RunSpec(model, 1e-3, 0, "fast_series", 3, 30, 2e-3), **changes)
