"""`status`: where a study stands, from its folder alone."""

import time
from pathlib import Path

from studyrunner.analysis.results import Results
from studyrunner.commands.console import Console, progress_line
from studyrunner.core.wording import counted
from studyrunner.execution import slurm

_SILENCE = 120  # seconds after which a driver on another node, whose lock may not show, is gone


def state_of(results: Results) -> str:
    folder = results.folder
    progress, job = folder.optional("progress.json"), slurm.queued_job(folder)
    state = str(progress.get("state", "starting"))
    heard = time.time() - progress.get("updated", 0) < _SILENCE
    if folder.in_use or (job and heard and state == "running"):
        return "running"
    if job:
        return f"waiting in SLURM's queue as job {job}"
    if state in ("done", "out of time"):
        return state
    cause = "" if state in ("starting", "running", "interrupted") else f" ({state})"
    return f"stopped{cause}; repeat the launch command to resume it"


def show_status(path: str | Path) -> None:
    results, console = Results(path), Console()
    state, progress = state_of(results), results.folder.optional("progress.json")
    console.say(f"{results.name}: {state}")
    for note in progress.get("notes", ()):
        console.say(f"Note: {note}")
    if state == "running" and progress.get("state") == "running":
        console.say(progress_line(progress))
        for run in progress["running"][:20]:
            console.say(f"  {run['run_id']}: epoch {int(run['epoch'])} of {run['epochs']}")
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
