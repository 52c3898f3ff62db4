"""What a study asks of each trained model besides reconstruction, and the files that hold it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from studyrunner.core import files

Arrays = dict[str, NDArray[Any]]
PREDICTION, FORECAST, OWN_METRICS = USES = ("prediction", "forecast", "metrics")
SCORE, STAMP = "score_", "made_with"  # in a use's file: a score's prefix, and the settings


@dataclass(frozen=True)
class Forecasting:
    history: int
    horizon: int


@dataclass(frozen=True)
class Asked:
    """Prediction is not among them: parametric data always gets it."""

    forecasting: Forecasting | None = None
    own_metrics: tuple[str, ...] = ()


def use_file(use: str, latents: int | None = None) -> str:
    """In a run's folder; `latents` if the model is cut to so many."""
    return f"{use}-k{latents}.npz" if latents else f"{use}.npz"


def read_uses(run: Path, latents: int | None = None) -> Arrays:
    """The arrays of all the uses that a model has been scored for."""
    paths = [path for use in USES if (path := run / use_file(use, latents)).exists()]
    return {name: values for path in paths for name, values in files.read_arrays(path).items()}


def scored_cuts(run: Path) -> list[int]:
    sizes = (path.stem.rpartition("-k")[2] for path in run.glob("*-k*.npz"))
    return sorted({int(size) for size in sizes if size.isdecimal()})


def scores_in(arrays: Mapping[str, NDArray[Any]]) -> dict[str, float]:
    return {n.removeprefix(SCORE): float(v) for n, v in arrays.items() if n.startswith(SCORE)}
