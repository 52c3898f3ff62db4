"""study.json: what a study folder was made with."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Self

from studyrunner.core.architecture import AUTO, CONVOLUTIONAL
from studyrunner.data.basis import BasisSummary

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
    network: str  # in words
    fields: list[str]
    fingerprint: str  # of the data
    cache: str = ""  # the name of the data's folder in the cache
    code_folder: str = ""  # where a batch job finds the user's own code
    location: str = ""  # of the study folder at its last launch, to find data that moved with it
    quick: list[str] | None = None  # what --quick shrank
    most_latents: int = 0  # that the study allows, and so POD too
    basis: BasisSummary | None = None  # if there are modal networks, which it must stay for
    unstated: Mapping[str, str] = field(default_factory=dict)  # settings of version 1's points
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
        known["basis"] = BasisSummary(**values["basis"]) if values.get("basis") else None
        if values["format_version"] == 1:
            known["study"], known["unstated"] = from_format_1(values["study"], values["network"])
        return cls(**known)


def from_format_1(study: dict[str, Any], layers: str) -> tuple[dict[str, Any], dict[str, str]]:
    """The study as it is written now, and the settings that its points did not state."""
    network = CONVOLUTIONAL if study["network"] == AUTO else study["network"]
    label = network if isinstance(network, str) else layers
    return study | {"network": network}, {"network": label, "recipe": study["training"]["recipe"]}
