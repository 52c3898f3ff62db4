import numpy as np
import pytest
import torch

from studyrunner.models.penalties import Orthogonal, Penalty, Uncorrelated, Variational

PENALTIES = {"ae": Penalty, "oae": Orthogonal, "uae": Uncorrelated, "beta_vae": Variational}


def _kl(code):
    mean, log_variance = np.split(code, 2, axis=1)
    return (0.5 * (np.exp(log_variance) + mean**2 - 1 - log_variance)).sum() / len(code)


FORMULAS = {
    "ae": lambda z: 0,
    "oae": lambda z: np.linalg.norm(z.T @ z - np.eye(z.shape[1])) ** 2 / z.shape[1] ** 2,
    "uae": lambda z: np.linalg.norm(np.corrcoef(z.T) - np.eye(z.shape[1])) ** 2 / z.shape[1] ** 2,
    "beta_vae": _kl,
}


@pytest.mark.parametrize("model", PENALTIES)
@pytest.mark.parametrize("seed", range(5))
def test_matches_the_formula(model, seed):
    random = np.random.default_rng(seed)
    size = 2 * random.integers(1, 8)
    code = (
        random.normal(size=(random.integers(20, 70), size)) @ random.normal(size=(size, size)) / 3
        + 0.4
    )
    assert float(PENALTIES[model]()(torch.tensor(code))) == pytest.approx(
        FORMULAS[model](code), rel=1e-9
    )
    assert float(PENALTIES[model]()(torch.tensor(code).float())) == pytest.approx(
        FORMULAS[model](code), rel=1e-4
    )


@pytest.mark.parametrize("model", ["oae", "uae", "beta_vae"])
@pytest.mark.parametrize("constant", [0.0, 0.3])
def test_a_latent_without_variance_is_harmless(model, constant):
    code = torch.randn(16, 4, generator=torch.Generator().manual_seed(0))
    code[:, 1] = constant
    penalty = PENALTIES[model]()(code.requires_grad_())
    penalty.backward()
    assert penalty.isfinite()
    assert code.grad.isfinite().all()


def test_sampling_scales_the_noise_by_the_deviation():
    code = torch.tensor([[1.0, np.log(9.0)]])
    assert float(Variational().sample(code, torch.tensor([[2.0]]))) == pytest.approx(7)
