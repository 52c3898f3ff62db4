"""Twelve UAE runs with m = 10, beside a hand-written study of 200 epochs on the paper's network.

The two sides train different networks: studyrunner takes its default, which is modal here.
"""

import argparse
import shlex
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from benchmarks.measure import STUDYRUNNER, scratch, timed
from benchmarks.study_speed import HANDWRITTEN
from studyrunner import load_runs
from studyrunner.execution import environment
from studyrunner.settings.document import dump

RUNS, EPOCHS = 12, 200


def crescents() -> NDArray[np.float32]:
    """Synthetic loads: a curved front's place, curvature, height and width vary."""
    factors = np.random.default_rng(0).random((4, 1422, 1, 1), np.float32)
    place, curvature, height, width = factors
    x, y = np.meshgrid(*[np.linspace(0, 1, 128, dtype=np.float32)] * 2, indexing="ij")
    front = 0.2 + 0.5 * place + (0.3 + 0.9 * curvature) * (y - 0.5) ** 2
    across = np.exp(-(((y - 0.5) / 0.35) ** 2))
    return (0.5 + height) * np.exp(-(((x - front) / (0.04 + 0.04 * width)) ** 2)) * across


def ours(home: Path, overrides: list[str]) -> float:
    study = {
        "data": {"path": "data.h5", "fields": "load", "axes": ["time", "x", "y"]},
        "search": {"seeds": RUNS, "model": {"uae": {"weight": 1}}, "latent_dim": 10},
    }
    (home / "study.yaml").write_text(dump(study))
    changes = [word for override in overrides for word in ("--set", override)]
    cost = timed(*STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out", *changes)
    runs = load_runs(home / "out")
    print(
        f"studyrunner: {cost.seconds:.1f} s, of which {runs.started.min() - cost.began:.1f} before "
        f"the first run and {cost.began + cost.seconds - runs.ended.max():.1f} after the last"
    )
    print(runs[["nmse", "det_r", "seconds"]].agg(["min", "mean", "max"]), flush=True)
    return cost.seconds


def by_hand(script: str, home: Path, runs: int) -> float:
    options = ["--points", "uae:1", "--seeds", str(runs), "--epochs", str(EPOCHS)]
    with environment.private_home() as private:
        env = environment.for_new_cluster(private, several_nodes=False)
        env = {name: value for name, value in env.items() if "TUNE_" not in name}
        began = time.monotonic()
        command = [sys.executable, *shlex.split(script), str(home / "data.h5"), *options]
        subprocess.run(command, env=env, check=True)
        return time.monotonic() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", default=HANDWRITTEN, help="called like handwritten.py")
    parser.add_argument("--runs", type=int, default=RUNS, help="by hand; fewer are extrapolated")
    parser.add_argument("--set", action="append", default=[], help="as for `launch`")
    given = parser.parse_args()
    with scratch() as home:
        with h5py.File(home / "data.h5", "w") as file:
            file["load"] = crescents()
        seconds = ours(home, given.set)
        if given.runs:
            theirs = by_hand(given.baseline, home, given.runs)
            print(f"by hand: {theirs:.0f} s for {given.runs} runs")
            print(f"{theirs * RUNS / given.runs / seconds:.0f} times as long for {RUNS}")
