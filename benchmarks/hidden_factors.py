"""Studies with only a `data` section, on synthetic snapshots with a known number of factors."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

import studyrunner
from benchmarks.measure import STUDYRUNNER, scratch, timed
from studyrunner.settings.document import dump

COUNT = 1500


def _factors(count: int) -> NDArray[np.float32]:
    """Five for each snapshot, from -1 to 1; all but the first `count` stay at zero."""
    factors = np.random.default_rng(count).uniform(-1, 1, (5, COUNT, 1, 1)).astype(np.float32)
    factors[count:] = 0
    return factors


def _plane(size: int) -> list[NDArray[np.float32]]:
    return list(np.meshgrid(*[np.linspace(-1, 1, size, dtype=np.float32)] * 2, indexing="ij"))


def shear_layer(count: int) -> NDArray[np.float32]:
    """A wavy layer: its height, its wave's phase, its tilt, its wave's size and its thickness."""
    height, phase, tilt, size, thickness = _factors(count)
    x, y = _plane(128)
    middle = 0.4 * height + (0.25 + 0.12 * size) * np.sin(4 * x + 2 * phase) + 0.3 * tilt * x
    return np.tanh((y - middle) / (0.2 + 0.1 * thickness))


def vortex_pair(count: int) -> NDArray[np.float32]:
    """Two opposite vortices: their angle, place in x, distance, place in y, and core size."""
    angle, along, distance, across, core = _factors(count)
    x, y = _plane(96)
    arm = (0.35 + 0.15 * distance) * np.exp(1.3j * angle)
    place = x + 1j * y - 0.3 * (along + 1j * across)
    first, second = (np.exp(-((abs(place - a) / (0.3 + 0.08 * core)) ** 2)) for a in (arm, -arm))
    return np.asarray(first - second, np.float32)


def sharp_disc() -> NDArray[np.float32]:
    """A small disc anywhere on the grid, for which POD's error falls slowly."""
    along, across, *_ = _factors(2)
    x, y = _plane(64)
    return np.asarray(np.hypot(x - 0.8 * along, y - 0.8 * across) < 0.17, np.float32)


CASES: dict[str, Callable[[], NDArray[np.float32]]] = {
    f"{make.__name__}_{count}": partial(make, count)
    for make in (shear_layer, vortex_pair)
    for count in range(1, 6)
} | {"sharp_disc": sharp_disc}


def measure(name: str, home: Path, overrides: list[str]) -> None:
    with h5py.File(home / "data.h5", "w") as file:
        file["u"] = CASES[name]()
    study = {"data": {"path": "data.h5", "fields": "u", "axes": ["sample", "x", "y"]}}
    (home / "study.yaml").write_text(dump(study))
    changes = [word for override in overrides for word in ("--set", override)]
    cost = timed(*STUDYRUNNER, "launch", home / "study.yaml", "--out", home / "out", *changes)
    results = studyrunner.Results(home / "out")
    run, lowest = results.run(), results.ranked.groupby(["network", "latents"]).nmse.min()
    print(
        f"{name}: {run.model} ({run.network}) with {run.latent_dim} latents, nmse {run.nmse:.2g}, "
        f"POD's {run.pod_nmse:.2g}; {len(results.runs)} runs in {cost.seconds:.0f} s"
    )
    print(lowest.unstack().map("{:.2g}".format).to_string(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--set", action="append", default=[], help="as for `launch`")
    given = parser.parse_args()
    for name in given.cases:
        with scratch() as home:
            measure(name, home, given.set)
