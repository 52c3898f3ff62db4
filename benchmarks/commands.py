"""Every command and Python call, on a small parametric study and on one ten times its size."""

import argparse
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import studyrunner
from benchmarks.measure import STUDYRUNNER, scratch
from studyrunner.settings.document import dump


def write_study(home: Path, size: int) -> np.ndarray:
    """Travelling waves at `12 × size` speeds, and `4 × size` short runs on a part of them."""
    speeds, times = np.linspace(1, 2, 12 * size), np.linspace(0, 3, 50)
    phase = np.linspace(0, 9, 64) - speeds[:, None, None] * times[:, None]
    u = np.float32(np.sin(phase)[..., None] * np.hanning(64))
    with h5py.File(home / "waves.h5", "w") as file:
        file.update({"u": u, "speed": speeds})
    data = {"path": "waves.h5", "fields": "u", "axes": ["simulation", "time", "x", "y"]}
    search = {"sampler": "random", "points": 2 * size, "seeds": 2, "latent_dim": 4}
    model = {"uae": {"weight": {"low": 0.01, "high": 1}}}
    study = {
        "data": data | {"parameters": {"array": "speed", "names": "speed"}, "limit": 1000},
        "network": "convolutional",
        "search": search | {"halving": False, "model": model},
        "training": {"epochs": 2},
    }
    (home / "study.yaml").write_text(dump(study))
    return u.reshape(-1, 1, 64, 64)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(home: Path, size: int) -> dict[str, float]:
    x, out = write_study(home, size), home / "out"
    commands = {
        "--help": "--help",
        "inspect": "inspect waves.h5",
        "launch": "launch study.yaml --out out",
        "launch again": "launch study.yaml --out out",
        "status": "status out",
        "report": "report out",
        "export": "export out --to model",
        "predict": "predict out --at speed=1.51 --to fields.h5",
        "encode": "encode out waves.h5 --to z.parquet",
        "decode": "decode out z.parquet --to decoded.h5",
        "evaluate": "evaluate out waves.h5",
    }
    found = {}
    for name, line in commands.items():
        command = [*STUDYRUNNER, *line.split()]
        options = {"cwd": home, "check": True, "capture_output": True}
        found[name] = seconds(lambda: subprocess.run(command, **options))  # noqa: B023
    model = studyrunner.load_model(out)  # also imports what the calls below need
    z = model.encode(x)
    calls = {
        "load_runs()": lambda: studyrunner.load_runs(out),
        "load_model()": lambda: studyrunner.load_model(out),
        "encode()": lambda: model.encode(x),
        "decode()": lambda: model.decode(z),
        "predict()": lambda: model.predict(speed=1.51),
    }
    return found | {name: seconds(call) for name, call in calls.items()}


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    columns = {}
    for size in (1, 10):
        with scratch() as home:
            columns[f"{600 * size} snapshots, {4 * size} runs"] = measure(home, size)
    print(pd.DataFrame(columns).round(2).to_string())
