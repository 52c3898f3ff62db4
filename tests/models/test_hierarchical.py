import numpy as np
import pytest
import torch
from torch.distributions import Normal, kl_divergence

from studyrunner.core.families import FAMILIES
from studyrunner.data.spherical import slerp, spherical_mean
from studyrunner.models.lsh_vae.network import Hierarchical, group_divergence
from studyrunner.statistics.interpolation import LINEAR, RBF, Method, weigher


def test_the_group_divergence_is_that_of_torch_distributions():
    mean, log_variance, shift, log_ratio = torch.randn(
        4, 6, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0)
    )
    prior = Normal(mean, (log_variance / 2).exp())
    posterior = Normal(mean + shift, ((log_variance + log_ratio) / 2).exp())
    torch.testing.assert_close(
        group_divergence(shift, log_ratio, log_variance), kl_divergence(posterior, prior)
    )


def test_the_top_group_is_judged_against_the_standard_normal():
    torch.manual_seed(0)
    network = Hierarchical((2, 11, 5), [4, 3, 3], 8).eval()
    x = torch.randn(3, 2, 11, 5)
    still = network(network.scaled(x))
    deviation = (network(network.scaled(x), torch.ones(3, 10)).latents - still.latents)[:, :4]
    expected = kl_divergence(Normal(still.latents[:, :4], deviation), Normal(0, 1))
    torch.testing.assert_close(still.divergence[:, :4], expected, atol=1e-5, rtol=1e-3)
    torch.testing.assert_close(network.decode(network.encode(x)), network.unscaled(still.scaled))
    torch.testing.assert_close(network.unscaled(network.scaled(x)), x)


def test_annealing():
    def annealed(progress):
        return FAMILIES["lsh_vae"].weight_share({}, 100 * progress, 100)

    assert annealed(0) == annealed(0.3) == 1e-4
    assert annealed(0.55) == pytest.approx(0.5, abs=1e-3)
    assert annealed(0.8) == annealed(1) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_slerp_is_the_textbook_formula_with_length(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 6)) * [[1], [4]]
    la, lb = np.linalg.norm(a), np.linalg.norm(b)
    angle = np.arccos(a @ b / la / lb)
    for t in (0, 0.3, 0.5, 1, 1.2):
        unit = (np.sin((1 - t) * angle) * a / la + np.sin(t * angle) * b / lb) / np.sin(angle)
        np.testing.assert_allclose(slerp(a, b, t), ((1 - t) * la + t * lb) * unit, atol=1e-10)
    np.testing.assert_allclose([slerp(a, b, 0), slerp(a, b, 1)], [a, b], atol=1e-10)


@pytest.mark.parametrize("factor", [3, 1, -2, 0])
def test_slerp_is_linear_for_parallel_opposite_and_zero_vectors(factor):
    a = np.array([1.0, -2, 0.5])
    np.testing.assert_allclose(slerp(a, factor * a, 0.25), (0.75 + 0.25 * factor) * a)
    assert not slerp(0 * a, 0 * a, 0.5).any()


def test_the_spherical_mean_of_several():
    vectors = np.eye(3) * [1, 2, 3]
    np.testing.assert_allclose(spherical_mean(vectors, np.ones(3) / 3), 2 * np.ones(3) / 3**0.5)
    np.testing.assert_allclose(
        spherical_mean(vectors, np.array([0.6, 0.4, 0])), slerp(*vectors[:2], 0.4), atol=1e-12
    )


@pytest.mark.parametrize("width", [1, 2, 3])
def test_parameter_weights_reproduce_linear_functions(width):
    known = np.random.default_rng(width).random((30, width)) * [1e4, 1e-3, 1][:width]
    place = known.mean(axis=0)
    weights = weigher(Method(LINEAR), known)(place)
    assert np.count_nonzero(weights) == width + 1
    assert weights.min() >= 0
    for found in (weights, weigher(Method(RBF), known)(place)):
        np.testing.assert_allclose(found @ known, place, rtol=1e-6)


def test_one_parameter_takes_the_two_neighbours_even_beside_a_constant_one():
    known = np.array([[4.0, 7], [1, 7], [2, 7], [8, 7]])
    weights = weigher(Method(LINEAR), known)(np.array([2.5, 7]))
    np.testing.assert_allclose(weights, [0.25, 0, 0.75, 0])
