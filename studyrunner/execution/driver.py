"""The process that starts or joins Ray and runs a study folder's missing runs.

It is started before its folder is ready, so that Ray comes up while the launcher prepares the data.
"""

import gc
import importlib
import os
import signal
import socket
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyrunner.core.errors import InputError
from studyrunner.core.files import FULL_DISK
from studyrunner.data.description import TRAINING
from studyrunner.execution import backends, capacity, child, environment
from studyrunner.execution.backends.backend import Backend, Connection
from studyrunner.execution.handover import Handover
from studyrunner.execution.progress import ProgressTracker
from studyrunner.execution.supervisor import BAD_INPUT, NO_ROOM, RAY_AT_ONCE
from studyrunner.search.run import Run
from studyrunner.settings.cluster import Cluster
from studyrunner.store.folder import StudyFolder
from studyrunner.store.progress import State

if TYPE_CHECKING:
    from studyrunner.search.ledger import Ledger


@dataclass(frozen=True)
class _Study:
    folder: StudyFolder
    data: Path
    tracker: ProgressTracker


def _take_over(channel: socket.socket) -> _Study:
    """Waits for the launcher to have the folder ready."""
    handover = Handover.receive(channel)
    child.keep_lock(handover.lock)
    child.extend_import_path(handover.import_path)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(handover.log, stream.fileno())
    folder = StudyFolder.open(handover.study)
    return _Study(folder, handover.data, ProgressTracker(folder))


def _open_ledger(arriving: "Future[_Study]", cluster: Cluster) -> "Ledger":
    from studyrunner.search.ledger import Ledger

    return Ledger(arriving.result().folder, cluster.retries)


def _drive(backend: Backend[Any], arriving: "Future[_Study]", *, ray_at_once: bool) -> State:
    stop = threading.Event()
    signal.signal(signal.SIGUSR2, lambda *_: stop.set())

    def note(text: str) -> None:
        arriving.result().tracker.note(text)

    with ExitStack() as stack:
        if ray_at_once:
            importlib.import_module("ray")  # alone: all else can load while Ray's daemons come up
        loader = stack.enter_context(ThreadPoolExecutor(1))
        if ray_at_once:  # Tune needs it. Tune itself could meet `ray.init` in an import cycle.
            loader.submit(importlib.import_module, "pandas")
        opening = loader.submit(_open_ledger, arriving, backend.cluster)
        connection = backend.connect(stack, note) if ray_at_once else None
        study, ledger = arriving.result(), opening.result()
        study.tracker.count(ledger)
        budget = study.folder.study.search.time_budget
        if ledger.done:
            return State.DONE
        if budget and study.tracker.elapsed > budget:
            return State.OUT_OF_TIME
        return _tune(
            study, ledger, backend.cluster, connection or backend.connect(stack, note), stop
        )


def _tune(
    study: _Study, ledger: "Ledger", cluster: Cluster, connection: Connection, stop: threading.Event
) -> State:
    from studyrunner.execution import cards, resources
    from studyrunner.execution.artifacts import ArtifactStore, RemoteArtifactStore
    from studyrunner.execution.tuning import Tuning
    from studyrunner.execution.worker import Order

    gc.freeze()
    gc.enable()
    folder, data, tracker, space = study.folder, study.data, study.tracker, ledger.space
    kind_of_store = ArtifactStore if connection.one_machine else RemoteArtifactStore
    artifacts: Any = kind_of_store(folder.path, data, cluster.checkpoint_disk)
    specs = [space.run_spec(point, 0) for point in space.largest()]
    of_each_model = [space.run_spec(point, 0) for point in space.largest_searched() or space.starts]
    request = resources.per_run(cluster)
    request = cards.with_card(request, cluster, of_each_model, artifacts, data, tracker.note)
    samples = len(folder.description.indices(TRAINING))
    needed = max(capacity.peak_memory(spec, samples) for spec in specs)
    request = resources.with_memory(request, needed)

    token = Path(os.environ[environment.HOME]) / "token"
    tracker.progress.dashboard = connection.dashboard and f"http://{connection.dashboard}"
    tracker.progress.token = str(token) if token.exists() else None
    tracker.progress.gpu = "GPU" in request

    def order(run: Run, request: resources.Resources) -> Order:
        return Order(run, artifacts, data, request, cluster.checkpoint_every, sys.path)

    budget = folder.study.search.time_budget
    return Tuning(ledger, tracker, cluster, request, order, stop, budget, connection.watch).run()


def drive(backend: Backend[Any], channel: socket.socket, *, ray_at_once: bool) -> int:
    """Returns an exit code; the outcome in words goes into progress.json."""
    gc.disable()  # it would take a quarter of the time that the imports do
    arriving = ThreadPoolExecutor(1).submit(_take_over, channel)
    try:
        state = _drive(backend, arriving, ray_at_once=ray_at_once)
        arriving.result().tracker.write(state)
    except InputError as error:
        arriving.result().tracker.write(State.FAILED, str(error))
        return BAD_INPUT
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        return NO_ROOM
    return 0


if __name__ == "__main__":
    settings, descriptor, when = sys.argv[1:]
    child.serve(
        lambda: drive(
            backends.from_json(settings),
            socket.socket(fileno=int(descriptor)),
            ray_at_once=when == RAY_AT_ONCE,
        )
    )
