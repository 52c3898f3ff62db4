"""How far one driver scales, with runs that only sleep, on any number of logical slots."""

import argparse
import gc
import os
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import psutil

from studyrunner.execution import child, environment
from studyrunner.execution.worker import Order, Worker
from studyrunner.store.results import RunOutcome, Status


class Sleep:
    """Stands in for a run's training; scores follow from the seed and the weight."""

    divergence = None

    def __init__(self, order: Order, seconds: float) -> None:
        self._spec, self._pace, self._started = order.run.spec, seconds, time.time()
        self.trainer, self.rungs = SimpleNamespace(epoch=0.0), []

    def advance(self, until_epoch: int, seconds: float) -> bool:
        epoch = min(until_epoch, self.trainer.epoch + seconds / self._pace)
        time.sleep((epoch - self.trainer.epoch) * self._pace)
        self.trainer.epoch = epoch
        return epoch == until_epoch

    def checkpoint(self) -> bytes:
        return b""

    def outcome(self) -> tuple[RunOutcome, dict[str, bytes]]:
        weight = self._spec.weight
        scores = {"nmse": 0.01 * (1 + weight + self._spec.seed), "rms_corr": 1 / (1 + 10 * weight)}
        outcome = RunOutcome(
            status=Status.FINISHED,
            scores=scores | {"mean_nmse": 1.0},
            epochs=1,
            started=self._started,
            ended=time.time(),
        )
        return outcome, {}


def drive(out: Path, given: argparse.Namespace) -> int:
    import numpy as np

    from studyrunner import load_runs
    from studyrunner.commands import planning
    from studyrunner.commands.establish import establish
    from studyrunner.execution import node
    from studyrunner.execution.artifacts import ArtifactStore
    from studyrunner.execution.progress import ProgressTracker
    from studyrunner.execution.tuning import Tuning
    from studyrunner.search.ledger import Ledger
    from studyrunner.store.folder import StudyFolder

    class Sleeper(Worker):
        _device = "none"

        def _start(self) -> Any:
            self._saved = time.monotonic()
            return Sleep(self._order, given.seconds)

    search = {"points": given.runs // 4, "seeds": 4, "halving": False, "sampler": given.sampler}
    settings = {"data": {"builtin": "travelling_front"}, "search": search}
    study, document = planning.read_study(settings, ["training.epochs=1"])
    plan = planning.make_plan(study, document, None, shrink=False)
    folder = establish(StudyFolder(out), plan.space, plan.snapshots, out, None)
    cluster, me, marks = planning.read_cluster({"dashboard": False}), psutil.Process(), {}
    node.start_head(cluster, "127.0.0.1", given.slots)
    ledger, artifacts = Ledger(folder, 0), ArtifactStore(out, out, 0)

    def order(run: Any, request: dict[str, float]) -> Order:
        marks[len(ledger.table.results)] = time.process_time(), me.memory_info().rss
        return Order(run, artifacts, out, request, 1e9, [])

    tracker = ProgressTracker(folder)
    tuning = Tuning(ledger, tracker, cluster, {"CPU": 1}, order, threading.Event(), None)
    gc.freeze()  # as the driver does
    tuning.run(Sleeper)

    # Between the moments when every slot has begun its first run and when the last run begins.
    runs = load_runs(out).sort_values("started")
    moments = np.concatenate([runs.started, runs.ended])
    at_once = np.repeat([1, -1], len(runs))[moments.argsort()].cumsum()
    first, last = np.sort(moments)[(at_once >= 0.95 * at_once.max()).argmax()], runs.started.max()
    spent = runs.ended.clip(first, last) - runs.started.clip(first, last)
    busy = spent.sum() / (last - first) / given.slots
    print(
        f"{at_once.max()} of {given.slots} slots filled after {first - runs.started.min():.0f} s, "
        f"then {busy:.1%} busy: {given.seconds * (1 / busy - 1):.3f} s of a slot lost per run"
    )
    for done in sorted({min(200, max(marks)), max(marks)}):
        before, now = (min(marks, key=lambda n: abs(n - at)) for at in (done - 150, done))
        each = (marks[now][0] - marks[before][0]) / (now - before)
        print(f"at run {now}: {1e3 * each:.0f} ms of the driver per run, {marks[now][1] >> 20} MB")
    print(f"the driver's largest memory: {max(memory for _, memory in marks.values()) >> 20} MB")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=2)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=1, help="that a run sleeps")
    parser.add_argument("--sampler", default="tpe")
    parser.add_argument("--driver-in", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.driver_in:
        child.serve(lambda: drive(given.driver_in, given))
    with environment.private_home() as home:
        env = environment.for_new_cluster(home, several_nodes=False)
        env["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).parent.parent}"
        arguments = [*sys.argv[1:], "--driver-in", str(home / "study")]
        with child.spawn("benchmarks.orchestration", arguments, env, None) as driver:
            code = driver.wait()
    raise SystemExit(code)
