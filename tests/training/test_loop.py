import numpy as np
import pytest
import torch

from studyrunner.core.architecture import named
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RECIPES, batch_count
from studyrunner.models.autoencoder import penalty_of
from studyrunner.models.build import build
from studyrunner.training.loop import DivergedError, Trainer
from tests.training.small import batches_of, circle, spec_of


@pytest.mark.parametrize(
    ("model", "network", "shape", "masked"),
    [
        ("uae", "ditching", (1, 128, 128), False),
        ("beta_vae", "ditching", (1, 61, 47), True),
        ("oae", "periodic_flow", (2, 88, 300), False),
        ("ae", "convolutional", (3, 33, 18), True),
        ("uae", "convolutional", (2, 9, 10, 11), False),
    ],
)
def test_the_tuned_step_has_the_gradients_of_the_plain_loss(model, network, shape, masked):
    random = np.random.default_rng(0)
    values, weight = random.normal(size=(45, *shape)), np.ones(shape, np.float32)
    if masked:
        values[random.random(values.shape) < 0.05] = np.nan
        weight = random.random(shape).astype(np.float32).round()
    batches, spec = (
        batches_of(values, weight),
        ModelSpec(model, 5, named(network, shape, grid=True)),
    )
    torch.manual_seed(0)
    plain, tuned = build(spec).double(), build(spec)
    tuned.tune(spec, training=True)
    tuned.load_state_dict(plain.state_dict())
    noise, indices = torch.randn(36, 5), torch.arange(36)
    logged = tuned.objective(spec, batches, in_parts=True).backward(
        indices, noise, torch.tensor(0.3)
    )

    x = torch.tensor(values[:36])
    counted = torch.tensor(weight) * ~x.isnan()
    code = plain.encoder(x.nan_to_num())
    squares = (plain.decoder(penalty_of(spec).sample(code, noise)) - x.nan_to_num()) ** 2 * counted
    mse = (
        squares.transpose(0, 1).flatten(1).sum(1) / counted.transpose(0, 1).flatten(1).sum(1)
    ).mean()
    (mse + 0.3 * penalty_of(spec)(code)).backward()
    assert float(logged[0]) == pytest.approx(float(mse.detach()), rel=1e-4)
    largest = max(p.grad.norm() for p in plain.parameters())
    for got, wanted in zip(tuned.parameters(), plain.parameters(), strict=True):
        assert (got.grad - wanted.grad).norm() <= 2e-3 * wanted.grad.norm() + 1e-5 * largest


def test_the_papers_recipe_is_pytorchs_adam():
    batches, spec = circle(), spec_of("oae", recipe="paper", learning_rate=1e-3, batch_size=80)
    trainer = Trainer(spec, batches)
    reference = build(spec.model)
    reference.load_state_dict(trainer.network.state_dict())
    adam, x = (
        torch.optim.Adam(reference.parameters(), 1e-3),
        torch.tensor(batches.samples.values[:80]),
    )
    for _ in range(spec.epochs):
        z = reference.encoder(x)
        loss = ((reference.decoder(z) - x) ** 2).mean() + 0.1 * (
            (z.T @ z - torch.eye(2)) ** 2
        ).mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
    trainer.advance()
    torch.testing.assert_close(
        trainer.network.state_dict(),
        reference.state_dict(),
        atol=2e-5,
        rtol=1e-3,
        check_stride=False,
    )


def test_the_papers_one_cycle_and_the_warm_up():
    recipe = RECIPES["paper_periodic"]
    assert [recipe.learning_rate * recipe.rate(p) for p in (0, 0.2, 1)] == pytest.approx(
        [1e-4, 2e-4, 5e-6]
    )
    spec = spec_of("beta_vae", options={"warmup_epochs": 4})
    assert [spec.weight_at(epoch) for epoch in (0, 1, 4, 5)] == pytest.approx([0, 0.025, 0.1, 0.1])


def test_no_batch_is_smaller_than_asked():
    assert [batch_count(n, 128) for n in (5, 128, 255, 256, 900)] == [1, 1, 1, 2, 7]


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_a_checkpoint_after_any_batch_leads_to_the_same_bits(recipe):
    spec, batches = (
        spec_of("beta_vae", 4, recipe=recipe, prune_from_epoch=2, prune_threshold=0.6),
        circle(),
    )
    whole, pieces = Trainer(spec, batches), Trainer(spec, batches)
    whole.advance()
    while pieces.epoch < spec.epochs:
        pieces.advance(seconds=0)
        state, pieces = pieces.state(), Trainer(spec, batches)
        pieces.load_state(state)
    torch.testing.assert_close(pieces.state(), whole.state(), rtol=0, atol=0, equal_nan=True)


def test_pruned_latents_stay_zero():
    trainer = Trainer(
        spec_of(latent_dim=6, epochs=10, prune_from_epoch=4, prune_threshold=0.8), circle()
    )
    last = trainer.network.encoder[-1]
    trainer.advance(3)
    assert last.weight.any(dim=1).all()
    trainer.advance(4)
    pruned = ~last.weight.any(dim=1)
    trainer.advance()
    assert 0 < pruned.sum() < 6
    assert not last.weight[pruned].any()
    assert not last.bias[pruned].any()


def test_overfitting_is_undone():
    trainer = Trainer(spec_of(latent_dim=8, epochs=100), circle(25, noise=2))
    trainer.advance()
    curve = trainer.curve[:, 2].nan_to_num(torch.inf)
    assert trainer.kept_epoch == int(curve.argmin()) + 1 < 100
    assert trainer.evaluator.nmse() == pytest.approx(float(curve.min()))


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_divergence_is_noticed(recipe):
    with pytest.raises(DivergedError, match="lower the learning rate"):
        Trainer(spec_of("beta_vae", recipe=recipe, learning_rate=1e4), circle()).advance()
