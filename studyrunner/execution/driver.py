"""The process that starts or joins Ray and runs a study folder's missing runs."""

import gc
import json
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyrunner.errors import InputError
from studyrunner.execution import child, environment, node, slurm
from studyrunner.execution.progress import Progress
from studyrunner.execution.supervisor import BAD_INPUT, NO_ROOM
from studyrunner.files import FULL_DISK
from studyrunner.folder import StudyFolder
from studyrunner.search.run import Run
from studyrunner.search.space import Space
from studyrunner.settings.cluster import Cluster

if TYPE_CHECKING:
    from studyrunner.search.schedule import Schedule


def _connect(cluster: Cluster, stack: ExitStack) -> tuple[str | None, bool]:
    """The dashboard's address, and whether all workers share this machine's disks."""
    import ray

    if cluster.kind == "ray":
        try:
            return ray.init(cluster.address, log_to_driver=False).dashboard_url, False
        except ConnectionError as error:
            raise InputError(f"cannot attach to Ray at '{cluster.address}': {error}") from error
    others = slurm.other_nodes() if cluster.kind == "slurm" else []
    options: dict[str, Any] = node.offer(cluster)
    context = ray.init(
        "local",
        include_dashboard=cluster.dashboard,
        dashboard_host="127.0.0.1",
        log_to_driver=False,
        _node_ip_address=slurm.own_address(others[0]) if others else "127.0.0.1",
        **options,
    )
    if others:
        stack.enter_context(slurm.workers(others, ray.get_runtime_context().gcs_address, cluster))
    return context.dashboard_url, not others


def _ledger(folder: StudyFolder, cluster: Cluster) -> "Schedule":
    from studyrunner.search.schedule import Schedule

    return Schedule(folder, Space(folder.study, folder.about), cluster.retries)


def _drive(folder: StudyFolder, data: Path, cluster: Cluster, progress: Progress) -> str:
    stop = threading.Event()
    signal.signal(signal.SIGUSR2, lambda *_: stop.set())
    budget = folder.study.search.time_budget
    with ExitStack() as stack:
        # A new study surely needs Ray, so Optuna is loaded while Ray's daemons come up.
        ledger = stack.enter_context(ThreadPoolExecutor(1)).submit(_ledger, folder, cluster)
        if (folder.path / "runs").exists():
            progress.count(ledger.result())
            if ledger.result().done:
                return "done"
        if budget and progress.elapsed > budget:
            progress.count(ledger.result())
            return "out of time"
        dashboard, shared = _connect(cluster, stack)
        schedule = ledger.result()
        from studyrunner.execution import cards, resources
        from studyrunner.execution.depot import Depot, RemoteDepot
        from studyrunner.execution.tuning import Tuning
        from studyrunner.execution.worker import Order

        gc.freeze()
        gc.enable()
        depot: Any = (Depot if shared else RemoteDepot)(folder.path, data, cluster.checkpoint_disk)
        space = schedule.space
        largest = [space.run_spec(point, 0) for point in space.largest()[-len(space.models) :]]
        request = resources.per_run(cluster)
        request = cards.with_card(request, cluster, largest, depot, data, progress.note)
        token = Path(os.environ[environment.HOME]) / "token"
        progress.values |= {
            "dashboard": dashboard and f"http://{dashboard}",
            "token": str(token) if token.exists() else None,
            "per_run": resources.describe(request),
            "gpu": "GPU" in request,
        }

        def order(run: Run, request: resources.Resources) -> Order:
            return Order(run, depot, data, request, cluster.checkpoint_every, sys.path)

        return Tuning(schedule, progress, cluster, request, order, stop, budget).run()


def drive(folder: StudyFolder, data: Path, cluster: Cluster) -> int:
    """Returns an exit code; the outcome in words goes into progress.json."""
    gc.disable()  # it would take a quarter of the time that the imports do
    progress = Progress(folder)
    try:
        progress.write(state=_drive(folder, data, cluster, progress), running=[])
    except InputError as error:
        progress.write(state=str(error), running=[])
        return BAD_INPUT
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        return NO_ROOM
    return 0


if __name__ == "__main__":
    study, cache, settings = sys.argv[1:]
    child.serve(
        lambda: drive(
            StudyFolder.open(study), Path(cache), Cluster.model_validate(json.loads(settings))
        )
    )
