"""A whole study with the paper's recipe, side by side with the same study written by hand."""

import argparse
import shlex
import sys
from itertools import islice
from pathlib import Path

import h5py
import numpy as np

from benchmarks.handwritten import WEIGHTS
from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner import load_runs
from studyrunner.core.families import family_of
from studyrunner.core.recipes import RECIPES
from studyrunner.data import builtin
from studyrunner.execution import environment
from studyrunner.settings.document import dump

HANDWRITTEN = shlex.quote(str(Path(__file__).with_name("handwritten.py")))


def write_study(home: Path, given: argparse.Namespace) -> None:
    blocks = islice(builtin.generate(given.network, 0).blocks, given.snapshots // 18 + 1)
    values = np.concatenate([block.values for block in blocks])[: given.snapshots]
    with h5py.File(home / "data.h5", "w") as file:
        file["load"] = values.squeeze()
    axes = ["sample", *["component"] * (values.shape[1] > 1), "x", "y"]
    models = {model: {"weight": weight} for model, weight in WEIGHTS.items()}
    study = {
        "data": {"path": "data.h5", "fields": "load", "axes": axes},
        "network": given.network,
        "search": {"sampler": "grid", "seeds": 2, "model": models, "latent_dim": given.latent},
        "training": {"recipe": "paper", "epochs": given.epochs},
    }
    (home / "study.yaml").write_text(dump(study))


def by_hand(script: str, home: Path, given: argparse.Namespace) -> float:
    options = ["--latent", given.latent, "--epochs", given.epochs]
    if given.network != "ditching":
        batch = RECIPES[family_of("uae").recipe("paper", given.network)].batch_size
        options += ["--network", given.network, "--batch", batch]
    with environment.private_home() as private:
        env = environment.for_new_cluster(private, several_nodes=False)
        env = {name: value for name, value in env.items() if "TUNE_" not in name}
        command = (sys.executable, *shlex.split(script), home / "data.h5", *options)
        return timed(*command, env=env).seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--network", choices=("ditching", "periodic_flow"), default="ditching")
    parser.add_argument("--latent", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--snapshots", type=int, default=1280)
    parser.add_argument("--baseline", action="append", help="a script, called like handwritten.py")
    given = parser.parse_args()
    with scratch() as home:
        write_study(home, given)
        ours = timed(*STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out")
        runs = load_runs(home / "out")
        first, span = runs.started.min() - ours.began, runs.ended.max() - runs.started.min()
        print(f"studyrunner: {ours.seconds:.1f} s; {first:.1f} s to start, {span:.1f} s of runs")
        for script in given.baseline or [HANDWRITTEN, f"{HANDWRITTEN} --expert"]:
            theirs = by_hand(script, home, given)
            print(
                f"{script}: {theirs:.1f} s, {theirs / ours.seconds:.2f} times as long", flush=True
            )
