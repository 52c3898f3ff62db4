from types import SimpleNamespace

import numpy as np
import pytest
import torch

from studyrunner.models.architecture import Architecture
from studyrunner.models.build import build
from studyrunner.models.spec import ModelSpec
from studyrunner.training.alignment import align
from studyrunner.training.loop import Trainer
from tests.training.small import SMALL, batches_of, circle, spec_of


def coded(network, batches):
    """Latents and reconstructions of the training snapshots."""
    with torch.no_grad():
        z = network.encode(batches.fetch(batches.samples.indices(1))[0])
        return z.double().numpy(), network.decode(z).numpy()


@pytest.mark.parametrize("rescale", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_reconstructions_and_correlations_stay_as_they_are(seed, rescale):
    batches = batches_of(np.random.default_rng(seed).normal(size=(200, 1, 12, 10)))
    torch.manual_seed(seed)
    network = build(ModelSpec("uae", 6, SMALL), tuned=True)
    network.prune(torch.tensor([1.0, 1, 0, 1, 1, 1]))
    z, x = coded(network, batches)
    deviations = align(network, batches, 32, rescale=rescale)
    turned, after = coded(network, batches)

    np.testing.assert_allclose(after, x, atol=1e-5)
    np.testing.assert_allclose(deviations, turned.std(axis=0, ddof=1), rtol=1e-4)
    assert not turned[:, 2].any()
    z, turned = np.delete(z, 2, axis=1), np.delete(turned, 2, axis=1)
    np.testing.assert_allclose(np.corrcoef(turned.T), np.corrcoef(z.T), atol=1e-4)
    if not rescale:  # the OAE's penalty
        np.testing.assert_allclose(turned.T @ turned, z.T @ z, atol=1e-4)


def test_a_linear_model_with_mixed_latents_becomes_pod():
    random, amplitudes = np.random.default_rng(0), np.array([8, 4, 1, 0.2])
    modes, mixing = (np.linalg.qr(random.normal(size=(n, 4)))[0] for n in (300, 4))
    coefficients = random.normal(size=(1250, 4))
    batches = batches_of((coefficients * amplitudes @ modes.T)[:, None])
    network = build(ModelSpec("uae", 4, Architecture((1, 300), (), (), "elu")))
    network.encoder[-1].weight.data = torch.tensor(mixing @ (modes / amplitudes).T).float()
    network.decoder[0].weight.data = torch.tensor(modes * amplitudes @ mixing.T).float()
    deviations = align(network, batches, 500, rescale=True).numpy()
    z, _ = coded(network, batches)
    assert abs(np.corrcoef(z.T, coefficients[:1000].T).diagonal(4)).min() > 0.99
    np.testing.assert_allclose(deviations / deviations[0], amplitudes / 8, rtol=0.15)


def test_copies_of_one_latent_are_not_pulled_apart():
    batches, network = circle(), build(ModelSpec("uae", 3, SMALL))
    network.encoder[-1].weight.data[1:] = network.encoder[-1].weight.data[0]
    x = coded(network, batches)[1]
    align(network, batches, 32, rescale=True)
    z, after = coded(network, batches)
    np.testing.assert_allclose(after, x, atol=1e-5)
    assert np.corrcoef(z.T).min() > 0.999


def test_the_fast_recipe_needs_two_of_six_latents_for_a_travelling_wave():
    trainer = Trainer(spec_of(latent_dim=6, epochs=80, batch_size=40), circle(250))
    trainer.advance()
    found = trainer.evaluator.evaluate(SimpleNamespace(scale=np.ones(1), fields=["u"])).metrics
    assert (found["needed"], found["nmse"] < 0.01, found["rms_corr"] < 0.1) == (2, True, True)
