"""The cluster file's common keys. Each back end in execution/backends adds its own."""

import json
from typing import Annotated

from pydantic import AfterValidator, Field

from studyrunner.settings.base import Count, Duration, Natural, NonNegative, Section, Size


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


class Cluster(Section):
    kind: str = "local"
    per_run: PerRun = Field(default_factory=PerRun)
    dashboard: bool = True
    """Start Ray's dashboard, on loopback."""
    max_runs: Count | None = None
    """Runs at a time. Under an autoscaler, this many are asked for."""
    wait: Duration | None = None
    """How long to wait for a node that can take a run, under an autoscaler."""
    retries: Natural = 3
    """Further attempts at a run whose worker or node fails."""
    checkpoint_every: Duration = 60
    checkpoint_disk: Size = 20 * 10**9
    """Checkpoints beyond this total are skipped."""

    def as_json(self) -> str:
        return json.dumps(self.plain())
