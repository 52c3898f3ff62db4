"""LSH-VAE on synthetic series of 100,000 points and 200 steps: memory, and time to predict."""

import time

import h5py
import numpy as np

import studyrunner
from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner.settings.document import dump

POINTS, STEPS, RATES = 100_000, 200, np.linspace(1, 2, 10)

if __name__ == "__main__":
    with scratch() as home:
        x, t = np.linspace(0, 9, POINTS, dtype="f4"), np.linspace(0, 3, STEPS, dtype="f4")[:, None]
        with h5py.File(home / "runs.h5", "w") as file:
            file["rates"] = RATES
            for number, rate in enumerate(RATES.tolist()):
                file[f"run{number}/u"] = np.sin(x - rate * t)
        data = {
            "path": "runs.h5",
            "groups": "run*",
            "fields": "u",
            "axes": ["simulation", "time", "point"],
        }
        study = {
            "data": data | {"parameters": {"array": "rates", "names": "rate"}},
            "search": {"sampler": "grid", "seeds": 1, "model": "lsh_vae", "latent_dim": 8},
            "training": {"epochs": 2},
        }
        (home / "study.yaml").write_text(dump(study))
        cost = timed(*STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out")
        print(
            f"launch: {cost.seconds:.0f} s, at most {cost.largest:.1f} GB private in a "
            "process, "
            f"{cost.total:.1f} GB in all"
        )
        model = studyrunner.load_model(home / "out", "p0000-lsh_vae-m8-s0")
        for _ in range(3):
            began = time.monotonic()
            shape = model.predict(rate=1.47).shape
            print(f"predict {shape}: {time.monotonic() - began:.2f} s")
