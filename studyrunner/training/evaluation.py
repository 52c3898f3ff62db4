"""Scores a network on held-out data, from the encoder's mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.data.description import TRAINING, UNUSED, VALIDATION, Description
from studyrunner.models.batches import Batches, slices
from studyrunner.models.network import Network
from studyrunner.statistics.latents import Latents
from studyrunner.training.errors import Errors
from studyrunner.training.importance import LatentImportance

COLLAPSED = 0.01  # of the training variance
_ROUGH = 24  # snapshots


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    collapsed: bool
    statistics: dict[str, NDArray[Any]]  # per latent, or per held-out sample
    series: NDArray[np.float32]  # (sample, latent); NaN for unused samples


class Evaluator:
    def __init__(self, network: Network, batches: Batches, part: int) -> None:
        self._network, self._batches, self._part = network, batches, part
        self._samples = batches.samples
        self._totals: Errors | None = None

    def _parts(self, indices: NDArray[np.intp]) -> Iterator[tuple[Tensor, Tensor | None]]:
        self._network.eval()
        return (self._batches.fetch(indices[part]) for part in slices(len(indices), self._part))

    def inputs(self, role: int) -> Iterator[Tensor]:
        """The samples of a split, a part at a time."""
        return (x for x, _ in self._parts(self._samples.indices(role)))

    @torch.no_grad()
    def errors(self, indices: NDArray[np.intp]) -> Errors:
        sums = []
        for x, present in self._parts(indices):
            exact = x.double()
            error = self._network.decode(self._network.encode(x)) - exact
            terms = (error, exact, torch.ones_like(exact))
            sums.append(torch.stack([self._batches.squares(values, present) for values in terms]))
        squares, spread, sizes = torch.cat(sums, dim=1).cpu().numpy()
        return Errors(squares.sum(axis=0), spread.sum(axis=0), sizes.sum(axis=0), squares)

    @torch.no_grad()
    def nmse(self) -> float:
        """For the learning curve, with each snapshot's sum in single precision."""
        indices = self._samples.indices(VALIDATION)
        self._totals = self._totals or self.errors(indices)
        squares = [
            self._batches.squares(self._network.decode(self._network.encode(x)).sub_(x), present)
            for x, present in self._parts(indices)
        ]
        return self._totals.mean(torch.cat(squares).double().sum(dim=0).cpu().numpy())

    @torch.no_grad()
    def evaluate(
        self, description: Description, judged_role: int = VALIDATION, *, rough: bool = False
    ) -> Evaluation:
        """The latents' statistics are taken on the split `judged_role`, and errors on validation.

        `rough` ranks the latents on a few snapshots: for successive halving, never for results.
        """
        role = self._samples.role
        series = np.full((len(role), self._network.latent_dim), np.nan, np.float32)
        used = np.flatnonzero(role != UNUSED)
        series[used] = torch.cat([self._network.encode(x) for x, _ in self._parts(used)]).cpu()
        errors = self.errors(self._samples.indices(VALIDATION))
        metrics = errors.metrics(description)
        latents = Latents.of(series[role == judged_role])
        centre = series[role == TRAINING].mean(axis=0, dtype=np.float64)
        collapsed = self._collapsed(series[role == TRAINING])

        ranking, costs, kept = latents.varying, np.full(len(centre), np.nan), np.empty(0)
        needed = np.nan
        if not collapsed:
            held_out = self._samples.indices(VALIDATION)
            held_out = held_out[:: -(-len(held_out) // _ROUGH) if rough else 1]
            importance = LatentImportance(
                self._network, self._batches, self._part, held_out, series[held_out], centre
            )
            scale = self.errors(held_out) if rough else errors
            costs = importance.removal_costs(scale)
            ranking = np.argsort(-costs, kind="stable")
            kept, needed = importance.keep_most_needed(ranking, scale)
        active = latents.active[:0] if collapsed else latents.active
        metrics |= {
            "det_r": latents.determinant(latents.varying),
            "det_r_active": latents.determinant(active),
            "max_abs_corr": latents.largest_correlation(active),
            "rms_corr": latents.rms_correlation(ranking, int(np.fmax(2, needed))),
            "active": len(active),
            "needed": needed,
        }
        statistics = {
            "deviation": latents.deviation,
            "correlation": latents.correlation.astype(np.float32),
            "top_det_r": latents.top_determinants(),
            "training_mean": centre,
            "removal_cost": costs,
            "kept_nmse": kept,
            "samples": np.array(latents.count),
            "sample_nmse": errors.sample_nmse,
        }
        return Evaluation(metrics, collapsed, statistics, series)

    def _collapsed(self, z: NDArray[np.float32]) -> bool:
        """Whether reconstructions vary by under 1% of the training data's unit variance."""
        factors = self._batches.loss_factors
        first, total, squares, count = None, factors.new_zeros(()), 0.0, 0
        for part in torch.from_numpy(z).to(factors.device).split(self._part):
            output = self._network.decode(part)
            first = output[0].clone() if first is None else first
            output = output - first
            total, count = total + output.sum(dim=0), count + len(part)
            squares += float((output.square().sum(dim=0) * factors).sum())
            # A part's scatter about its own mean is a lower bound on the whole's.
            if squares - float((total**2 * factors).sum()) / count >= COLLAPSED * len(z):
                return False
        return True
