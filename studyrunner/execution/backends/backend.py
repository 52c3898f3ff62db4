"""What a back end is. It takes one of three roles in a launch:

- a plain `Backend` runs the study from the launcher's own machine, while the user waits;
- a `BatchScheduler` (batch.py) has the folder prepared here, and runs it in a queued job;
- a `RemoteCluster` is sent the settings, and launches the study where its data and folder lie.

This module and the back ends are imported by every launcher, so only `connect` imports Ray.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from pydantic.fields import FieldInfo

from studyrunner.core import machine
from studyrunner.core.errors import InputError, size_text
from studyrunner.execution import environment, node
from studyrunner.execution.backends.batch_nodes import OtherNodes
from studyrunner.execution.findings import Finding
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.study import Study

Settings = TypeVar("Settings", bound=Cluster)
Note = Callable[[str], None]  # tells the user of something that the study can get past


@dataclass(frozen=True)
class Nodes:
    """The nodes that the settings ask for. None stands for what only the running cluster knows."""

    count: int | None = None
    cpus: int | None = None  # of each node, as are the rest
    gpus: int | None = None
    memory: int | None = None


@dataclass(frozen=True)
class Connection:
    dashboard: str | None
    one_machine: bool  # so all workers share the driver's disks
    other_nodes: OtherNodes | None = None

    def watch(self) -> None:
        if self.other_nodes:
            self.other_nodes.watch()


class Backend(ABC, Generic[Settings]):
    settings: ClassVar[type[Cluster]]
    """The common settings, extended by this back end's own keys."""
    misplaced_key_remedy: ClassVar[str] = "Set that."
    """For one of those keys in a file of another kind."""
    starts_ray: ClassVar[bool] = True
    """Whether the driver starts Ray, and so shares the limits of its first node."""
    may_leave_cards_idle: ClassVar[bool] = False
    """Whether a PyTorch without GPU support may train on CPUs, as nobody pays for the cards."""

    def __init__(self, cluster: Settings) -> None:
        self.cluster = cluster

    @classmethod
    def for_cluster(cls, cluster: Settings) -> "Backend[Any]":
        return cls(cluster)

    @classmethod
    def own_keys(cls) -> dict[str, FieldInfo]:
        keys = cls.settings.model_fields
        return {name: key for name, key in keys.items() if name not in Cluster.model_fields}

    @abstractmethod
    def nodes(self) -> Nodes: ...

    @abstractmethod
    def examine(self, deadline: float) -> list[Finding]:
        """What `studyrunner check` finds before `deadline`, which is by `time.monotonic`."""

    def check_request(self) -> None:
        """Refuses at once a `per_run` that the nodes cannot give."""
        for name in ("cpus", "gpus", "memory"):
            self._check_amount(name, getattr(self.nodes(), name))

    def _check_amount(self, name: str, there: float | None) -> None:
        asked = getattr(self.cluster.per_run, name)
        if asked and there is not None and asked > there:
            text = size_text if name == "memory" else "{:g}".format
            problem = f"each run asks for {text(asked)}, but a node has {text(there)}."
            raise InputError(f"{problem} Ask for less.", ("per_run", name))

    def cores(self) -> int:
        """For a dry run's estimate: all that are asked for, or else this machine's."""
        nodes = self.nodes()
        return nodes.count * nodes.cpus if nodes.count and nodes.cpus else machine.cpus()

    def driver_environment(self, home: Path) -> dict[str, str]:
        """The environment of the child process that calls `connect`."""
        return environment.for_new_cluster(home, several_nodes=(self.nodes().count or 1) > 1)

    def connect(self, stack: ExitStack, note: Note) -> Connection:
        """Starts or joins Ray. What must be ended afterwards goes on `stack`."""
        return Connection(node.start_head(self.cluster, "127.0.0.1"), one_machine=True)


class RemoteCluster(Backend[Settings]):
    @abstractmethod
    def hand_over(self, study: Study, out: Path, *, quick: bool, dry_run: bool) -> str:
        """Sends the study, unless in a dry run. Returns what to tell the user."""
