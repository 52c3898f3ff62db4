"""What all uses of a model have in common."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.uses import SCORE, STAMP, Arrays
from studyrunner.data.description import VALIDATION, Description
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.decoder import Decoder
from studyrunner.models.network import Network
from studyrunner.training.evaluation import Evaluator


@dataclass(frozen=True)
class Encoded:
    """A model with the latents of the study's samples: all that fitting a use needs."""

    description: Description
    spec: ModelSpec
    decoder: Decoder
    latents: NDArray[np.float32]


@dataclass(frozen=True)
class Subject(Encoded):
    """And with the data, to score it on."""

    snapshots: Snapshots
    on_fields: Network
    evaluator: Evaluator


@dataclass(frozen=True)
class Scored:
    scores: dict[str, float] = field(default_factory=dict)  # by column
    arrays: dict[str, Any] = field(default_factory=dict)  # behind them
    remark: str | None = None  # for the `reason` column


class Use:
    name: ClassVar[str]  # of its file

    @property
    def stamp(self) -> str:
        """If this changes, what was saved is out of date."""
        return ""

    def fit(self, model: Encoded) -> Arrays:
        """What it learns from the training data."""
        return {}

    def score(self, subject: Subject, fitted: Arrays, role: int) -> Scored:
        raise NotImplementedError

    def roughly(self, subject: Subject) -> Scored:
        """For successive halving, which must not wait for a fit."""
        return self.score(subject, {}, VALIDATION)

    def assess(self, subject: Subject) -> Scored:
        """Fitted, and scored on validation data. The arrays are its file's."""
        fitted = self.fit(subject)
        found = self.score(subject, fitted, VALIDATION)
        scores = {SCORE + name: value for name, value in found.scores.items()}
        arrays = fitted | found.arrays | scores | {STAMP: self.stamp}
        return Scored(found.scores, arrays, found.remark)
