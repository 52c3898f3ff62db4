"""Sets a study's points against POD, the training mean and plain interpolation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.analysis.contest import Contest
from studyrunner.analysis.results import Results
from studyrunner.core.errors import DamagedFileError, warn
from studyrunner.data.description import TEST, VALIDATION
from studyrunner.data.sampling import Sampling, sampling_of
from studyrunner.store.pod_errors import latent_count, pod_index
from studyrunner.store.results import Status

Arrays = dict[str, NDArray[Any]]
INTERPOLATIONS = {"linear": "linear interpolation", "pod_rbf": "POD with radial basis functions"}


@dataclass(frozen=True)
class Rivals:
    """One point, or one run, beside its baselines on one split."""

    results: Results
    role: int
    settings: Any  # the point's or the run's row
    scores: Any  # on this split, by column
    runs: Sequence[Arrays]  # each seed's errors, sample by sample

    @classmethod
    def on_validation(cls, results: Results, point: Any) -> "Rivals":
        """With the mean over the point's seeds, as in the tables."""
        rows = results.runs_and_cuts
        own = rows[(rows.point == point.point) & rows.status.eq(Status.FINISHED)]
        try:
            runs = [results.details(run) for _, run in own.iterrows()]
        except DamagedFileError as error:
            if error.existed:
                warn(str(error))
            runs = []
        return cls(results, VALIDATION, point, point, runs)

    @classmethod
    def on_test(cls, results: Results) -> "Rivals":
        """With the recommended run, the only one that is scored there."""
        return cls(results, TEST, results.run(), results.test_scores, [results.test_errors])

    @property
    def modes(self) -> int:
        return latent_count(self.settings["model"], self.settings)

    @property
    def by_simulation(self) -> bool:
        """Whether the evidence is counted in simulations rather than in snapshots."""
        return self._simulations is not None

    def pod(self) -> Contest | None:
        """Against POD with as many modes as it has latents; None while that is not known."""
        curve = self.results.baselines.get(self._pod_key, ())
        index = pod_index(
            self.settings["model"], self.settings, len(curve), self.results.description
        )
        if index is None:
            return None
        return self._paired(self._own(), self._pod(index)) or Contest(
            self.scores["nmse"], curve[index]
        )

    def mean(self) -> Contest:
        """Against always predicting the training mean, which is POD with no modes."""
        return self._paired(self._own(), self._pod(0)) or Contest(
            self.scores["nmse"], self.scores["mean_nmse"]
        )

    def pod_against_mean(self, modes: int) -> Contest:
        curve = self.results.baselines[self._pod_key]
        index = min(modes, len(curve) - 1)
        return self._paired(self._pod(index), self._pod(0)) or Contest(curve[index], curve[0])

    def pod_explained(self, modes: int) -> dict[str, float]:
        """The share of each field's variance that POD explains; empty if the folder lacks it."""
        description, errors = (
            self.results.description,
            self.results.baseline_errors.get(self._pod_key),
        )
        if errors is None:
            return {}
        left, spread = errors[[min(modes, len(errors) - 1), 0]].sum(axis=1, dtype=np.float64)
        names = [description.fields[index] for index in np.flatnonzero(description.scale)]
        return {n: 1 - a / b for n, a, b in zip(names, left, spread, strict=False) if b > 0}

    def fewest_modes(self) -> int:
        """With which POD is as good as this, or else as many as it has latents."""
        curve = self.results.baselines[self._pod_key][: self.modes + 1]
        enough = (k for k, nmse in enumerate(curve) if k and nmse <= self.scores["nmse"])
        return next(enough, self.modes)

    def pod_correlation(self, modes: int) -> float | None:
        """The RMS correlation of POD's first coefficients on the validation data."""
        curve = self.results.baselines.get("pod_rms_corr", ())
        known = not self._sampling.spans_time and modes < len(curve)
        return curve[modes] if known else None

    def interpolations(self) -> dict[str, Contest]:
        """Its prediction error against each interpolation's, by name; the best of them first."""
        found = self.results.baselines.get(f"prediction{self._suffix}", {})
        own = [run.get("prediction_shares") for run in self.runs]
        contests = {}
        for key in sorted(found, key=lambda key: found[key]["error"]):
            shares = [self.results.baseline_errors.get(key + self._suffix)]
            errors, baseline = _prediction_errors(own), _prediction_errors(shares)
            contest = Contest(self.scores["prediction_error"], found[key]["error"])
            if errors is not None and baseline is not None:
                contest = Contest.of_samples(errors, baseline, np.arange(len(errors)))
            contests[INTERPOLATIONS[key]] = contest
        return contests

    def against(self, other: "Rivals", error: str) -> Contest:
        """In the error of a use. A user's own has no samples, and so no interval."""
        plain = Contest(self.scores[error], other.scores[error])
        if error == "forecast_error":
            return self.forecast_against(other._forecast_errors()) or plain
        own, theirs = (
            _prediction_errors([run.get("prediction_shares") for run in each.runs])
            for each in (self, other)
        )
        if error != "prediction_error" or own is None or theirs is None:
            return plain
        return Contest.of_samples(own, theirs, np.arange(len(own)))

    def forecast_against(self, baseline: NDArray[np.float64] | None) -> Contest | None:
        """`baseline` is another forecast's `nmse` on each of the same snapshots."""
        if baseline is None or (errors := self._forecast_errors()) is None:
            return None
        simulations = self.results.description.simulation[self.runs[0]["forecast_targets"]]
        return Contest.of_samples(errors, baseline, simulations if self.by_simulation else None)

    def _forecast_errors(self) -> NDArray[np.float64] | None:
        if not self.runs or any("forecast_nmse" not in run for run in self.runs):
            return None
        return np.asarray(np.mean([run["forecast_nmse"] for run in self.runs], axis=0))

    @property
    def _suffix(self) -> str:
        return "_test" if self.role == TEST else ""

    @property
    def _pod_key(self) -> str:
        return self._sampling.pod_name + self._suffix

    @property
    def _simulations(self) -> NDArray[np.int64] | None:
        return self._sampling.independent_units(self.results.description, self.role)

    @property
    def _sampling(self) -> Sampling:
        return sampling_of(self.settings["model"])

    def _own(self) -> NDArray[np.float64] | None:
        if not self.runs or any("sample_nmse" not in run for run in self.runs):
            return None
        return np.asarray(np.array([r["sample_nmse"] for r in self.runs], float).mean(axis=(0, 2)))

    def _pod(self, modes: int) -> NDArray[np.float64] | None:
        errors = self.results.baseline_errors.get(self._pod_key, ())
        return errors[modes].mean(axis=1, dtype=np.float64) if modes < len(errors) else None

    def _paired(
        self, errors: NDArray[np.float64] | None, baseline: NDArray[np.float64] | None
    ) -> Contest | None:
        if errors is None or baseline is None:
            return None
        return Contest.of_samples(errors, baseline, self._simulations)


def _prediction_errors(shares: Sequence[NDArray[Any] | None]) -> NDArray[np.float64] | None:
    """Per simulation, such that their mean is the mean of the runs' pooled errors.

    A pooled error is the root of the shares' mean, and this is that root's tangent.
    """
    if not shares or any(own is None for own in shares):
        return None
    stacked = np.array(shares, float)
    pooled = np.sqrt(stacked.mean(axis=1, keepdims=True)).clip(min=1e-300)
    return np.asarray(((stacked / pooled + pooled) / 2).mean(axis=0))
