"""The ledger of a study: which run comes next, and what each result leads to. No Ray."""

import itertools
import re
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from studyrunner.core.model_spec import is_custom
from studyrunner.search import halving
from studyrunner.search.dimension import Point, identity
from studyrunner.search.goal import Goal
from studyrunner.search.journal import Journal
from studyrunner.search.run import Run
from studyrunner.search.sampler import Sampler
from studyrunner.search.space import Space
from studyrunner.search.standing import Standing, by_point, has_newer_runs
from studyrunner.store.folder import FORMAT_VERSION, StudyFolder
from studyrunner.store.table import Row, RunTable


@dataclass
class _Entry:
    number: int
    point: Point
    promoted: bool | None  # whether it gets every seed; None until its first has ended


class Ledger:
    def __init__(self, folder: StudyFolder, space: Space, retries: int) -> None:
        space = space.keeping(folder.manifest.get("kept_epochs", {}))
        self._folder, self.space, self._retries = folder, space, retries
        search = space.study.search
        self._seeds = search.seeds
        self.halves = search.halving and search.sampler != "grid"
        self._goal = Goal.of(folder)
        self._judge = halving.Judge(self._goal, space.objectives if search.objectives else ())
        self._entries = {record["number"]: _Entry(**record) for record in folder.points()}
        self._tried = {identity(entry.point) for entry in self._entries.values()}
        self._starts = {identity(point): point for point in space.starts}
        self._new_starts = deque(p for key, p in self._starts.items() if key not in self._tried)
        self._planned = space.planned([entry.point for entry in self._entries.values()])
        self._typical_epochs = float(np.mean([point["epochs"] for point in space.largest()]))
        self._sampler = Sampler(space, self._goal, len(self._entries))
        self._journal = Journal.anew_at(folder.journal, space)

        self.table = RunTable(folder, fresh=True)
        for run_id, row in list(self.table.rows.items()):
            if row["status"] == "failed":  # the machine's fault, so it is tried again
                folder.result(run_id).unlink()
                del self.table.rows[run_id]
            else:
                folder.checkpoint(run_id).unlink(missing_ok=True)
        self._peers: dict[int, dict[int, halving.Costs]] = defaultdict(dict)  # by rung and point
        self._queue: deque[Run] = deque()
        self.running: dict[str, Run] = {}
        self.attempts: Counter[str] = Counter()
        self._owed: Counter[int] = Counter()
        self._resume()
        self.table.write()

    def _resume(self) -> None:
        """Points whose runs an earlier release aligned take no further part in the search."""
        rows = by_point(self.table.rows.values())
        aligned = {number for number, own in rows.items() if any(row["aligned"] for row in own)}
        for number in sorted(rows.keys() - aligned):
            for row in rows[number]:
                self._note_peers(row)
        for number, entry in self._entries.items():
            if number not in aligned:
                self._advance(entry)
        old = [entry for number, entry in self._entries.items() if number in aligned]
        unfinished = [e for e in old if len(rows[e.number]) < self._seeds and self._in_full(e)]
        extended = bool(unfinished or not self.done or has_newer_runs(self.table.rows.values()))
        standings = {n: Standing.of(own, self.space.objectives) for n, own in rows.items()}
        for entry in old:
            standing = standings[entry.number]
            self._journal.settle(
                entry.number, entry.point, standing, aligned=True, counts=not extended
            )
        if old and extended:
            contenders = self._accurate(standings)
            self._train_again([e for e in old if e in unfinished or e.number in contenders])

    def _accurate(self, standings: dict[int, Standing]) -> set[int]:
        """The points whose error lets them win. Alignment left errors as they were."""
        scores = {n: own.scores for n, own in standings.items() if own.status == "finished"}
        error = self._goal.error
        best = min(scores.values(), key=lambda own: own[error], default={})
        return {
            number
            for number, own in scores.items()
            if own[error] <= self._goal.error_factor * best[error]
        }

    def _train_again(self, aligned: list[_Entry]) -> None:
        """As new points with all their seeds, unless an earlier launch has drawn them again."""
        drawn = Counter(identity(entry.point) for entry in self._entries.values())
        for entry in aligned:
            if drawn[identity(entry.point)] == 1:
                self._add(entry.point, promoted=True)

    def _add(self, point: Point, promoted: bool | None = None) -> None:
        """Under the lowest free number: that of a point whose file was lost is used again."""
        number = next(n for n in itertools.count() if n not in self._entries)
        self._tried.add(identity(point))
        self._entries[number] = entry = _Entry(number, point, promoted)
        self._folder.save_point(vars(entry))
        self._advance(entry)

    @property
    def done(self) -> bool:
        return not (self._queue or self.running or self.unsampled)

    @property
    def may_halve(self) -> bool:
        return self.halves and self._planned > max(halving.FEWEST_PEERS, len(self._starts))

    @property
    def unsampled(self) -> int:
        return self._planned - len(self._tried)

    def next_run(self) -> Run | None:
        while not self._queue and self.unsampled:
            point = (
                self._new_starts.popleft() if self._new_starts else self._sampler.ask(self._tried)
            )
            if point is None:
                self._planned = len(self._tried)
                break
            self._add(point)
        if not self._queue:
            return None
        run = self._queue.popleft()
        self.running[run.id] = run
        return run

    def reason_to_stop(self, run: Run, epoch: float, scores: Row) -> str | None:
        """Judge a run at a rung."""
        rung, entry = run.rungs.index(round(epoch)), self._entries[run.row["point"]]
        peers = [costs for number, costs in self._peers[rung].items() if number != entry.number]
        self._peers[rung][entry.number] = self._judge.costs(scores)
        if self._in_full(entry) or self._judge.promising(scores, peers, final=False):
            return None
        return f"clearly behind its peers after {round(epoch)} of {run.spec.epochs} epochs"

    def record(self, row: Row) -> None:
        """Take note of a result that is in the study folder."""
        del self.running[row["run_id"]]
        self.table.add(row)
        self._note_peers(row)
        self._owed[row["point"]] -= 1
        if not self._owed[row["point"]]:
            self._advance(self._entries[row["point"]])

    def fail(self, run: Run, cause: str) -> None:
        if (row := self._folder.read_result(run.id)) is not None:  # it died after its last write
            self.record(row)
        elif self.attempts[run.id] < self._retries:
            self.attempts[run.id] += 1
            self._queue.appendleft(self.running.pop(run.id))
        else:
            row = run.row | {"status": "failed", "reason": cause}
            self._folder.save_result(row)
            self.record(row)

    def _protected(self, entry: _Entry) -> bool:
        """Starting points give whole curves, and the first points have too few peers."""
        early = entry.number < halving.FEWEST_PEERS
        return early or not self.halves or identity(entry.point) in self._starts

    def _in_full(self, entry: _Entry) -> bool:
        """Whether it is trained to the end, with every seed."""
        return bool(entry.promoted) or self._protected(entry)

    def _note_peers(self, row: Row) -> None:
        if row["seed"] == 0:
            for rung, scores in enumerate(row.get("rungs") or ()):
                self._peers[rung][row["point"]] = self._judge.costs(scores)
            if row["status"] in ("finished", "collapsed"):
                self._peers[-1][row["point"]] = self._judge.costs(row)

    def _advance(self, entry: _Entry) -> None:
        """Queue the runs that a point is owed; tell Optuna of it once it is owed none."""
        runs = [self._run(entry, seed) for seed in range(self._seeds)]
        first = self.table.rows.get(runs[0].id)
        if (
            entry.promoted is None
            and not self._protected(entry)
            and first
            and first["status"] != "failed"
        ):
            peers = [costs for n, costs in self._peers[-1].items() if n != entry.number]
            entry.promoted = first["status"] == "finished" and self._judge.promising(
                first, peers, final=True
            )
            self._folder.save_point(vars(entry))
        if not self._in_full(entry):
            runs = runs[:1]
        elif first and first["status"] == "stopped":  # halving was switched off since
            self._folder.result(first["run_id"]).unlink()
            del self.table.rows[first["run_id"]]
        missing = [run for run in runs if run.id not in self.table.rows]
        model = entry.point["model"]
        if is_custom(model) and model not in self.space.study.search.models:
            missing = []  # only the study file may name code to import, never the folder
        self._owed[entry.number] = len(missing)
        self._queue.extend(missing)
        if not missing:
            rows = [self.table.rows[run.id] for run in runs if run.id in self.table.rows]
            standing = Standing.of(rows, self.space.objectives)
            self._sampler.tell(entry.point, standing)
            self._journal.settle(entry.number, entry.point, standing)

    def _run(self, entry: _Entry, seed: int) -> Run:
        point, spec = entry.point, self.space.run_spec(entry.point, seed)
        model = re.sub(r"\W", "_", point["model"].rsplit(":", 1)[-1])
        run_id = f"p{entry.number:04d}-{model}-m{point['latent_dim']}-s{seed}"
        row: dict[str, Any] = {"run_id": run_id, "point": entry.number, "seed": seed, **point}
        row["planned_epochs"] = row.pop("epochs")
        row["applied_weight"] = spec.weight if "weight" in point else None
        row |= {"format_version": FORMAT_VERSION, "aligned": False}
        rungs = halving.rung_epochs(spec.epochs) if self.halves and seed == 0 else []
        return Run(run_id, row, spec, rungs)

    def work_left(self) -> tuple[float, float]:
        """Runs and epochs yet to start, were every point trained in full."""
        runs, epochs = float(len(self._queue)), float(sum(run.spec.epochs for run in self._queue))
        later = self.unsampled * self._seeds
        for run in self.running.values():
            entry = self._entries[run.row["point"]]
            later += (self._seeds - 1) * (entry.promoted is None and not self._protected(entry))
        return runs + later, epochs + later * self._typical_epochs
