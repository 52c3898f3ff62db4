"""`status`: where a study stands, from its folder alone."""

import time
from pathlib import Path

from studyrunner.analysis.results import Results
from studyrunner.commands.console import Console, progress_line
from studyrunner.core.wording import counted
from studyrunner.execution import backends
from studyrunner.store.progress import State

_SILENCE = 120  # seconds after which a driver on another node, whose lock may not show, is gone
_RUNS_SHOWN = 20


def state_of(results: Results) -> str:
    """In words."""
    folder = results.folder
    progress, job = folder.read_progress(), backends.queued_job(folder)
    heard = time.time() - progress.updated < _SILENCE
    if folder.in_use or (job and heard and progress.state == State.RUNNING):
        return State.RUNNING
    if job:
        return f"waiting in {job.scheduler}'s queue as job {job.id}"
    if progress.state.is_final:
        return progress.state
    cause = f" ({progress.error})" if progress.error else ""
    return f"stopped{cause}; repeat the launch command to resume it"


def show_status(path: str | Path) -> None:
    results, console = Results(path), Console()
    state, progress = state_of(results), results.folder.read_progress()
    console.say(f"{results.name}: {state}")
    for note in progress.notes:
        console.say(f"Note: {note}")
    if state == progress.state == State.RUNNING:
        console.say(progress_line(progress))
        for run in progress.running[:_RUNS_SHOWN]:
            console.say(f"  {run.run_id}: epoch {int(run.epoch)} of {run.epochs}")
    else:
        counts = ", ".join(
            f"{n:,} {status}" for status, n in results.runs.status.value_counts().items()
        )
        planned = results.folder.manifest.planned_points
        console.say(
            f"{counted(len(results.runs), 'run')} of {results.points_tried:,} points, out of "
            f"{planned:,}: {counts or 'none yet'}"
        )
    console.standings(results)
