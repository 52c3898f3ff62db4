import numpy as np
import pytest
import torch
from torch import nn

from studyrunner.core.architecture import named
from studyrunner.core.model_spec import ModelSpec
from studyrunner.models.build import build


def shapes(stack, x):
    found = []
    for layer in stack:
        x = layer(x)
        found += [tuple(x.shape[1:])] * hasattr(layer, "weight")
    return found


def test_the_periodic_flow_network_is_table_1():
    network = build(ModelSpec("beta_vae", 2, named("periodic_flow", (2, 88, 300), grid=True)))
    grids = [(8, 44, 150), (16, 22, 75), (32, 11, 38), (64, 6, 19), (128, 3, 10), (256, 2, 5)]
    assert shapes(network.encoder, torch.zeros(1, 2, 88, 300)) == [*grids, (256,), (4,)]
    assert shapes(network.decoder, torch.zeros(1, 2)) == [
        (256,),
        (2560,),
        *grids[-2::-1],
        (2, 88, 300),
    ]
    assert sum(isinstance(layer, nn.ELU) for layer in network.modules()) == 14


def test_the_ditching_network_is_table_2():
    plan = named("ditching", (1, 128, 128), grid=True)
    network = build(ModelSpec("uae", 10, plan))
    grids = [(8, 64, 64), (16, 32, 32), (32, 16, 16), (64, 8, 8)]
    assert shapes(network.encoder, torch.zeros(1, 1, 128, 128)) == [*grids, (10,)]
    assert shapes(network.decoder, torch.zeros(1, 10)) == [(4096,), *grids[-2::-1], (1, 128, 128)]
    assert [m.negative_slope for m in network.modules() if isinstance(m, nn.LeakyReLU)] == [
        0.01
    ] * 8
    assert plan.parameters(10) == sum(p.numel() for p in network.parameters() if p.ndim > 1)


@pytest.mark.parametrize("seed", range(24))
def test_any_shape_comes_back_and_the_tuned_form_agrees(seed):
    random = np.random.default_rng(seed)
    dimensions = seed % 3 + 1
    shape = (
        int(random.integers(1, 8)),
        *map(int, random.integers(1, [400, 60, 20][dimensions - 1], dimensions)),
    )
    spec = ModelSpec("ae", 3, named("convolutional", shape, grid=seed != 0))
    plain, tuned = build(spec), build(spec)
    tuned.tune(spec, training=True)
    tuned.load_state_dict(plain.state_dict())
    x = torch.randn(2, *shape)
    assert plain.decode(plain.encode(x)).shape == x.shape
    torch.testing.assert_close(tuned.decode(tuned.encode(x)), plain.decode(plain.encode(x)))
