"""How near each kind of search comes to a full grid's answer, in a third of its epochs.

The grid is trained once, with the scores at every rung. The searches are then replayed on those
results through the product's own ledger, sampler and halving, two runs at a time.
"""

import argparse
import tempfile
from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

import studyrunner
from studyrunner.analysis import ranking
from studyrunner.commands import planning
from studyrunner.commands.establish import establish
from studyrunner.search.goal import Goal
from studyrunner.search.ledger import Ledger
from studyrunner.store.folder import StudyFolder
from studyrunner.store.points import Point
from studyrunner.store.results import Row, RunResult, Status

STUDY = Path(__file__).parent / "studies" / "search.yaml"
POINTS, SLOTS = 72, 2


def meets_the_goal(rows: list[Row], grid: pd.DataFrame, goal: Goal) -> bool:
    """Whether the search's recommendation is, by the whole grid's standard, as good as the grid's.

    That is: it passes the same rules, and needs at most half a latent more.
    """
    found = ranking.ranked(ranking.points_table(pd.DataFrame(rows), goal), goal).iloc[0]
    same = (grid.model == found.model) & (grid.latent_dim == found.latent_dim)
    own, best = (
        grid[same & (grid.weight == found.weight)].iloc[0],
        ranking.ranked(grid, goal).iloc[0],
    )
    return bool(own.cost // 1 <= best.cost // 1 and own.needed <= best.needed + 0.5)


def key(point: Point, seed: int) -> tuple[str, int]:
    return point.identity, seed


def replay(
    known: dict[tuple[str, int], RunResult], overrides: list[str], budget: float
) -> list[Row]:
    """The rows of the runs that end within `budget` epochs."""
    study, document = planning.read_study(STUDY, [f"search.points={POINTS}", *overrides])
    plan = planning.make_plan(study, document, None, shrink=False)
    with tempfile.TemporaryDirectory() as out:
        folder = establish(StudyFolder(out), plan.space, plan.snapshots, document.folder, None)
        ledger, rows, running = Ledger(folder, 0), [], deque[Any]()
        while True:
            while len(running) < SLOTS and (run := ledger.next_run()):
                running.append(run)
            if not running:
                return rows
            run = running.popleft()
            result = known[key(run.point, run.spec.seed)]
            rungs = result.rungs[: len(run.rungs)]
            result = replace(result, run_id=run.id, point_number=run.point_number, rungs=rungs)
            for passed, (epoch, rung) in enumerate(zip(run.rungs, rungs, strict=False), 1):
                if ledger.reason_to_stop(run, epoch, rung):
                    result = replace(
                        result,
                        status=Status.STOPPED,
                        scores=rung.scores,
                        epochs=epoch,
                        rungs=rungs[:passed],
                    )
                    break
            if (budget := budget - result.epochs) < 0:
                return rows
            ledger.record(result)
            rows.append(result.row())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("studies/search"), help="the grid's")
    parser.add_argument("--seeds", type=int, default=10, help="of the sampler")
    given = parser.parse_args()
    # Starting points run in full, and outside a grid they are scored at the rungs too.
    starts = "search.start=[{model: uae}, {model: oae}, {model: beta_vae}]"
    studyrunner.launch(STUDY, given.out, overrides=[starts], quiet=True)
    results = studyrunner.Results(given.out)
    grid = [results.folder.read_result(run_id) for run_id in results.runs.run_id]
    known = {key(result.point, result.seed): result for result in grid}
    for sampler, halving in (("tpe", True), ("tpe", False), ("random", True), ("random", False)):
        kind, hits = [f"search.sampler={sampler}", f"search.halving={halving}"], 0
        for seed in range(given.seeds):
            rows = replay(known, [*kind, f"search.seed={seed}"], results.runs.epochs.sum() / 3)
            hits += meets_the_goal(rows, results.points, results.rule)
        print(f"{' '.join(kind)}: as good as the grid's answer for {hits} of {given.seeds} seeds")
