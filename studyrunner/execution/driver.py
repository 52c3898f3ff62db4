"""The process that starts or joins Ray and runs a study folder's missing runs."""

import json
import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from studyrunner import machine
from studyrunner.errors import InputError
from studyrunner.execution import child, environment
from studyrunner.folder import StudyFolder
from studyrunner.settings.cluster import Cluster

BAD_INPUT = 2
_OBJECT_STORE = 200 << 20  # it only carries checkpoints and pieces of data between nodes


def node_options(cluster: Cluster) -> dict[str, Any]:
    """What a node that studyrunner starts offers."""
    return {
        "num_cpus": min(machine.cpus(), cluster.cpus or machine.cpus()),
        "num_gpus": 0 if cluster.per_run.gpus == 0 else None,
        "_memory": machine.memory(),
        "object_store_memory": _OBJECT_STORE,
    }


def _connect(cluster: Cluster, stack: ExitStack) -> tuple[str | None, bool]:
    """The dashboard's address, and whether all workers share this machine's disks."""
    import ray

    if cluster.kind == "ray":
        try:
            return ray.init(cluster.address, log_to_driver=False).dashboard_url, False
        except ConnectionError as error:
            raise InputError(f"cannot attach to Ray at '{cluster.address}': {error}") from error
    from studyrunner.execution import slurm

    others = slurm.other_nodes() if cluster.kind == "slurm" else []
    context = ray.init(
        "local",
        include_dashboard=cluster.dashboard,
        dashboard_host="127.0.0.1",
        log_to_driver=False,
        _node_ip_address=slurm.own_address(others[0]) if others else "127.0.0.1",
        **node_options(cluster),
    )
    if others:
        stack.enter_context(slurm.workers(others, context.address_info["gcs_address"], cluster))
    return context.dashboard_url, not others


def drive(folder: StudyFolder, data: Path, cluster: Cluster) -> int:
    stop = threading.Event()
    signal.signal(signal.SIGUSR2, lambda *_: stop.set())
    from studyrunner.execution import resources
    from studyrunner.execution.depot import Depot, RemoteDepot
    from studyrunner.execution.progress import Progress
    from studyrunner.execution.tuning import Tuning
    from studyrunner.execution.worker import Order
    from studyrunner.search.schedule import Schedule
    from studyrunner.search.space import Space

    progress = Progress(folder)
    try:
        space = Space(folder.study, folder.about)
        schedule = Schedule(folder, space, cluster.retries)
        progress.count(schedule)
        budget = folder.study.search.time_budget
        if schedule.done or (budget and progress.elapsed > budget):
            progress.write(state="done" if schedule.done else "out of time")
            return 0
        with ExitStack() as stack:
            dashboard, shared = _connect(cluster, stack)
            depot: Any = (Depot if shared else RemoteDepot)(
                folder.path, data, cluster.checkpoint_disk
            )
            largest = [space.run_spec(point, 0) for point in space.largest()[-len(space.models) :]]
            request = resources.per_run(cluster, largest, depot, data, progress.note)
            token = Path(os.environ[environment.HOME]) / "token"
            progress.values |= {
                "dashboard": dashboard and f"http://{dashboard}",
                "token": str(token) if token.exists() else None,
                "per_run": resources.describe(request),
                "gpu": "GPU" in request,
            }

            def order(run: Any, request: resources.Resources) -> Order:
                return Order(run, depot, data, request, cluster.checkpoint_every)

            state = Tuning(schedule, progress, cluster, request, order, stop, budget).run()
            progress.write(state=state, running=[])
    except (InputError, OSError) as error:
        print(f"error: {error}", flush=True)
        state = str(error) if isinstance(error, InputError) else f"cannot write: {error}"
        with suppress(OSError):
            progress.write(state=state, running=[])
        return BAD_INPUT if isinstance(error, InputError) else 1
    return 0


if __name__ == "__main__":
    study, cache, settings = sys.argv[1:]
    child.serve(
        lambda: drive(
            StudyFolder.open(study), Path(cache), Cluster.model_validate(json.loads(settings))
        )
    )
