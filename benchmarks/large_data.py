"""A synthetic 4 GB data set under a 2 GB cap on private memory; loading time; the cache."""

import time
from pathlib import Path

import h5py
import numpy as np

import studyrunner
from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner.data.cache import prepare
from studyrunner.settings.data import Data
from studyrunner.settings.document import dump

SIZE, CAP = 256, 2 * 10**9


def write(path: Path, steps: int) -> dict[str, object]:
    x = np.linspace(0, 12, SIZE, dtype=np.float32)
    with h5py.File(path, "w") as file:
        values = file.create_dataset("u", (steps, SIZE, SIZE), "f4")
        for start in range(0, steps, 160):
            t = 0.37 * np.arange(start, start + 160, dtype=np.float32)[:, None, None]
            values[start : start + 160] = np.tanh(2 * np.sin(x - t)) * np.cos(x[:, None] - 0.3 * t)
    return {"path": str(path), "fields": "u", "axes": ["time", "y", "x"], "validation": 160}


if __name__ == "__main__":
    with scratch() as home:
        for steps in (1600, 16000):
            data = write(home / f"{steps}.h5", steps)
            began = time.monotonic()
            snapshots = prepare(Data.model_validate(data))
            gigabytes, seconds = snapshots.samples.values.nbytes / 1e9, time.monotonic() - began
            print(
                (
                    f"loading {gigabytes:.2f} GB: {seconds:.1f} s, {seconds / gigabytes:.1f} s "
                    "per GB"
                ),
                flush=True,
            )
            (snapshots.folder / "values.f32").unlink()  # the launch below loads it under the cap
        search = {"sampler": "grid", "seeds": 2, "model": {"uae": {"weight": 0.1}}, "latent_dim": 4}
        (home / "study.yaml").write_text(
            dump(
                {
                    "data": data,
                    "network": "convolutional",
                    "search": search,
                    "training": {"epochs": 1},
                }
            )
        )
        launch = (*STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out")
        for name in ("first", "second"):
            cost = timed(*launch, cap=CAP)
            print(
                f"{name} launch: {cost.seconds:.0f} s, at most {cost.largest:.2f} GB private "
                "in a "
                f"process, {cost.total:.2f} GB in all"
            )
        print(studyrunner.load_runs(home / "out")[["status", "nmse", "pod_nmse"]])
