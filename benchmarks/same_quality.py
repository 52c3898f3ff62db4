"""How much sooner the default recipe reaches what the paper's recipe reaches in its full length.

Both studies are real, and are kept under --out. The hand-written study would take hours, so its
time is that of one epoch, measured here, times the paper's epochs. It is given a free start and
perfectly filled cores; studyrunner's time is the wall-clock time of the whole command.
"""

import argparse
from pathlib import Path

import pandas as pd
import torch

import studyrunner
from benchmarks.epochs import by_hand
from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner.commands import planning
from studyrunner.core import machine

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path, help="one of benchmarks/studies")
    parser.add_argument("--set", action="append", default=[], help="for both recipes")
    parser.add_argument("--epochs", type=int, help="of the fast recipe; default: its own")
    parser.add_argument("--out", type=Path, default=Path("studies"))
    parser.add_argument("--fast-only", action="store_true", help="do not train the paper's recipe")
    given = parser.parse_args()
    slow, fast = (given.out / f"{given.study.stem}-{n}" for n in ("paper", given.epochs or "fast"))
    if fast.exists():
        raise SystemExit(f"{fast} exists, so it would not be trained and timed. Remove it.")
    settings = [*given.set, "training.recipe=paper"]
    if not given.fast_only:
        studyrunner.launch(given.study, slow, overrides=settings, quiet=True)
    plan = planning.make_plan(*planning.read_study(given.study, settings), None, shrink=False)

    shorter = [f"training.epochs={given.epochs}"] if given.epochs else []
    with scratch():
        options = [f"--set={setting}" for setting in (*given.set, *shorter)]
        ours = timed(*STUDYRUNNER, "launch", given.study, "--out", fast, *options).seconds

    runs = pd.concat(
        {path.name: studyrunner.load_runs(path) for path in (slow, fast) if path.exists()}
    )
    by_model = runs.groupby(["model", runs.index.get_level_values(0)])
    print(by_model[["nmse", "det_r", "needed"]].agg(["mean", "min", "max"]).round(4).to_string())
    print(f"studyrunner: {ours:.0f} s")
    torch.set_num_threads(1)
    spec, count = plan.largest[0], len(runs.loc[fast.name])
    for name in ("plain", "expert"):
        epoch = by_hand(spec, plan.snapshots.samples, "cpu", expert=name == "expert")
        theirs = epoch * spec.epochs * count / machine.cpus()
        print(f"{name}: {theirs:.0f} s, {theirs / ours:.1f} times as long")
