"""`launch`: from a study file to a report."""

import importlib
import threading
import time
from collections.abc import Callable, Sequence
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
)
from studyrunner.commands.planning import Plan, Settings
from studyrunner.core import machine, own_code
from studyrunner.core.errors import InputError
from studyrunner.data.snapshots import Snapshots
from studyrunner.execution import capacity, kuberay, remote, slurm
from studyrunner.execution.supervisor import caught_signals, supervise
from studyrunner.search.space import Space
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.study import Study
from studyrunner.store.folder import StudyFolder
from studyrunner.store.results import Status

_REPORT_EVERY = 600  # seconds


@dataclass(frozen=True)
class Launched:
    folder: Path
    state: str  # done, out of time, interrupted, submitted or planned
    failed: int = 0  # runs

    @property
    def report(self) -> Path:
        return StudyFolder(self.folder).report

    @property
    def exit_code(self) -> int:
        return 130 if self.state == "interrupted" else int(self.failed > 0)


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
    where = planning.read_cluster(cluster)
    settings, document = planning.read_study(study, overrides, data)
    folder = StudyFolder(out or planning.default_folder(settings, shrunk=quick))
    if where.kind == "kuberay" or where.submits_to_ray:
        if data is not None:
            raise InputError(
                "arrays cannot be sent to another cluster. Save them, and give a path."
            )
        return _hand_over(settings, where, folder, console, quick=quick, dry_run=dry_run)
    machine.check_system()
    check_is_ours(folder)
    with own_code.trusted(trust), document.blamed():
        plan = planning.make_plan(
            settings, document, data, shrink=quick, folder=folder, console=console
        )
        capacity.check_memory(plan.memory_per_run, where)
        if dry_run:
            return _rehearse(plan, where, folder, console)
        if job := slurm.queued_job(folder):
            raise InputError(
                f"SLURM job {job} is at work on {folder.path}. `scancel {job}` stops it."
            )
        folder.path.mkdir(parents=True, exist_ok=True)
        with folder.lock() as lock:
            folder = establish(folder, plan.space, plan.snapshots, document.folder, plan.shrunk)
            console.plan(plan, folder)
            if where.kind == "slurm":
                job = slurm.submit(folder, str(settings.name), where)
                console.say(
                    f"Submitted SLURM job {job}. Follow it with: "
                    f"{console.command('status', folder)}"
                )
                return Launched(folder.path, "submitted")
            with caught_signals() as caught:
                result = carry_out(folder, plan.snapshots, where, lock, caught, console)
    if result.state == "interrupted":
        raise KeyboardInterrupt  # or a script would go on to its next study
    return result


def _hand_over(
    study: Study,
    cluster: Cluster,
    folder: StudyFolder,
    console: Console,
    *,
    quick: bool,
    dry_run: bool,
) -> Launched:
    if cluster.kind == "kuberay":
        text = kuberay.manifest(study, cluster, folder.path, quick=quick)
        console.say(text if dry_run else kuberay.apply(text))
    else:
        job = remote.ray_job(study, cluster, folder.path, quick=quick, dry_run=dry_run)
        logs = f"Submitted. Follow it with: ray job logs --follow --address {cluster.address} {job}"
        console.say(f"Would submit to {cluster.address}: {job}" if dry_run else logs)
    return Launched(folder.path, "planned" if dry_run else "submitted")


def _rehearse(plan: Plan, cluster: Cluster, folder: StudyFolder, console: Console) -> Launched:
    if folder.exists and has_runs(folder):
        check_extends(folder, plan.space, plan.snapshots.description)
    console.plan(plan, folder)
    if cluster.slurm:
        console.say("\n" + slurm.script(folder, str(plan.space.study.name), cluster))
    from studyrunner.commands.estimate import core_seconds

    cores = cluster.slurm.nodes * cluster.slurm.cpus_per_node if cluster.slurm else cluster.cpus
    console.estimate(plan, core_seconds(plan), cores or machine.cpus())
    return Launched(folder.path, "planned")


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


def carry_out(
    folder: StudyFolder,
    snapshots: Snapshots,
    cluster: Cluster,
    lock: int,
    caught: list[int],
    console: Console,
) -> Launched:
    """Run what is missing in a prepared folder, and report on it."""
    share_basis(folder, snapshots)
    baselines = _in_background(lambda: _prepare_report(folder, snapshots))
    reporting, reported = baselines, time.monotonic()

    def show(progress: dict[str, Any]) -> None:
        nonlocal reporting, reported
        console.progress(progress, folder)
        if reporting.done() and time.monotonic() - reported > _REPORT_EVERY:
            from studyrunner.commands.reporting import report

            reporting, reported = _in_background(lambda: report(folder.path)), time.monotonic()

    try:
        state = supervise(folder, snapshots.folder, cluster, lock, caught, show)
    finally:
        console.close()
    while not (caught or (baselines.done() and reporting.done())):
        time.sleep(0.05)
    if state == "interrupted" or not baselines.done():
        console.say(f"Stopped. Repeat the command to resume {folder.path}.")
        return Launched(folder.path, "interrupted")
    baselines.result()
    from studyrunner.commands.reporting import conclude

    results = conclude(folder, snapshots)
    console.summary(results, state)
    return Launched(folder.path, state, int((results.runs.status == Status.FAILED).sum()))
