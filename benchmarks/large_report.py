"""`report` and `status` on 5,000 runs: a few trained ones, and copies with made-up scores."""

import os

import numpy as np

import studyrunner
from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner.core import files
from studyrunner.store.folder import DETAILS, LATENTS, WEIGHTS, StudyFolder
from studyrunner.store.runs import RunTable

RUNS, SEEDS = 5000, 3

if __name__ == "__main__":
    with scratch() as home:
        models = {name: {"weight": 1e-3} for name in ("uae", "oae", "beta_vae")} | {"ae": {}}
        study = {
            "data": {"builtin": "periodic_flow", "limit": 256},
            "search": {"sampler": "grid", "seeds": 1, "model": models, "latent_dim": 10},
            "training": {"epochs": 5},
        }
        folder = StudyFolder.open(studyrunner.launch(study, home / "out", quiet=True).folder)
        trained, random = RunTable(folder, fresh=True).rows(), np.random.default_rng(0)
        for number in range(len(trained), RUNS):
            point, seed = divmod(number + 8, SEEDS)
            source = trained[point % len(trained)]
            row = source | {"run_id": f"p{point:04d}-s{seed}", "point": point, "seed": seed}
            row |= {"weight": source.get("weight") and 10 ** (-5 * (point * 0.618 % 1))}
            row |= {name: source[name] * random.uniform(0.5, 2) for name in ("nmse", "rms_corr")}
            row |= {name: source[name] + 30 * (number // 4) for name in ("started", "ended")}
            files.write_json(folder.result(row["run_id"]), row, durable=False)
            for name in (DETAILS, LATENTS, WEIGHTS):
                os.link(folder.run(source["run_id"]) / name, folder.run(row["run_id"]) / name)
        RunTable(folder).write()
        seconds = timed(*STUDYRUNNER, "report", folder.path).seconds
        print(
            f"report, previews included: {seconds:.1f} s, "
            f"{folder.report.stat().st_size / 1e6:.1f} MB"
        )
        print(f"status: {timed(*STUDYRUNNER, 'status', folder.path).seconds:.1f} s")
