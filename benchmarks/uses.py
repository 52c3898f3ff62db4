"""Forecasts and predictions: whole studies, with their errors beside the baselines'."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

import studyrunner
from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner.settings.document import dump


def _grid(model: str, latents: int, seeds: int) -> dict[str, Any]:
    settings = {model: {"weight": 0.1} if model == "uae" else {}}
    return {"sampler": "grid", "model": settings, "latent_dim": latents, "seeds": seeds}


def _many_simulations(home: Path) -> dict[str, Any]:
    """3,000 synthetic simulations of a drifting, fading bump: 20 steps on 32 × 32 points."""
    cases = np.random.default_rng(0).uniform((0.1, 0.15, 0.2), (0.6, 0.3, 2), (3000, 3))
    speed, width, decay = cases.T.astype(np.float32)[:, :, None, None, None]
    t, x, y = (axis.astype(np.float32) for axis in np.ogrid[0:1:20j, 0:1:32j, 0:1:32j])
    bump = np.exp(-((x - 0.2 - speed * t) ** 2 + (y - 0.5) ** 2) / width**2 - decay * t)
    np.savez(home / "bumps.npz", u=bump, cases=cases)
    data = {"path": "bumps.npz", "fields": "u", "axes": ["simulation", "time", "x", "y"]}
    parameters = {"array": "cases", "names": ["speed", "width", "decay"]}
    return {"data": data | {"parameters": parameters}, "search": _grid("uae", 4, 1)}


def _heat(home: Path) -> dict[str, Any]:
    """The set of the `smithers` package. Give its file by `--set data.path=FILE`."""
    data = {"path": "heat.npz", "fields": "temperature", "axes": ["simulation", "time", "point"]}
    return {"data": data | {"parameters": {"array": "parameters", "names": ["p1", "p2"]}}}


STUDIES = {
    "ditching": lambda home: {
        "data": {"builtin": "ditching"},
        "search": _grid("uae", 10, 3),
        "forecast": {"history": 3},
    },
    "wake": lambda home: {
        "data": {"builtin": "periodic_flow"},
        "search": _grid("uae", 2, 3),
        "forecast": {"history": 3},
    },
    "front": lambda home: {"data": {"builtin": "travelling_front"}},
    "heat": _heat,
    "many_simulations": _many_simulations,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--set", action="append", default=[], help="as for `launch`")
    given = parser.parse_args()
    changes = [word for override in given.set for word in ("--set", override)]
    for name in given.studies:
        with scratch() as home:
            (home / "study.yaml").write_text(dump(STUDIES[name](home)))
            cost = timed(
                *STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out", *changes
            )
            results = studyrunner.Results(home / "out")
            runs = results.runs.seconds
            print(f"{name}: {len(runs)} runs of {runs.mean():.1f} s in {cost.seconds:.0f} s")
            print(*results.answer, "", sep="\n", flush=True)
