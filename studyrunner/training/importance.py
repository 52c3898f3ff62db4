"""Asks the decoder which latents it needs, by holding the others at their training mean."""

import math
from bisect import bisect

import numpy as np
import torch
from numpy.typing import NDArray

from studyrunner.models.batches import Batches, slices
from studyrunner.models.network import Network
from studyrunner.statistics.errors import Errors, Vector
from studyrunner.statistics.latents import NEEDED

_ONE_BY_ONE = 10  # counts up to this are all tried; larger ones by bisection


class LatentImportance:
    def __init__(
        self,
        network: Network,
        batches: Batches,
        part: int,
        indices: NDArray[np.intp],
        z: NDArray[np.float32],
        centre: Vector,
    ) -> None:
        self._network, self._batches, self._indices = network, batches, indices
        self._parts = slices(len(indices), part)
        self._z = torch.tensor(z, device=batches.device)
        self._centre = torch.tensor(centre).to(self._z)

    def _nmse(self, masks: NDArray[np.bool_], errors: Errors) -> Vector:
        """For each mask of latents to keep."""
        keep = torch.tensor(masks, device=self._z.device)
        sums = self._z.new_zeros((len(masks), len(errors.sizes)), dtype=torch.float64)
        for part in self._parts:
            x, present = self._batches.fetch(self._indices[part])
            for row, mask in enumerate(keep):
                output = self._network.decode(torch.where(mask, self._z[part], self._centre))
                squares = self._batches.squares(output, x, present)
                sums[row] += squares.sum(dim=0, dtype=torch.float64)
        return np.array([errors.mean(row) for row in sums.cpu().numpy()])

    def removal_costs(self, errors: Errors) -> Vector:
        """The rise in `nmse` without each latent."""
        costs = np.zeros(len(self._centre))
        moving = (self._z != self._centre).any(dim=0).cpu().numpy()
        without = self._nmse(~np.eye(len(costs), dtype=bool)[moving], errors)
        costs[moving] = without - errors.mean(errors.squares)
        return costs

    def keep_most_needed(self, ranking: NDArray[np.intp], errors: Errors) -> tuple[Vector, float]:
        """`nmse` with the 1, 2, ... most needed latents (NaN if skipped), and `needed`."""
        nmse, mean_nmse = errors.mean(errors.squares), errors.mean(errors.spread)
        enough = mean_nmse - NEEDED * (mean_nmse - nmse)
        place, kept = np.argsort(ranking)[None], np.full(len(ranking), np.nan)
        kept[-1] = nmse

        def suffices(count: int) -> bool:
            if math.isnan(kept[count - 1]):
                kept[count - 1] = self._nmse(place < count, errors)[0]
            return bool(kept[count - 1] <= enough)

        counts = range(1, len(ranking) + 1)
        passing = [count for count in counts[:_ONE_BY_ONE] if suffices(count)]
        if not nmse < mean_nmse:
            return kept, np.nan
        return kept, min(
            passing or [1 + bisect(counts, False, len(counts[:_ONE_BY_ONE]), key=suffices)]
        )
