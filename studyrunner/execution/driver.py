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

from studyrunner.core.errors import InputError
from studyrunner.core.files import FULL_DISK
from studyrunner.data.description import TRAINING
from studyrunner.execution import capacity, child, environment
from studyrunner.execution.connection import connect
from studyrunner.execution.progress import Progress
from studyrunner.execution.supervisor import BAD_INPUT, NO_ROOM
from studyrunner.search.run import Run
from studyrunner.settings.cluster import Cluster
from studyrunner.store.folder import StudyFolder

if TYPE_CHECKING:
    from studyrunner.search.ledger import Ledger


def _ledger(folder: StudyFolder, cluster: Cluster) -> "Ledger":
    from studyrunner.search.ledger import Ledger

    return Ledger(folder, cluster.retries)


def _drive(folder: StudyFolder, data: Path, cluster: Cluster, progress: Progress) -> str:
    stop = threading.Event()
    signal.signal(signal.SIGUSR2, lambda *_: stop.set())
    budget = folder.study.search.time_budget
    with ExitStack() as stack:
        # A new study surely needs Ray, so Optuna is loaded while Ray's daemons come up.
        opening = stack.enter_context(ThreadPoolExecutor(1)).submit(_ledger, folder, cluster)
        if (folder.path / "runs").exists():
            progress.count(opening.result())
            if opening.result().done:
                return "done"
        if budget and progress.elapsed > budget:
            progress.count(opening.result())
            return "out of time"
        connection = connect(cluster, stack, progress.note)
        ledger = opening.result()
        from studyrunner.execution import cards, resources
        from studyrunner.execution.artifacts import ArtifactStore, RemoteArtifactStore
        from studyrunner.execution.tuning import Tuning
        from studyrunner.execution.worker import Order

        gc.freeze()
        gc.enable()
        kind_of_store = ArtifactStore if connection.one_machine else RemoteArtifactStore
        artifacts: Any = kind_of_store(folder.path, data, cluster.checkpoint_disk)
        space = ledger.space
        largest = [space.run_spec(point, 0) for point in space.largest_searched()]
        request = resources.per_run(cluster)
        request = cards.with_card(request, cluster, largest, artifacts, data, progress.note)
        samples = len(folder.description.indices(TRAINING))
        specs = [space.run_spec(point, 0) for point in space.largest()]
        needed = max(capacity.peak_memory(spec, samples) for spec in specs)
        request = resources.with_memory(request, needed)
        token = Path(os.environ[environment.HOME]) / "token"
        progress.values |= {
            "dashboard": connection.dashboard and f"http://{connection.dashboard}",
            "token": str(token) if token.exists() else None,
            "gpu": "GPU" in request,
        }

        def order(run: Run, request: resources.Resources) -> Order:
            return Order(run, artifacts, data, request, cluster.checkpoint_every, sys.path)

        return Tuning(
            ledger, progress, cluster, request, order, stop, budget, connection.watch
        ).run()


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
