"""What a run ends with, and its row in result.json and in the table of runs."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

from studyrunner.core.metrics import is_metric
from studyrunner.store.points import Point

Row = dict[str, Any]  # as JSON and Parquet hold it, with None for what is missing


class Status(StrEnum):
    FINISHED = "finished"
    COLLAPSED = "collapsed"
    DIVERGED = "diverged"
    STOPPED = "stopped"  # by successive halving
    FAILED = "failed"  # by an error in its code or its machine


TRAINED = (Status.FINISHED, Status.COLLAPSED)  # to the end
UNSCORED = (Status.FAILED, Status.DIVERGED)  # so they have no model


@dataclass(frozen=True, kw_only=True)
class Assessment:
    """How a network stands: at a rung of successive halving, or at its end."""

    status: Status
    reason: str | None = None
    scores: Mapping[str, float] = field(default_factory=dict)  # NaN for what cannot be measured

    def score(self, name: str) -> float:
        return self.scores.get(name, math.nan)

    def row(self) -> Row:
        scores = {name: None if math.isnan(v) else v for name, v in self.scores.items()}
        return {"status": self.status.value, "reason": self.reason} | scores

    @classmethod
    def from_row(cls, row: Row) -> "Assessment":
        scores = {n: math.nan if v is None else v for n, v in row.items() if is_metric(n)}
        return Assessment(status=Status(row["status"]), reason=row.get("reason"), scores=scores)


@dataclass(frozen=True, kw_only=True)
class RunOutcome(Assessment):
    """What training found out, and what it cost."""

    rungs: Sequence[Assessment] = ()
    epochs: int | None = None
    kept_epoch: int | None = None  # whose weights were kept, if not the last
    seconds: float | None = None
    started: float | None = None  # Unix time
    ended: float | None = None
    device: str | None = None
    node: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunResult(RunOutcome):
    run_id: str
    point_number: int
    seed: int
    point: Point
    applied_weight: float | None = None
    format_version: int | None = None  # None in the files of version 1
    aligned: bool | None = None  # whether version 1 turned its latents after training

    def row(self) -> Row:
        settings = {column_of(name): value for name, value in self.point.plain().items()}
        identity = {"run_id": self.run_id, "point": self.point_number, "seed": self.seed}
        own = {name: getattr(self, name) for name in _OWN_COLUMNS}
        rungs = [rung.row() for rung in self.rungs]
        return identity | settings | super().row() | own | {"rungs": rungs}

    @classmethod
    def from_row(cls, row: Row) -> Self:
        settings = {
            "epochs" if column == _PLANNED_EPOCHS else column: row[column]
            for column in setting_columns(row)
            if row[column] is not None
        }
        own: dict[str, Any] = {name: row.get(name) for name in _OWN_COLUMNS}
        return cls(
            run_id=row["run_id"],
            point_number=row["point"],
            seed=row["seed"],
            point=Point.from_plain(settings),
            rungs=[Assessment.from_row(rung) for rung in row.get("rungs") or ()],
            **vars(Assessment.from_row(row)),
            **own,
        )


_PLANNED_EPOCHS = "planned_epochs"  # as `epochs` are those that were trained
_OWN_COLUMNS = (
    "applied_weight", "epochs", "kept_epoch", "seconds", "started", "ended", "device", "node",
    "format_version", "aligned",
)  # fmt: skip
_NO_SETTINGS = {"run_id", "point", "seed", "status", "reason", "rungs", *_OWN_COLUMNS}


def column_of(setting: str) -> str:
    return _PLANNED_EPOCHS if setting == "epochs" else setting


def setting_columns(columns: Iterable[str]) -> list[str]:
    """Those that hold the point: all that are nothing else, so that none can be forgotten."""
    return [name for name in columns if name not in _NO_SETTINGS and not is_metric(name)]
