"""A run as the ledger hands it out."""

import re
from dataclasses import dataclass

from studyrunner.core.recipes import RunSpec
from studyrunner.store.folder import FORMAT_VERSION
from studyrunner.store.points import Point
from studyrunner.store.results import RunOutcome, RunResult


def run_id(point_number: int, point: Point, seed: int) -> str:
    model = re.sub(r"\W", "_", point.model.rsplit(":", 1)[-1])
    return f"p{point_number:04d}-{model}-m{point.latent_dim}-s{seed}"


@dataclass(frozen=True)
class Run:
    point_number: int
    point: Point
    spec: RunSpec
    rungs: list[int]  # epochs at which to report full metrics

    @property
    def id(self) -> str:
        return run_id(self.point_number, self.point, self.spec.seed)

    def result(self, outcome: RunOutcome) -> RunResult:
        return RunResult(
            **vars(outcome),
            run_id=self.id,
            point_number=self.point_number,
            seed=self.spec.seed,
            point=self.point,
            applied_weight=None if self.point.weight is None else self.spec.weight,
            format_version=FORMAT_VERSION,
            aligned=False,
        )
