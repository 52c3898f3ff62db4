"""Everything that fixes a network, so that it can be built again from saved weights."""

from dataclasses import dataclass, field, replace
from typing import Any

from studyrunner.core.architecture import Architecture
from studyrunner.core.families import POD, Family, SampleKind, family_of

_CACHED_VALUES = 2_800_000  # activations that a core's share of the cache holds, about
_CARD_FACTOR = 8  # enough to fill a GPU, in about the memory that a training step takes


@dataclass(frozen=True)
class ModelSpec:
    model: str
    latent_dim: int
    architecture: Architecture  # only its shape counts if the family has its own layers
    factory: str | None = None  # a user's function that makes encoder and decoder
    options: dict[str, Any] = field(default_factory=dict)  # the model's further settings
    basis: str | None = None  # if it is modal: the digest of the POD basis that it works on

    @property
    def family(self) -> Family:
        return family_of(self.model)

    @property
    def groups(self) -> list[int]:
        """The sizes of its groups of latents."""
        return self.family.groups({"latent_dim": self.latent_dim, **self.options})

    def part_size(self, device: str = "cpu") -> int:
        """How many samples to pass through the network at a time."""
        budget = _CACHED_VALUES * (_CARD_FACTOR if device == "cuda" else 1)
        large = self.family.sample is SampleKind.SERIES or self.architecture.activations > 10**6
        fewest = 1 if large else 16
        return max(fewest, budget // self.architecture.activations)

    def field_part_size(self, device: str = "cpu") -> int:
        """Likewise, where a modal network's coefficients are turned into fields."""
        in_fields = replace(self.architecture, rank=0)
        return replace(self, architecture=in_fields).part_size(device)

    @classmethod
    def of_pod(cls, shape: tuple[int, ...], modes: int, basis: str | None) -> "ModelSpec":
        return cls(POD, modes, Architecture(shape, (), (), "", rank=modes), basis=basis)

    @classmethod
    def from_plain(cls, values: dict[str, Any]) -> "ModelSpec":
        """Sizes are forced to integers: they are passed to a factory that the file names."""
        plan = values["architecture"]
        shape, channels, dense = (
            tuple(map(int, plan[key])) for key in ("shape", "channels", "dense")
        )
        layers = Architecture(shape, channels, dense, plan["activation"], int(plan.get("rank", 0)))
        return cls(
            model=values["model"],
            latent_dim=int(values["latent_dim"]),
            architecture=layers,
            factory=values["factory"],
            options=values["options"],
            basis=values.get("basis"),
        )
