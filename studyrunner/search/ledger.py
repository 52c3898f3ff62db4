"""The ledger of a study: which run comes next, and what each result leads to. No Ray."""

import itertools
from collections import Counter, defaultdict, deque

from studyrunner.core.families import is_custom
from studyrunner.search import halving
from studyrunner.search.goal import Goal
from studyrunner.search.guide import Advice, Guide
from studyrunner.search.journal import Journal
from studyrunner.search.run import Run, run_id
from studyrunner.search.sampler import Sampler
from studyrunner.search.space import Space
from studyrunner.search.standing import Standing, by_point, has_newer_runs
from studyrunner.search.workload import Work, further_seeds, undrawn_work
from studyrunner.store.folder import StudyFolder
from studyrunner.store.points import Point, PointRecord
from studyrunner.store.results import TRAINED, Assessment, RunOutcome, RunResult, Status
from studyrunner.store.runs import RunTable


class Ledger:
    def __init__(self, folder: StudyFolder, retries: int) -> None:
        space = Space.of(folder)
        self._folder, self.space, self._retries = folder, space, retries
        search = space.study.search
        self._seeds = search.seeds
        self.halves = search.halving and search.sampler != "grid"
        self._goal = Goal.of(folder)
        self._judge = halving.Judge(self._goal, space.objectives if search.objectives else ())
        self._entries = {record.number: record for record in folder.points()}
        self._tried = {entry.point.identity for entry in self._entries.values()}
        self._starts = {point.identity: point for point in space.starts}
        self._new_starts = deque(p for key, p in self._starts.items() if key not in self._tried)
        self._planned = space.planned([entry.point for entry in self._entries.values()])
        self._sampler = Sampler(space, self._goal, len(self._entries))
        self._guide = Guide(space, self._goal)
        self._journal = Journal.anew_at(folder.journal, space)

        self.table = RunTable(folder, fresh=True)
        for each, result in list(self.table.results.items()):
            if result.status == Status.FAILED:  # the machine's fault, so it is tried again
                self.table.discard(each)
            else:
                folder.checkpoint(each).unlink(missing_ok=True)
        self._peers: dict[int, dict[int, halving.Costs]] = defaultdict(dict)  # by rung and point
        self._queue: deque[Run] = deque()
        self.running: dict[str, Run] = {}
        self._attempts: Counter[str] = Counter()
        self._owed: Counter[int] = Counter()
        self._resume()
        self.table.write()

    def _resume(self) -> None:
        """Points whose runs an earlier release aligned take no further part in the search."""
        results = by_point(self.table.results.values())
        aligned = {
            number for number, own in results.items() if any(result.aligned for result in own)
        }
        for number in sorted(results.keys() - aligned):
            for result in results[number]:
                self._note_peers(result)
        for number, entry in self._entries.items():
            if number not in aligned:
                self._advance(entry)
        old = [entry for number, entry in self._entries.items() if number in aligned]
        unfinished = [e for e in old if len(results[e.number]) < self._seeds and self._in_full(e)]
        extended = bool(unfinished or not self.done or has_newer_runs(self.table.results.values()))
        standings = {n: Standing.of(own, self.space.objectives) for n, own in results.items()}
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
        scores = {n: own.scores for n, own in standings.items() if own.status == Status.FINISHED}
        error = self._goal.error
        best = min(scores.values(), key=lambda own: own[error], default={})
        return {
            number
            for number, own in scores.items()
            if own[error] <= self._goal.error_factor * best[error]
        }

    def _train_again(self, aligned: list[PointRecord]) -> None:
        """As new points with all their seeds, unless an earlier launch has drawn them again."""
        drawn = Counter(entry.point.identity for entry in self._entries.values())
        for entry in aligned:
            if drawn[entry.point.identity] == 1:
                self._add(entry.point, promoted=True)

    def _add(self, point: Point, promoted: bool | None = None) -> None:
        """Under the lowest free number: that of a point whose file was lost is used again."""
        number = next(n for n in itertools.count() if n not in self._entries)
        self._tried.add(point.identity)
        self._entries[number] = entry = PointRecord(number, point, promoted)
        self._folder.save_point(entry)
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
            if not self._add_next_point():
                break
        if not self._queue:
            return None
        run = self._queue.popleft()
        self.running[run.id] = run
        return run

    def _add_next_point(self) -> bool:
        """False if there is none left, or none until the runs at work have ended."""
        advice = self._guide.advice()
        advised = self._advised(advice)
        if advised and self.unsampled > len(self._new_starts):
            self._add(advised[0], promoted=True)
        elif self._new_starts:
            self._add(self._new_starts.popleft())
        elif not advice.final and self.running:
            return False
        else:
            size = advice.sizes[len(self._tried) % len(advice.sizes)] if advice.sizes else None
            if point := self._sampler.ask(self._tried, size):
                self._add(point)
            else:
                self._planned = len(self._tried)
        return True

    def _advised(self, advice: Advice) -> list[Point]:
        """Those of the guide's points that would not be trained otherwise."""
        new = {
            point.identity: point for point in advice.points if point.identity not in self._tried
        }
        return [point for identity, point in new.items() if identity not in self._starts]

    def reason_to_stop(self, run: Run, epoch: float, scores: Assessment) -> str | None:
        """Judge a run at a rung."""
        rung, entry = run.rungs.index(round(epoch)), self._entries[run.point_number]
        latents = run.point.latents
        peers = [costs for number, costs in self._peers[rung].items() if number != entry.number]
        self._peers[rung][entry.number] = self._judge.costs(scores, latents)
        if self._in_full(entry) or self._judge.promising(scores, latents, peers, final=False):
            return None
        return f"clearly behind its peers after {round(epoch)} of {run.spec.epochs} epochs"

    def record(self, result: RunResult) -> None:
        """Take note of a result that is in the study folder."""
        del self.running[result.run_id]
        self.table.add(result)
        self._note_peers(result)
        self._owed[result.point_number] -= 1
        if not self._owed[result.point_number]:
            self._advance(self._entries[result.point_number])

    def fail(self, run: Run, cause: str, *, own_fault: bool = True) -> bool:
        """Returns whether the run is given up. Only its own faults use up its retries."""
        if result := self._folder.read_result(run.id):  # it died after its last write
            self.record(result)
            return False
        if not own_fault or self._attempts[run.id] < self._retries:
            self._attempts[run.id] += int(own_fault)
            self._queue.appendleft(self.running.pop(run.id))
            return False
        result = run.result(RunOutcome(status=Status.FAILED, reason=cause))
        self._folder.save_result(result)
        self.record(result)
        return True

    def statuses(self) -> Counter[Status]:
        """How the runs have ended so far."""
        return Counter(result.status for result in self.table.results.values())

    def _protected(self, entry: PointRecord) -> bool:
        """Starting points give whole curves, and the first points have too few peers."""
        early = entry.number < halving.FEWEST_PEERS
        return early or not self.halves or entry.point.identity in self._starts

    def _in_full(self, entry: PointRecord) -> bool:
        """Whether it is trained to the end, with every seed."""
        return bool(entry.promoted) or self._protected(entry)

    def _note_peers(self, result: RunResult) -> None:
        if result.seed == 0:
            latents = result.point.latents
            for rung, scores in enumerate(result.rungs):
                self._peers[rung][result.point_number] = self._judge.costs(scores, latents)
            if result.status in TRAINED:
                self._peers[-1][result.point_number] = self._judge.costs(result, latents)

    def _advance(self, entry: PointRecord) -> None:
        """Queue the runs that a point is owed; tell Optuna of it once it is owed none."""
        ids = [run_id(entry.number, entry.point, seed) for seed in range(self._seeds)]
        first = self.table.results.get(ids[0])
        if (
            entry.promoted is None
            and not self._protected(entry)
            and first
            and first.status != Status.FAILED
        ):
            peers = [costs for n, costs in self._peers[-1].items() if n != entry.number]
            entry.promoted = first.status == Status.FINISHED and self._judge.promising(
                first, entry.point.latents, peers, final=True
            )
            self._folder.save_point(entry)
        if not self._in_full(entry):
            ids = ids[:1]
        elif first and first.status == Status.STOPPED:  # halving was switched off since
            self.table.discard(first.run_id)
        seeds = [seed for seed, each in enumerate(ids) if each not in self.table.results]
        missing = [self._run(entry, seed) for seed in seeds if self._is_named(entry.point)]
        self._owed[entry.number] = len(missing)
        self._queue.extend(missing)
        if not missing:
            results = [self.table.results[each] for each in ids if each in self.table.results]
            standing = Standing.of(results, self.space.objectives)
            self._sampler.tell(entry.point, standing)
            self._guide.tell(entry.point, standing, results, self._folder)
            self._journal.settle(entry.number, entry.point, standing)

    def _is_named(self, point: Point) -> bool:
        """Only the study file may name code to import, never the folder."""
        model_is = not is_custom(point.model) or point.model in self.space.study.search.models
        return model_is and (point.network is None or point.network in self.space.networks)

    def _run(self, entry: PointRecord, seed: int) -> Run:
        spec = self.space.run_spec(entry.point, seed)
        rungs = halving.rung_epochs(spec.epochs) if self.halves and seed == 0 else []
        return Run(entry.number, entry.point, spec, rungs)

    def work_left(self) -> list[Work]:
        """The runs that are yet to start."""
        work = [Work(run.point, 1, 1) for run in self._queue]
        for run in (*self._queue, *self.running.values()):
            entry = self._entries[run.point_number]
            if entry.promoted is None and not self._protected(entry):
                work.append(further_seeds(self.space, run.point))
        advice = self._guide.advice()
        known = [*self._new_starts, *self._advised(advice)]
        return work + undrawn_work(self.space, known, self.unsampled, advice, halves=self.may_halve)
