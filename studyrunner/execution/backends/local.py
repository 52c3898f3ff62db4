"""This machine."""

from contextlib import ExitStack

from studyrunner.core import machine
from studyrunner.core.errors import InputError
from studyrunner.execution import check_here, node
from studyrunner.execution.backends.backend import Backend, Connection, Nodes, Note
from studyrunner.execution.findings import Finding
from studyrunner.settings.base import Count
from studyrunner.settings.cluster import Cluster


class LocalSettings(Cluster):
    cpus: Count | None = None
    """local: use at most this many cores."""


class Local(Backend[LocalSettings]):
    settings = LocalSettings
    misplaced_key_remedy = "Use 'max_runs'."
    may_leave_cards_idle = True

    def nodes(self) -> Nodes:
        cpus = min(machine.cpus(), self.cluster.cpus or machine.cpus())
        return Nodes(count=1, cpus=cpus, memory=machine.memory())

    def cores(self) -> int:
        return self.cluster.cpus or machine.cpus()

    def check_request(self) -> None:
        super().check_request()
        if self.cluster.per_run.gpus:  # only then is PyTorch worth its import
            self._check_amount("gpus", _count_cards())

    def connect(self, stack: ExitStack, note: Note) -> Connection:
        dashboard = node.start_head(self.cluster, "127.0.0.1", self.nodes().cpus)
        return Connection(dashboard, one_machine=True)

    def examine(self, deadline: float) -> list[Finding]:
        return check_here.examine(self, deadline)


def _count_cards() -> int:
    import torch

    from studyrunner.training.device_check import check_devices

    count = torch.cuda.device_count()
    if not count:
        for report in check_devices():
            if report.problem:  # PyTorch's own reason says more than the count
                raise InputError(report.problem, ("per_run", "gpus"))
    return count
