"""How a run is trained: its optimiser, schedules and defaults; no PyTorch."""

import math
from dataclasses import dataclass, field

from studyrunner.core.architecture import FEWEST_MODES
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.uses import Asked


@dataclass(frozen=True)
class Recipe:
    optimiser: str
    learning_rate: float  # at its peak
    batch_size: int
    epochs: int | None  # None: enough for `steps`
    steps: int = 0  # for a modal network, per square root of its rank
    rise: float = 0.0  # the share of training before the peak
    first: float = 1.0  # the first and last learning rates, relative to the peak
    last: float = 1.0
    undoes_overfitting: bool = False
    grows_batch: bool = False  # by doubling, until it is comfortably above the latent dimension
    most_epochs: int = 100
    statistics_until: float = 1.0  # the share of training after which batch norm is frozen

    def default_epochs(self, batches: int, usual_batches: int, rank: int = 0) -> int:
        """Epochs of `batches` steps each; the recipe's own batch size would make `usual_batches`.

        The number of steps follows from the data alone, so every point of a study gets as many.
        """
        steps = self.steps * math.sqrt(max(rank, FEWEST_MODES)) if rank else self.steps
        wanted = math.ceil(steps / usual_batches)
        usual = min(max(wanted, 20), max(self.most_epochs, wanted // 3))
        return self.epochs or max(1, round(usual * usual_batches / batches))

    def default_rate(self, layers: int) -> float:
        """SOAP's steps compound from layer to layer, and blow a deep encoder's latents up."""
        deeper = max(0, layers - 5) if self is RECIPES["fast"] else 0
        return float(f"{self.learning_rate * (2 / 3) ** deeper:.2g}")

    def rate(self, progress: float) -> float:
        """One cycle of two half cosines, relative to the peak."""
        if progress < self.rise:
            return _ease(self.first, 1, progress / self.rise)
        return _ease(1, self.last, (progress - self.rise) / (1 - self.rise))


def _ease(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


RECIPES = {
    "fast": Recipe(
        optimiser="soap",
        learning_rate=1e-2,
        batch_size=64,
        epochs=None,
        steps=1000,
        rise=0.1,
        first=0.04,
        last=0.01,
        undoes_overfitting=True,
        grows_batch=True,
    ),
    "fast_modal": Recipe(
        optimiser="input_soap",
        learning_rate=1e-2,
        batch_size=256,
        epochs=None,
        steps=80,
        rise=0.1,
        first=0.04,
        last=0.01,
        undoes_overfitting=True,
        grows_batch=True,
        most_epochs=2000,
    ),
    "paper": Recipe(optimiser="adam", learning_rate=1e-3, batch_size=128, epochs=500),
    "paper_periodic": Recipe(
        optimiser="adam",
        learning_rate=2e-4,
        batch_size=256,
        epochs=1000,
        rise=0.2,
        first=0.5,
        last=0.025,
    ),
    "fast_series": Recipe(
        optimiser="wide_soap",
        learning_rate=2e-3,
        batch_size=8,
        epochs=None,
        steps=1500,
        rise=0.1,
        first=0.04,
        last=0.01,
        most_epochs=1000,
        statistics_until=0.3,
    ),
    "paper_series": Recipe(optimiser="adamax", learning_rate=1e-3, batch_size=8, epochs=1000),
}


def batch_count(samples: int, batch_size: int) -> int:
    """Near-equal batches, none smaller than asked: a short last one would ruin the penalties."""
    return max(1, samples // batch_size)


@dataclass(frozen=True)
class RunSpec:
    model: ModelSpec
    weight: float  # as applied
    seed: int
    recipe: str
    epochs: int
    batch_size: int
    learning_rate: float
    prune_from_epoch: int | None = None
    prune_threshold: float = 0.07
    asked: Asked = field(default_factory=Asked)

    @property
    def settled_epoch(self) -> int:
        """After it, neither warm-up nor the start of pruning changes what is being learned."""
        return int(max(self.model.options.get("warmup_epochs", 0), self.prune_from_epoch or 0))

    def weight_at(self, epoch: float) -> float:
        return self.weight * self.model.family.weight_share(self.model.options, epoch, self.epochs)
