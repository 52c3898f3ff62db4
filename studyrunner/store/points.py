"""A point of a study: a model, with a value for each of its settings."""

import json
from dataclasses import dataclass
from typing import Any, Self

from studyrunner.core.families import family_of
from studyrunner.core.families.family import Settings

KINDS = ("network", "recipe")  # settings whose values are alternatives, with no order


@dataclass(frozen=True)
class Point:
    model: str
    settings: Settings  # `latent_dim`, the model's own, and those of training

    @property
    def latent_dim(self) -> int:
        return int(self.settings["latent_dim"])

    @property
    def latents(self) -> int:
        """All of them, in whatever groups."""
        return sum(family_of(self.model).groups(self.settings))

    @property
    def weight(self) -> float | None:
        """The penalty's, as the study file states it."""
        return self.settings.get("weight")

    @property
    def batch_size(self) -> int:
        return int(self.settings["batch_size"])

    @property
    def epochs(self) -> int:
        return int(self.settings["epochs"])

    @property
    def network(self) -> str | None:
        """None for a family that has layers of its own."""
        return self.settings.get("network")

    @property
    def kind(self) -> tuple[str | None, ...]:
        """Points of one kind take about as long for an epoch."""
        return tuple(self.settings.get(name) for name in KINDS)

    @property
    def identity(self) -> str:
        """Equal for points that train alike."""
        stated = {n: v for n, v in self.plain().items() if (n, v) != ("warmup_epochs", 0)}
        return json.dumps(stated, sort_keys=True)

    def with_settings(self, **changes: Any) -> "Point":
        return Point(self.model, {**self.settings, **changes})

    def completed(self, unstated: Settings) -> "Point":
        """With those of these settings that it lacks, and that its family has."""
        own_layers = () if family_of(self.model).uses_study_network else ("network",)
        lacking = {n: v for n, v in unstated.items() if n not in (*self.settings, *own_layers)}
        return self.with_settings(**lacking)

    def plain(self) -> dict[str, Any]:
        return {"model": self.model, **self.settings}

    @classmethod
    def from_plain(cls, values: Settings) -> Self:
        return cls(values["model"], {n: v for n, v in values.items() if n != "model"})


@dataclass
class PointRecord:
    """A point that has been drawn, as its file under points/ has it."""

    number: int
    point: Point
    promoted: bool | None = None  # whether it gets every seed; None until its first has ended

    def plain(self) -> dict[str, Any]:
        return {"number": self.number, "point": self.point.plain(), "promoted": self.promoted}

    @classmethod
    def from_plain(cls, values: Settings) -> Self:
        return cls(values["number"], Point.from_plain(values["point"]), values["promoted"])
