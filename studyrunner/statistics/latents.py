"""Statistics of latent variables, in float64."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

ACTIVE = 0.07  # relative deviation
TOP = 20
NEEDED = 0.95  # of the variance that a model explains, which its needed latents keep


@dataclass(frozen=True)
class Latents:
    count: int  # of samples
    deviation: NDArray[np.float64]
    correlation: NDArray[np.float64]  # NaN for a latent that does not vary

    @classmethod
    def of(cls, z: NDArray[np.floating]) -> "Latents":
        mean = z.mean(axis=0, dtype=np.float64)
        centred = z - mean
        deviation = np.sqrt((centred**2).mean(axis=0))
        deviation[deviation <= 2e-7 * abs(mean)] = 0  # float32's rounding
        unit = centred / np.where(deviation > 0, deviation, np.nan)
        return cls(len(z), deviation, np.clip(unit.T @ unit / len(z), -1, 1))

    @property
    def varying(self) -> NDArray[np.intp]:
        """By falling deviation."""
        return np.argsort(-self.deviation, kind="stable")[: np.count_nonzero(self.deviation)]

    @property
    def active(self) -> NDArray[np.intp]:
        return self.varying[: np.count_nonzero(self.deviation > ACTIVE * self.deviation.max())]

    def determinant(self, chosen: NDArray[np.intp]) -> float:
        if not 0 < len(chosen) < self.count:
            return np.nan
        return float(np.clip(np.linalg.det(self.correlation[np.ix_(chosen, chosen)]), 0, 1))

    def top_determinants(self) -> NDArray[np.float64]:
        """det R of the 1, 2, ... most active latents."""
        top = self.varying[:TOP]
        return np.array([self.determinant(top[: k + 1]) for k in range(len(top))])

    def _pairs(self, chosen: NDArray[np.intp]) -> NDArray[np.float64]:
        return np.asarray(self.correlation[np.ix_(chosen, chosen)][np.triu_indices(len(chosen), 1)])

    def largest_correlation(self, chosen: NDArray[np.intp]) -> float:
        return float(abs(self._pairs(chosen)).max(initial=0)) if len(chosen) else np.nan

    def first_varying(self, ranking: NDArray[np.intp], count: int) -> NDArray[np.intp]:
        return np.asarray(ranking[self.deviation[ranking] > 0][:count])

    def rms_correlation(self, ranking: NDArray[np.intp], count: int) -> float:
        """Among the first `count` of the ranked latents that vary."""
        chosen = self.first_varying(ranking, count)
        if len(chosen) < 2:
            return 0.0 if len(chosen) else np.nan
        return float(np.sqrt((self._pairs(chosen) ** 2).mean()))

    def first(self, count: int) -> "Latents":
        return Latents(self.count, self.deviation[:count], self.correlation[:count, :count])

    def metrics(
        self, ranking: NDArray[np.intp], needed: float, *, collapsed: bool = False
    ) -> dict[str, float]:
        """`ranking` has the most needed latent first."""
        active = self.active[:0] if collapsed else self.active
        return {
            "det_r": self.determinant(self.varying),
            "det_r_active": self.determinant(active),
            "max_abs_corr": self.largest_correlation(active),
            "rms_corr": self.rms_correlation(ranking, int(np.fmax(2, needed))),
            "active": len(active),
            "needed": needed,
        }

    def details(self) -> dict[str, NDArray[Any]]:
        return {
            "deviation": self.deviation,
            "correlation": self.correlation.astype(np.float32),
            "top_det_r": self.top_determinants(),
            "samples": np.array(self.count),
        }


def by_need(details: Mapping[str, NDArray[Any]]) -> NDArray[np.intp]:
    """A run's latents, the most needed first."""
    return np.argsort(-details["removal_cost"], kind="stable")
