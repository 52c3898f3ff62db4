"""The spectra of latent series: main frequencies, and the pairs that make one oscillation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Array = NDArray[np.float64]
SHORTEST = 8  # snapshots in a stretch
_PADDING = 4  # times a stretch's length, which samples a peak finely enough to fit a parabola
_FEWEST_CYCLES = 2  # in a stretch, without which a peak may be a trend
_LOBE = 2  # cycles per stretch: the half-width of a pure tone under a Hann window
_CLEAR = 0.25  # the share of a latent's variance in a peak, from which it is one of a pair
_QUADRATURE = 0.85  # of a pair: the sine of its phase lag, times its coherence


@dataclass(frozen=True)
class Spectra:
    frequencies: Array  # in cycles per unit of time
    transforms: NDArray[np.complex128]  # (stretch, frequency, latent)
    resolution: float  # one cycle per stretch

    @classmethod
    def of(cls, stretches: Sequence[NDArray[Any]], step: float) -> "Spectra":
        """From (time, latent) series, each less its mean and under a Hann window."""
        size = _PADDING * max(map(len, stretches))
        transforms = [
            np.fft.rfft((z - z.mean(axis=0)) * np.hanning(len(z) + 2)[1:-1, None], size, axis=0)
            / np.sqrt(len(z))
            for z in (np.asarray(each, float) for each in stretches)
        ]
        usual = float(np.median([len(each) for each in stretches]))
        return cls(
            np.arange(size // 2 + 1) / (size * step), np.array(transforms), 1 / (usual * step)
        )

    @cached_property
    def shares(self) -> Array:
        """(frequency, latent): each latent's variance by frequency, adding up to 1."""
        power = (abs(self.transforms) ** 2).sum(axis=0)
        return np.asarray(power / np.maximum(power.sum(axis=0), 1e-300))

    def _near(self, frequency: float) -> NDArray[np.bool_]:
        return abs(self.frequencies - frequency) <= _LOBE * self.resolution

    def main_frequency(self, latent: int) -> float:
        """NaN if the highest peak is too slow for the record to tell."""
        shares = self.shares[:, latent]
        peak = int(shares.argmax())
        if self.frequencies[peak] < _FEWEST_CYCLES * self.resolution:
            return np.nan
        if peak == len(shares) - 1:
            return float(self.frequencies[peak])
        before, at, after = np.log(np.maximum(shares[peak - 1 : peak + 2], 1e-300))
        shift = (before - after) / (2 * min(before - 2 * at + after, -1e-300))
        return float((peak + shift) * self.frequencies[1])

    def _quadrature(self, first: int, second: int, frequency: float) -> float:
        """1 if the two turn about each other a quarter period apart."""
        a, b = (self.transforms[:, self._near(frequency), latent] for latent in (first, second))
        return float(abs(np.vdot(a, b).imag) / (np.linalg.norm(a) * np.linalg.norm(b)))

    def table(self) -> "pd.DataFrame":
        """A row per latent: its main `frequency`, the `share` of its variance there, its `pair`."""
        import pandas as pd

        latents = range(self.shares.shape[1])
        mains = np.array([self.main_frequency(latent) for latent in latents])
        shares = np.array([self.shares[self._near(mains[i]), i].sum() for i in latents])
        alike = [
            (a, b)
            for a, b in combinations(np.flatnonzero(shares >= _CLEAR).tolist(), 2)
            if abs(mains[a] - mains[b]) <= self.resolution / 2
        ]
        fits = {pair: self._quadrature(*pair, mains[pair[0]]) for pair in alike}
        partners: dict[int, str] = {}
        for a, b in sorted(fits, key=lambda pair: -round(fits[pair], 2)):
            if fits[a, b] >= _QUADRATURE and not {a, b} & partners.keys():
                partners |= {a: f"z{b + 1}", b: f"z{a + 1}"}
        return pd.DataFrame(
            {
                "latent": [f"z{latent + 1}" for latent in latents],
                "frequency": mains,
                "share": np.where(np.isnan(mains), np.nan, shares),
                "pair": [partners.get(latent) for latent in latents],
            }
        )
