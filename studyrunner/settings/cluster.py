"""The cluster file: where a study runs, and with what."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from studyrunner.core.errors import InputError
from studyrunner.settings.base import (
    Count,
    Duration,
    Name,
    Natural,
    NonNegative,
    OneOrMore,
    Section,
    Size,
)


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError(f"must be one line of text, not {text!r}.")
    return text


Line = Annotated[str, Field(min_length=1), AfterValidator(_one_line)]


class PerRun(Section):
    cpus: Count = 1
    gpus: Annotated[NonNegative, Field(le=1)] | None = None
    """0, 1 or a fraction. Default: as many runs per card as its memory allows; CPUs if none."""
    memory: Size | None = None


class Slurm(Section):
    nodes: Count = 1
    cpus_per_node: Count = 8
    gpus_per_node: Natural = 0
    memory_per_node: Size | None = None
    time: Duration = 4 * 3600
    """The time limit of one job. The study requeues itself until it is done."""
    grace: Duration = 120
    """How long before the limit the runs are checkpointed."""
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    options: dict[Annotated[str, Field(pattern=r"^[a-z][a-z-]*$")], Line | Literal[True]] = {}
    """Further sbatch options, such as {constraint: a100, exclusive: true}."""
    setup: OneOrMore[str] | None = None
    """Shell lines to run first, such as `module load cuda`."""

    @model_validator(mode="after")
    def _time_to_work(self) -> Self:
        if self.grace >= self.time:
            raise InputError("the time limit must be longer than 'grace'. Raise it.", ("time",))
        return self


class KubeRay(Section):
    image: Line
    """Built from clusters/Dockerfile."""
    image_pull_policy: Literal["IfNotPresent", "Always", "Never"] = "IfNotPresent"
    """`Always` if you push new images under the same tag."""
    volume_claim: Line
    """Holds the data and the study folder; mounted on the head only."""
    mount: Line = "/data"
    namespace: Line = "default"
    workers: Count = 2
    cpus_per_worker: Count = 8
    gpus_per_worker: Natural = 0
    memory_per_worker: Size = 16 << 30
    head_memory: Size = 8 << 30


class Cluster(Section):
    kind: Annotated[Literal["local", "ray", "slurm", "kuberay"], Name] = "local"
    per_run: PerRun = Field(default_factory=PerRun)
    cpus: Count | None = None
    """local: use at most this many cores."""
    dashboard: bool = True
    """Start Ray's dashboard, on loopback."""
    address: Line | None = None
    """ray: http://HOST:8265 submits a job; HOST:6379 or `auto` attaches from one of its nodes."""
    max_runs: Count | None = None
    """Runs at a time. Under an autoscaler, this many are asked for."""
    wait: Duration | None = None
    """How long to wait for a node that can take a run, under an autoscaler."""
    retries: Natural = 3
    """Further attempts at a run whose worker or node fails."""
    checkpoint_every: Duration = 60
    checkpoint_disk: Size = 20 * 10**9
    """Checkpoints beyond this total are skipped."""
    slurm: Slurm | None = None
    kuberay: KubeRay | None = None

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        for name, kind in (("address", "ray"), ("slurm", "slurm"), ("kuberay", "kuberay")):
            if getattr(self, name) is None and self.kind == kind:
                raise InputError(f"a {kind} cluster needs '{name}'. Add it.", ("kind",))
            if getattr(self, name) is not None and self.kind != kind:
                raise InputError(f"this belongs to 'kind: {kind}'. Set that.", (name,))
        if self.cpus and self.kind != "local":
            raise InputError("this belongs to 'kind: local'. Use 'max_runs'.", ("cpus",))
        return self

    @property
    def submits_to_ray(self) -> bool:
        return (self.address or "").startswith(("http://", "https://"))
