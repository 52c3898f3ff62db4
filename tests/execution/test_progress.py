import json
import shutil

import pytest

from studyrunner.analysis.results import Results
from studyrunner.commands.console import progress_line
from studyrunner.commands.status import state_of
from studyrunner.execution.progress import ProgressTracker
from studyrunner.execution.worker import Report
from studyrunner.store.progress import Progress, RunProgress, State
from studyrunner.store.results import Status
from tests.support import ROOT, opened, write_study

REPEAT = "; repeat the launch command to resume it"


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ({"state": "done"}, "done"),
        ({"state": "out of time"}, "out of time"),
        ({}, f"stopped{REPEAT}"),
        ({"state": "running", "a_later_key": 1}, f"stopped{REPEAT}"),
        ({"state": "no node is left."}, f"stopped (no node is left.){REPEAT}"),
        ({"state": "failed", "error": "done"}, f"stopped (done){REPEAT}"),
    ],
)
def test_status_reads_the_progress_of_every_format(tmp_path, written, words):
    out = shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "out")
    (out / "progress.json").write_text(json.dumps(written))
    assert state_of(Results(out)) == words


def test_progress_comes_back_from_its_file_as_it_was():
    progress = Progress(
        state=State.RUNNING,
        done=3,
        total=9,
        statuses={Status.FINISHED: 2, Status.DIVERGED: 1},
        running=[RunProgress("p0003-uae-m2-s0", epoch=1.5, epochs=8)],
    )
    read = Progress.from_plain(json.loads(json.dumps(progress.plain())))
    assert (read, read.state is State.RUNNING) == (progress, True)
    assert progress_line(read) == "3 of 9 runs done (1 diverged), 1 running"


def test_the_time_left_goes_by_each_networks_own_pace_after_its_warm_up(tmp_path):
    study = write_study(tmp_path, {"seeds": 3}, {"epochs": 100}, network=["modal", "ditching"])
    folder, _, ledger = opened(study, tmp_path / "out")
    tracker, runs = ProgressTracker(folder), [ledger.next_run() for _ in range(4)]
    tracker.progress.slots = 1
    quick, slow = runs[0], runs[3]
    for run in (quick, slow):
        tracker.advance(run, Report(worker=object()))
        tracker.advance(run, Report(epoch=0.01, trained=0.01, training_seconds=5))
    tracker.count(ledger)
    assert tracker.progress.seconds_left is None
    tracker.advance(quick, Report(epoch=50, trained=50, training_seconds=1))
    tracker.count(ledger)
    assert tracker.progress.seconds_left is None
    tracker.advance(slow, Report(epoch=1, trained=1, training_seconds=2))
    tracker.count(ledger)
    assert (tracker.progress.total, tracker.progress.seconds_left) == (6, 250 / 50 + 299 * 2)
