"""A whole study with the paper's recipe, side by side with the same study written by hand."""

import argparse
import shlex
import sys
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner.data import builtin
from studyrunner.execution import environment
from studyrunner.settings.document import dump

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--latent", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--snapshots", type=int, default=1280)
    parser.add_argument("--baseline", action="append", help="a script, called like handwritten.py")
    given = parser.parse_args()
    with scratch() as home:
        blocks = islice(builtin.generate("ditching", 0).blocks, given.snapshots // 18 + 1)
        with h5py.File(home / "loads.h5", "w") as file:
            file["load"] = np.concatenate([b.values[:, 0] for b in blocks])[: given.snapshots]
        models = {"uae": {"weight": 1}, "oae": {"weight": 1e-2}, "beta_vae": {"weight": 1e-3}}
        study = {
            "data": {"path": "loads.h5", "fields": "load", "axes": ["sample", "x", "y"]},
            "network": "ditching",
            "search": {"sampler": "grid", "seeds": 2, "model": models, "latent_dim": given.latent},
            "training": {"recipe": "paper", "epochs": given.epochs},
        }
        (home / "study.yaml").write_text(dump(study))
        ours = timed(*STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out").seconds
        print(f"studyrunner: {ours:.1f} s", flush=True)
        for script in given.baseline or [
            shlex.quote(str(Path(__file__).with_name("handwritten.py")))
        ]:
            sizes = ("--latent", given.latent, "--epochs", given.epochs)
            with environment.private_home() as private:
                env = environment.for_new_cluster(private, several_nodes=False)
                env = {name: value for name, value in env.items() if "TUNE_" not in name}
                theirs = timed(
                    sys.executable, *shlex.split(script), home / "loads.h5", *sizes, env=env
                )
            print(
                (f"{script}: {theirs.seconds:.1f} s, {theirs.seconds / ours:.2f} times as long"),
                flush=True,
            )
