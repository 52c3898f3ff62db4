"""`launch`: from a study file to a report."""

import contextlib
import importlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from studyrunner.commands import planning
from studyrunner.commands.console import Console
from studyrunner.commands.establish import (
    check_extends,
    check_is_ours,
    establish,
    has_runs,
    share_basis,
    with_moved_data,
)
from studyrunner.commands.planning import Plan, Settings
from studyrunner.core import machine, own_code
from studyrunner.core.errors import InputError
from studyrunner.core.uses import Asked
from studyrunner.data.snapshots import Snapshots
from studyrunner.execution import backends, capacity
from studyrunner.execution.backends.backend import Backend, RemoteCluster
from studyrunner.execution.backends.batch import BatchScheduler
from studyrunner.execution.supervisor import Driver, caught_signals
from studyrunner.search.space import Space
from studyrunner.settings.document import Document
from studyrunner.store.folder import StudyFolder
from studyrunner.store.progress import Progress, State
from studyrunner.store.results import Status

_REPORT_EVERY = 600  # seconds


@dataclass(frozen=True)
class Launched:
    folder: Path
    state: State  # equal to "done", "out of time", "interrupted", "submitted" or "planned"
    failed: int = 0  # runs

    @property
    def report(self) -> Path:
        return StudyFolder(self.folder).report

    @property
    def exit_code(self) -> int:
        if self.state == State.INTERRUPTED:
            return 130
        return 1 if self.failed else 0


def launch(
    study: Settings,
    out: str | Path | None = None,
    *,
    cluster: Settings | None = None,
    overrides: Sequence[str] = (),
    data: Any = None,
    quick: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    trust: bool = False,
) -> Launched:
    """Run a study and write its report; given the same `out` again, resume or extend it.

    `study` and `cluster` are files, bundled names or dicts. `overrides` are `a.b=value` strings.
    `data` is an array, a dict of arrays or an xarray object, in place of `data.path`.
    `trust` allows code inside a study folder to be imported.
    Bad input raises `InputError`; Ctrl-C and SIGTERM checkpoint, then raise `KeyboardInterrupt`.
    """
    console = Console(quiet=quiet)
    backend = backends.of(planning.read_cluster(cluster))
    settings, document = planning.read_study(study, overrides, data)
    settings = with_moved_data(settings, StudyFolder(document.folder))
    folder = StudyFolder(out or planning.default_folder(settings, shrunk=quick))
    if isinstance(backend, RemoteCluster):
        if data is not None:
            raise InputError(
                "arrays cannot be sent to another cluster. Save them, and give a path."
            )
        console.say(backend.hand_over(settings, folder.path, quick=quick, dry_run=dry_run))
        return Launched(folder.path, State.PLANNED if dry_run else State.SUBMITTED)

    def make_plan() -> Plan:
        plan = planning.make_plan(
            settings, document, data, shrink=quick, folder=folder, console=console
        )
        capacity.check_memory(plan.memory_per_run, backend.nodes().memory)
        return plan

    machine.check_system()
    check_is_ours(folder)
    with own_code.trusted(trust), document.blamed():
        if dry_run:
            return _rehearse(make_plan(), backend, folder, console)
        if isinstance(backend, BatchScheduler):
            with _established(make_plan(), folder, document, console) as (folder, _):
                job = backend.submit(folder, str(settings.name))
            follow = console.command("status", folder)
            console.say(f"Submitted {backend.title} job {job}. Follow it with: {follow}")
            return Launched(folder.path, State.SUBMITTED)
        with driver_for(backend, folder) as driver:  # Ray comes up while the data is prepared
            plan = make_plan()
            with (
                _established(plan, folder, document, console) as (folder, lock),
                caught_signals() as caught,
            ):
                result = carry_out(driver, folder, plan.snapshots, lock, caught, console)
    if result.state == State.INTERRUPTED:
        raise KeyboardInterrupt  # or a script would go on to its next study
    return result


def driver_for(backend: Backend[Any], folder: StudyFolder) -> Driver:
    """A study that has ended before may have nothing left to run, and need no Ray."""
    return Driver(backend, ray_at_once=not folder.read_progress().state.is_final)


@contextlib.contextmanager
def _established(
    plan: Plan, folder: StudyFolder, document: Document, console: Console
) -> Iterator[tuple[StudyFolder, int]]:
    """The folder with the study written into it, and the descriptor of its lock."""
    if job := backends.queued_job(folder):
        raise InputError(
            f"{job.scheduler} job {job.id} is at work on {folder.path}. `{job.cancel_command}` "
            "stops it."
        )
    folder.path.mkdir(parents=True, exist_ok=True)
    with folder.lock() as lock:
        folder = establish(folder, plan.space, plan.snapshots, document.folder, plan.shrunk)
        console.plan(plan, folder)
        yield folder, lock


def _rehearse(plan: Plan, backend: Backend[Any], folder: StudyFolder, console: Console) -> Launched:
    if folder.exists and has_runs(folder):
        check_extends(folder, plan.space, plan.snapshots.description)
    console.plan(plan, folder)
    if isinstance(backend, BatchScheduler):
        console.say("\n" + backend.study_script(folder, str(plan.space.study.name)))
    from studyrunner.commands.estimate import core_seconds

    with console.working("Timing a few steps"):
        seconds = core_seconds(plan)
    console.estimate(plan, seconds, backend.cores())
    return Launched(folder.path, State.PLANNED)


def _in_background(work: Callable[[], object]) -> "Future[object]":
    """In a daemon thread, which an interrupted launch does not wait for."""
    future: Future[object] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _prepare_report(folder: StudyFolder, snapshots: Snapshots) -> None:
    """What can be done while Ray starts and runs are at work, rather than after the last."""
    from studyrunner.baselines.scores import write_baselines

    write_baselines(folder, snapshots, Space.of(folder).largest())
    importlib.import_module("studyrunner.commands.reporting")
    if not folder.report.exists():
        importlib.import_module("studyrunner.commands.previews")


def _interrupted(folder: StudyFolder, console: Console) -> Launched:
    console.say(f"Stopped. Repeat the command to resume {folder.path}.")
    return Launched(folder.path, State.INTERRUPTED)


def carry_out(
    driver: Driver,
    folder: StudyFolder,
    snapshots: Snapshots,
    lock: int,
    caught: list[int],
    console: Console,
) -> Launched:
    """Run what is missing in a prepared folder, and report on it."""
    share_basis(folder, snapshots)
    if folder.study.asked != Asked() and folder.run_ids():
        from studyrunner.commands.rescoring import rescore_runs

        with console.working("Scoring the saved runs"):
            if any(caught for _ in rescore_runs(folder, snapshots)):
                return _interrupted(folder, console)
    baselines = _in_background(lambda: _prepare_report(folder, snapshots))
    reporting, reported = baselines, time.monotonic()

    def show(progress: Progress) -> None:
        nonlocal reporting, reported
        console.progress(progress, folder)
        if reporting.done() and time.monotonic() - reported > _REPORT_EVERY:
            from studyrunner.commands.reporting import report

            reporting, reported = _in_background(lambda: report(folder.path)), time.monotonic()

    try:
        state = driver.run(folder, snapshots.folder, lock, caught, show)
    finally:
        console.close()
    with console.working("Finishing the baselines"):
        while not (caught or (baselines.done() and reporting.done())):
            time.sleep(0.05)
    if state == State.INTERRUPTED or not baselines.done():
        return _interrupted(folder, console)
    baselines.result()
    from studyrunner.commands.reporting import conclude

    with console.working("Writing the report"):
        results = conclude(folder, snapshots)
    console.summary(results, state)
    return Launched(folder.path, state, int((results.runs.status == Status.FAILED).sum()))
