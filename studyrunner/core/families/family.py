"""What the rest of studyrunner needs to know of a model family, short of its PyTorch code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, ClassVar

from studyrunner.core.architecture import MODAL

if TYPE_CHECKING:
    from studyrunner.core.model_spec import ModelSpec

Settings = Mapping[str, Any]  # a point's, by name


class SampleKind(Enum):
    """What a model encodes as one sample."""

    SNAPSHOT = auto()
    SERIES = auto()  # a whole simulation


@dataclass(frozen=True, kw_only=True)
class Family:
    """An autoencoder of snapshots with a penalty. A subclass describes any other model."""

    label: str
    penalty: str | None = None  # `module:class` of a `Penalty`
    code: str = "studyrunner.models.autoencoder:Autoencoder"  # likewise, of a `Network`
    weights: tuple[float, float] | None = None  # worth searching, for data of unit variance
    settings: Settings = field(default_factory=lambda: {"weight": None, "warmup_epochs": None})
    """What its entry in a study file may set, with the defaults; None leaves a setting out."""
    colour: str = "#56B4E9"  # Okabe and Ito's colours stay apart for colour-blind readers
    marker: str = "pentagon"
    nested: bool = False  # whether its first k latents are a model too, for every k
    trained: bool = True  # POD is not, and has no runs

    sample: ClassVar[SampleKind] = SampleKind.SNAPSHOT
    uses_study_network: ClassVar[bool] = True
    predicts_by_default: ClassVar[bool] = False  # whether it makes `prediction_error` the objective
    quick_epochs: ClassVar[int] = 60  # at most, under --quick

    @property
    def has_weight(self) -> bool:
        return "weight" in self.settings

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings.items() if value is not None}

    def recipe(self, stated: str, network: str | None) -> str:
        """The entry of `RECIPES` that the study file's `recipe` and `network` stand for."""
        special = {("paper", "periodic_flow"): "paper_periodic", ("fast", MODAL): "fast_modal"}
        return special.get((stated, str(network)), stated)

    def groups(self, settings: Settings) -> list[int]:
        """The sizes of its groups of latents."""
        return [int(settings["latent_dim"])]

    def copies(self, settings: Settings) -> int:
        """How often an epoch takes each sample."""
        return 1

    def weight_share(self, settings: Settings, epoch: float, epochs: int) -> float:
        """The share of the penalty's weight that applies at this epoch."""
        warmup = settings.get("warmup_epochs", 0)
        return float(min(epoch / warmup, 1)) if warmup else 1.0

    def parameter_count(self, model: "ModelSpec") -> int:
        """About how many values its network learns."""
        return model.architecture.parameters(model.latent_dim)

    def batch_values(self, model: "ModelSpec", batch_size: int) -> int:
        """About how many values a step holds: the batch's encoder, and one part's decoder."""
        decoded = min(model.part_size(), batch_size)
        return model.architecture.activations * (2 * batch_size + 3 * decoded)
