"""Everything that fixes a network, so that it can be built again from saved weights."""

from dataclasses import dataclass, field
from typing import Any

from studyrunner.core.architecture import Architecture

SERIES_MODEL = "lsh_vae"
_CACHED_VALUES = 2_800_000  # activations that a core's share of the cache holds, about
_CARD_FACTOR = 8  # enough to fill a GPU, in about the memory that a training step takes


def is_custom(name: str) -> bool:
    """Users' own penalties and networks are named `module:attribute`."""
    return ":" in name


@dataclass(frozen=True)
class ModelSpec:
    model: str
    latent_dim: int
    architecture: Architecture  # for lsh_vae only its shape counts: (field, time, *space)
    factory: str | None = None  # a user's function that makes encoder and decoder
    options: dict[str, Any] = field(default_factory=dict)  # the model's further settings

    @property
    def takes_series(self) -> bool:
        return self.model == SERIES_MODEL

    @property
    def groups(self) -> list[int]:
        """The sizes of the latent groups, the top one first."""
        lower = self.options["groups"] - 1 if self.takes_series else 0
        return [self.latent_dim, *[self.options.get("group_dim", 0)] * lower]

    def part_size(self, device: str = "cpu") -> int:
        """How many samples to pass through the network at a time."""
        budget = _CACHED_VALUES * (_CARD_FACTOR if device == "cuda" else 1)
        fewest = 1 if self.takes_series or self.architecture.activations > 10**6 else 16
        return max(fewest, budget // self.architecture.activations)

    @classmethod
    def from_plain(cls, values: dict[str, Any]) -> "ModelSpec":
        """Sizes are forced to integers: they are passed to a factory that the file names."""
        plan = values["architecture"]
        shape, channels, dense = (
            tuple(map(int, plan[key])) for key in ("shape", "channels", "dense")
        )
        layers = Architecture(shape, channels, dense, plan["activation"])
        return cls(
            values["model"], int(values["latent_dim"]), layers, values["factory"], values["options"]
        )
