"""What a launch and `status` print. Live on a terminal; plain lines anywhere else."""

import contextlib
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from studyrunner.core.errors import size_text
from studyrunner.core.wording import counted, duration
from studyrunner.search.older_epochs import kept_epochs
from studyrunner.store.folder import StudyFolder
from studyrunner.store.progress import Progress, State
from studyrunner.store.results import Status

if TYPE_CHECKING:
    from rich.live import Live

    from studyrunner.analysis.results import Results
    from studyrunner.commands.planning import Plan

_LONG = 2 * 3600  # seconds, from which a study on CPUs earns a warning
_LINE_EVERY, _LINE_REST = 60, 5  # seconds between plain lines: at most, and at least
_SILENCE = 1.5  # seconds
_RUNS_SHOWN = 8


def progress_line(progress: Progress) -> str:
    most = "at most " if progress.at_most and progress.done < progress.total else ""
    line = f"{progress.done:,} of {most}{progress.total:,} runs done"
    trouble = [
        f"{n:,} {status}" for status, n in progress.statuses.items() if status != Status.FINISHED
    ]
    line += f" ({', '.join(trouble)})" if trouble else ""
    if progress.state == State.RUNNING:
        line += f", {len(progress.running)} running"
        if progress.seconds_left is not None:
            line += f", about {duration(progress.seconds_left)} left"
    return line


class Console:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._live: Live | None = None
        self._said: set[str] = set()
        self._last: tuple[float, object] = (0, None)

    def say(self, text: str) -> None:
        if self._live:
            self._live.console.print(
                text, markup=False, highlight=False, emoji=False, soft_wrap=True
            )
        elif not self._quiet:
            print("".join(c if c.isprintable() or c == "\n" else " " for c in text), flush=True)

    @contextlib.contextmanager
    def working(self, what: str) -> Iterator[None]:
        """Says what is going on, and for how long, unless it is over in a moment."""
        ended, began = threading.Event(), time.monotonic()

        def tell() -> None:
            pause, spent = _SILENCE, ""
            while not ended.wait(pause):
                self.say(f"{what}{spent} ...")
                pause = min(4 * pause, _LINE_EVERY)
                spent = f", for {duration(time.monotonic() - began + pause)} now"

        threading.Thread(target=tell, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _once(self, text: str, key: str = "") -> None:
        if (key or text) not in self._said:
            self._said.add(key or text)
            self.say(text)

    def table(self, rows: list[list[str]]) -> None:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows if rows[1:] else ():
            self.say("  " + "  ".join(map(str.ljust, row, widths)).rstrip())

    @staticmethod
    def command(name: str, folder: StudyFolder) -> str:
        return shlex.join(["studyrunner", name, str(folder.path)])

    def plan(self, plan: "Plan", folder: StudyFolder) -> None:
        space, description = plan.space, plan.snapshots.description
        if folder.exists and folder.manifest.fingerprint == description.fingerprint:
            space = space.changed(older_epochs=kept_epochs(folder))
        search, points = space.study.search, space.planned()
        epochs = " or ".join(map(str, sorted({point.epochs for point in space.largest()})))
        recipes = sorted({point.settings["recipe"] for point in space.largest()})
        runs = f"{counted(points, 'point')} × {counted(search.seeds, 'seed')}"
        objectives = ", ".join(space.objectives)
        stand_in = " (a synthetic stand-in; `studyrunner inspect FILE` shows how to use yours)"
        lines = {
            "Study": f"{space.study.name}, in {folder.path}",
            "Data": f"{description.origin}{stand_in if description.synthetic else ''}",
            "Fields": f"{', '.join(description.fields)} on {description.geometry}",
            "Split": description.split_text(),
            "Network": str(space.networks),
            "Search": f"{', '.join(search.models) or 'pod'} by {search.sampler}, on {objectives}",
            "Runs": f"{runs} = {counted(points * search.seeds, 'run')}",
            "Training": f"{' or '.join(recipes)} recipe, {epochs} epochs" if recipes else "none",
        }
        if plan.shrunk is not None:
            lines["Quick"] = "; ".join(plan.shrunk) or "nothing needed shrinking"
        for name, line in lines.items():
            self.say(f"{name:<9}{line}")
        for note in (*description.notes, *(f"Skipping points: {why}." for why in space.skipped)):
            self.say(f"{'Note':<9}{note}")

    def estimate(self, plan: "Plan", core_seconds: float, cores: int) -> None:
        data = size_text(plan.snapshots.samples.values.nbytes)
        self.say(
            f"{'Memory':<9}about {size_text(plan.memory_per_run)} per run; {data} of data, mapped "
            "once per node"
        )
        self.say(
            f"{'Time':<9}about {duration(core_seconds / cores)} on {cores} cores like this one, "
            "if its later points cost what its first ones do"
        )

    def progress(self, progress: Progress, folder: StudyFolder) -> None:
        if progress.state == State.STARTING:
            self._once("Starting Ray and the workers ...")
        if progress.state != State.RUNNING or self._quiet:
            return
        self._once(f"{'Slots':<9}{progress.slots}, each with {progress.per_run}")
        if progress.dashboard:
            token = f" (its token is in {progress.token})" if progress.token else ""
            self._once(f"{'Ray':<9}dashboard at {progress.dashboard}{token}")
        for note in progress.notes:
            self._once(f"{'Note':<9}{note}")
        if (progress.seconds_left or 0) > _LONG and not progress.gpu:
            self._once(
                "This study will take hours on these CPUs. Ctrl-C stops it without loss; --quick "
                "tries it in minutes, and --cluster runs it elsewhere."
            )
        if sys.stdout.isatty():
            self._draw(progress)
            return
        waited, mark = (
            time.monotonic() - self._last[0],
            (progress.done, progress.seconds_left is not None),
        )
        first_estimate = mark[1] and "estimate" not in self._said
        if first_estimate or (
            mark[1] and waited > (_LINE_REST if mark != self._last[1] else _LINE_EVERY)
        ):
            self._said.add("estimate")
            self._last = time.monotonic(), mark
            self.say(progress_line(progress))

    def _draw(self, progress: Progress) -> None:
        from rich.console import Group
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        bars = Table.grid(padding=(0, 2))
        for run in progress.running[:_RUNS_SHOWN]:
            bar = ProgressBar(run.epochs, run.epoch, width=30)
            bars.add_row(Text(f"  {run.run_id}"), bar, f"epoch {int(run.epoch)} of {run.epochs}")
        if self._live is None:
            self._live = Live(transient=True, auto_refresh=False)
            self._live.start()
        self._live.update(Group(Text(progress_line(progress)), bars), refresh=True)

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def standings(self, results: "Results") -> None:
        from studyrunner.analysis import tables

        shown = tables.by_latents(results), tables.leading_points(results, 3)
        for rows in (*shown, tables.troubles(results)):
            if rows[1:]:
                self.say("")
                self.table(rows)
        self.say("")
        self.say("\n".join(results.answer))

    def summary(self, results: "Results", state: State) -> None:
        self.say(progress_line(results.folder.read_progress()))
        if state == State.OUT_OF_TIME:
            self.say(
                "The time budget is spent. Raise search.time_budget and launch again to go on."
            )
        self.standings(results)
        self.say(f"\nReport: {results.folder.report}")
