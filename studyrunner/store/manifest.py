"""study.json: what a study folder was made with."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

KeptEpochs = Mapping[str, Mapping[str, int]]  # an older folder's defaults, by model and batch size
BatchMargins = Mapping[str, int | None]  # `Penalty.batch_margin`, by model


@dataclass(frozen=True, kw_only=True)
class Launch:
    time: str
    host: str
    platform: str
    python: str
    cpus: int
    memory: int
    packages: Mapping[str, str]  # versions, by name


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format_version: int
    first_format: int  # that the folder's earliest runs were made in
    study: dict[str, Any]  # the resolved study file; `StudyFolder.study` is its checked form
    objectives: list[str]
    planned_points: int
    network: str
    fields: list[str]
    fingerprint: str  # of the data
    cache: str = ""  # the name of the data's folder in the cache
    code_folder: str = ""  # where a batch job finds the user's own code
    quick: list[str] | None = None  # what --quick shrank
    kept_epochs: KeptEpochs = field(default_factory=dict)
    own_batch_margins: BatchMargins = field(default_factory=dict)  # of the user's own penalties
    launches: list[Launch] = field(default_factory=list)

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, values: Mapping[str, Any]) -> Self:
        known = {each.name: values[each.name] for each in fields(cls) if each.name in values}
        known.setdefault("first_format", values["format_version"])
        known["launches"] = [Launch(**launch) for launch in values["launches"]]
        return cls(**known)
