"""The table of metrics: every score that a run can have, and how to read it."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

from studyrunner.core.families import is_custom


class Kind(Enum):
    ERROR = auto()  # lower is better, and errors are compared by their ratio
    EXPLAINED = auto()  # one minus an error
    CORRELATION = auto()  # lower is better, down to the study's threshold
    DETERMINANT = auto()  # from 0 to 1, and higher is better
    COUNT = auto()  # lower is better


@dataclass(frozen=True)
class Metric:
    title: str
    kind: Kind
    objective: bool = True  # whether a study may search on it
    per_field: bool = False  # whether it also has a column for each field, as `mse_u`
    optional: bool = False  # whether only the studies that measure it have its column

    @property
    def is_error(self) -> bool:
        return self.kind is Kind.ERROR

    @property
    def maximised(self) -> bool:
        return self.kind in (Kind.EXPLAINED, Kind.DETERMINANT)

    @property
    def direction(self) -> Literal["minimize", "maximize"]:
        """As Optuna names it."""
        return "maximize" if self.maximised else "minimize"


METRICS = {
    "nmse": Metric("Error (nmse)", Kind.ERROR),
    "mse": Metric("Mean squared error", Kind.ERROR, per_field=True),
    "energy": Metric("Energy explained", Kind.EXPLAINED, per_field=True),
    "pod_nmse": Metric("POD's error", Kind.ERROR, objective=False),
    "mean_nmse": Metric("The training mean's error", Kind.ERROR, objective=False),
    "det_r": Metric("det R of all latents", Kind.DETERMINANT),
    "det_r_active": Metric("det R of active latents", Kind.DETERMINANT),
    "max_abs_corr": Metric("Largest correlation of active latents", Kind.CORRELATION),
    "rms_corr": Metric("RMS correlation of needed latents", Kind.CORRELATION),
    "rms_corr_low": Metric("Its lower bound", Kind.CORRELATION, objective=False),
    "rms_corr_high": Metric("Its upper bound", Kind.CORRELATION, objective=False),
    "training_rms_corr": Metric("RMS correlation in training", Kind.CORRELATION, objective=False),
    "pair_corr": Metric("Largest correlation of needed latents", Kind.CORRELATION, objective=False),
    "training_pair_corr": Metric("The same in training", Kind.CORRELATION, objective=False),
    "active": Metric("Active latents", Kind.COUNT),
    "needed": Metric("Needed latents", Kind.COUNT),
    "prediction_error": Metric("Prediction error", Kind.ERROR, optional=True),
    "forecast_error": Metric("Forecast error (nmse)", Kind.ERROR),
    "forecast_blowups": Metric("Rollouts that blew up", Kind.COUNT, objective=False, optional=True),
}
OBJECTIVES = tuple(name for name, metric in METRICS.items() if metric.objective)
_FIELD_PREFIXES = tuple(f"{name}_" for name, metric in METRICS.items() if metric.per_field)


def metric_of(name: str) -> Metric:
    """A name that is not in the table is a user's own error, as `module:function`."""
    return METRICS.get(name) or Metric(name, Kind.ERROR, optional=True)


def is_metric(column: str) -> bool:
    return column in METRICS or column.startswith(_FIELD_PREFIXES) or is_custom(column)
