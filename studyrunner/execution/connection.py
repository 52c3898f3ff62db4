"""Starts or joins the Ray that a cluster file names, from a child with Ray's safe environment."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from studyrunner.core.errors import InputError
from studyrunner.execution import node, slurm_nodes
from studyrunner.settings.cluster import Cluster


@dataclass(frozen=True)
class Connection:
    dashboard: str | None
    one_machine: bool  # so all workers share the driver's disks
    workers: slurm_nodes.Workers | None = None

    def watch(self) -> None:
        if self.workers:
            self.workers.watch()


def connect(cluster: Cluster, stack: ExitStack, note: Callable[[str], None]) -> Connection:
    import ray

    if cluster.kind == "ray":
        try:
            attached = ray.init(cluster.address, log_to_driver=False)
        except ConnectionError as error:
            raise InputError(f"cannot attach to Ray at '{cluster.address}': {error}") from error
        return Connection(attached.dashboard_url, one_machine=False)
    others = slurm_nodes.other_nodes() if cluster.kind == "slurm" else []
    options: dict[str, Any] = node.offer(cluster)
    context = ray.init(
        "local",
        include_dashboard=cluster.dashboard,
        dashboard_host="127.0.0.1",
        log_to_driver=False,
        _node_ip_address=slurm_nodes.head_address(others[0]) if others else "127.0.0.1",
        **options,
    )
    if not others:
        return Connection(context.dashboard_url, one_machine=True)
    workers = slurm_nodes.Workers(others, ray.get_runtime_context().gcs_address, cluster, note)
    stack.callback(workers.close)
    workers.wait()
    return Connection(context.dashboard_url, one_machine=False, workers=workers)
