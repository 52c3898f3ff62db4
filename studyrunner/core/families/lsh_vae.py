"""LSH-VAE (Lee et al.): a hierarchical VAE of whole simulations."""

from dataclasses import dataclass, field
from math import prod
from typing import TYPE_CHECKING

from studyrunner.core.families.family import Family, SampleKind, Settings

if TYPE_CHECKING:
    from studyrunner.core.model_spec import ModelSpec

_SETTINGS = {
    "weight": None,
    "groups": 3,
    "group_dim": 8,
    "width": 64,
    "resamples": 3,
    "amplitude": 0.3,
    "offset": 0.3,
    "batch_size": None,
}


@dataclass(frozen=True, kw_only=True)
class LshVae(Family):
    code: str = "studyrunner.models.lsh_vae.network:Hierarchical"
    weights: tuple[float, float] | None = (1e-6, 1e-6)
    settings: Settings = field(default_factory=_SETTINGS.copy)

    sample = SampleKind.SERIES
    uses_study_network = False
    predicts_by_default = True
    quick_epochs = 40

    def recipe(self, stated: str, network: str | None) -> str:
        return f"{stated}_series"

    def groups(self, settings: Settings) -> list[int]:
        """The top group comes first."""
        lower = [int(settings["group_dim"])] * (int(settings["groups"]) - 1)
        return [int(settings["latent_dim"]), *lower]

    def copies(self, settings: Settings) -> int:
        return 1 + int(settings["resamples"])

    def weight_share(self, settings: Settings, epoch: float, epochs: int) -> float:
        """1e-4 for 30% of training, then rising to 1 by 80%."""
        return 1e-4 + (1 - 1e-4) * min(max((epoch / epochs - 0.3) / 0.5, 0), 1)

    def parameter_count(self, model: "ModelSpec") -> int:
        shape, width = model.architecture.shape, model.options["width"]
        steps, levels = shape[1], len(model.groups) + 1
        ends = 2 * prod(shape) // steps * width
        convolutions = 5 * levels * 3 * width**2
        to_and_from_latents = 5 * max(model.groups) * width * steps
        return int(ends + convolutions + to_and_from_latents)

    def batch_values(self, model: "ModelSpec", batch_size: int) -> int:
        return 7 * batch_size * prod(model.architecture.shape)
