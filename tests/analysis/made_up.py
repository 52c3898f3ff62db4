"""Study folders whose scores are stated rather than trained."""

import json
import os

from tests.support import opened, write_study

SOUND = {
    "status": "finished",
    "mean_nmse": 1.0,
    "det_r": 0.9,
    "det_r_active": 0.9,
    "active": 2,
    "needed": 2,
    "epochs": 8,
    "seconds": 1.0,
}


def point(model, weight, nmse, rms_corr, latent_dim=4, seed=0, **more):
    """A run, as `folder_with` takes it."""
    return model, latent_dim, weight, seed, {"nmse": nmse, "rms_corr": rms_corr} | more


def set_pod(path, errors):
    """POD's errors with 0, 1, 2, ... modes."""
    (path / "data" / "baselines.json").write_text(json.dumps({"pod": errors}))
    return path


def folder_with(home, rows, seeds=1, like=None, **more):
    """`rows` are (model, latent_dim, weight, seed, changes); `like` lends each run its files."""
    folder, _, _ = opened(write_study(home, {"seeds": seeds}, **more), home / "out")
    points = {}
    for model, latent_dim, weight, seed, changes in rows:
        point = points.setdefault((model, latent_dim, weight), len(points))
        run_id = f"p{point:04d}-{model}-m{latent_dim}-s{seed}"
        row = {
            "run_id": run_id,
            "point": point,
            "seed": seed,
            "model": model,
            "latent_dim": latent_dim,
            "weight": weight,
        }
        row |= SOUND | {"energy": 1 - changes.get("nmse", 1)} | changes
        if "rms_corr" in row:  # unless stated, the held-out data leaves little doubt
            bounds = max(row["rms_corr"] - 0.02, 0), row["rms_corr"] + 0.02
            row = dict(zip(("rms_corr_low", "rms_corr_high"), bounds, strict=True)) | row
        folder.run(run_id).mkdir(parents=True)
        folder.result(run_id).write_text(json.dumps(row))
        for name in ("details.npz", "latents.npz", "weights.safetensors") if like else ():
            os.link(like / name, folder.run(run_id) / name)
    return folder.path
