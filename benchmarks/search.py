"""The share of a full grid's hypervolume that each kind of search finds in a third of its epochs.

The grid is trained once, with the scores at every rung. The searches are then replayed on those
results through the product's own ledger, sampler and halving, two runs at a time.
"""

import argparse
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import studyrunner
from studyrunner import planning
from studyrunner.analysis import ranking
from studyrunner.establish import establish
from studyrunner.folder import StudyFolder
from studyrunner.goal import Goal
from studyrunner.search.schedule import Schedule
from studyrunner.table import Row

STUDY = Path(__file__).parent / "studies" / "search.yaml"
POINTS, SLOTS = 72, 2


def hypervolume(rows: list[Row], rule: Goal) -> float:
    """Of the points with every seed, in log nmse and rms_corr, each up to 1.

    As in the rule for the recommended run, correlations under the threshold are equally good.
    """
    points = ranking.points_table(pd.DataFrame(rows), rule)
    points = points[points.eligible & (points.finished == rule.seeds)].sort_values("nmse")
    widths = np.diff(np.log10(points.nmse.clip(upper=1)), append=0)
    return float(widths @ (1 - points.rms_corr.clip(lower=rule.correlation).cummin()))


def key(row: Row) -> tuple[Any, ...]:
    return row["model"], row["latent_dim"], row["weight"], row["seed"]


def replay(known: dict[Any, Row], overrides: list[str], budget: float) -> list[Row]:
    """The rows of the runs that end within `budget` epochs."""
    study, document = planning.read_study(STUDY, [f"search.points={POINTS}", *overrides])
    plan = planning.make_plan(study, document, None, shrink=False)
    with tempfile.TemporaryDirectory() as out:
        folder = establish(StudyFolder(out), plan.space, plan.snapshots, document.folder, None)
        schedule, rows, running = Schedule(folder, plan.space, 0), [], deque[Any]()
        while True:
            while len(running) < SLOTS and (run := schedule.next_run()):
                running.append(run)
            if not running:
                return rows
            run = running.popleft()
            row = known[key(run.row)] | run.row
            row["rungs"] = row["rungs"][: len(run.rungs)]
            for passed, (epoch, scores) in enumerate(zip(run.rungs, row["rungs"], strict=False)):
                if schedule.reason_to_stop(run, epoch, scores):
                    rungs = row["rungs"][: passed + 1]
                    row |= scores | {"status": "stopped", "epochs": epoch, "rungs": rungs}
                    break
            if (budget := budget - row["epochs"]) < 0:
                return rows
            schedule.record(row)
            rows.append(row)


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
    known, whole = {key(row): row for row in grid}, hypervolume(grid, results.rule)
    for sampler, halving in (("tpe", True), ("tpe", False), ("random", True), ("random", False)):
        kind, shares = [f"search.sampler={sampler}", f"search.halving={halving}"], []
        for seed in range(given.seeds):
            rows = replay(known, [*kind, f"search.seed={seed}"], results.runs.epochs.sum() / 3)
            shares.append(hypervolume(rows, results.rule) / whole)
        print(
            f"{' '.join(kind)}: {np.mean(shares):.1%} on average, {min(shares):.1%} at worst; "
            f"{np.sum(np.array(shares) >= 0.99)} of {given.seeds} seeds reach 99%"
        )
