"""What a run costs on 150 synthetic snapshots of ten thousand points, and of a million."""

from pathlib import Path

import h5py
import numpy as np

from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner import load_runs
from studyrunner.settings.document import dump


def measure(home: Path, points: int) -> None:
    x, y = np.random.default_rng(0).random((2, points), np.float32)
    with h5py.File(home / "data.h5", "w") as file:
        values = file.create_dataset("u", (150, points), "f4")
        for step in range(150):
            values[step] = np.tanh(8 * np.sin(9 * x + np.sin(6 * y) - np.float32(0.37 * step)))
    study = {
        "data": {"path": "data.h5", "fields": "u", "axes": ["time", "point"]},
        "search": {"seeds": 4, "model": {"uae": {"weight": 0.1}}, "latent_dim": 4},
    }
    (home / "study.yaml").write_text(dump(study))
    cost = timed(*STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out")
    runs = load_runs(home / "out")
    print(
        f"{points:,} points: {runs.seconds.median():.2f} s a run, nmse ≤ {runs.nmse.max():.2g}; "
        f"{cost.seconds:.0f} s in all, {runs.started.min() - cost.began:.0f} of them before "
        f"the first run; at most {cost.largest:.2f} GB private in any process",
        flush=True,
    )


if __name__ == "__main__":
    for points in (10_000, 1_000_000):
        with scratch() as home:
            measure(home, points)
