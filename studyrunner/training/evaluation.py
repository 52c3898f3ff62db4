"""Scores a network on held-out data, from the encoder's mean."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.data.description import TRAINING, UNUSED, VALIDATION, Description
from studyrunner.models.batches import Batches, slices
from studyrunner.models.network import Cut, Network
from studyrunner.models.ordered import SMALL_ERROR
from studyrunner.statistics.errors import Errors
from studyrunner.statistics.latents import Latents
from studyrunner.training.importance import LatentImportance

COLLAPSED = 0.01  # of the training variance
_ROUGH = 24  # snapshots
Outputs = Callable[[Tensor, Tensor | None], Iterable[Tensor]]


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

    def _reconstructed(self, x: Tensor, present: Tensor | None) -> Tensor:
        return self._network.decode(self._network.encode_with_gaps(x, present))

    def _errors(self, indices: NDArray[np.intp], outputs: Outputs) -> list[Errors]:
        """One for each of the outputs that a part of the samples is turned into."""
        sums, squares = [], self._batches.squares
        for x, present in self._parts(indices):
            exact = x.double()
            terms = [squares(output.double(), exact, present) for output in outputs(x, present)]
            spread = squares(torch.zeros_like(exact), exact, present)
            sums.append(torch.stack([spread, self._batches.sizes(x, present), *terms]))
        spread, sizes, *found = torch.cat(sums, dim=1).cpu().numpy()
        return [
            Errors(own.sum(axis=0), spread.sum(axis=0), sizes.sum(axis=0), own) for own in found
        ]

    @torch.no_grad()
    def errors(self, indices: NDArray[np.intp]) -> Errors:
        return self._errors(indices, lambda x, present: [self._reconstructed(x, present)])[0]

    @torch.no_grad()
    def decoded_errors(self, indices: NDArray[np.intp], z: NDArray[Any]) -> Errors:
        """Of other latents than their own, such as forecast ones, for these samples."""
        latents = torch.tensor(z, dtype=torch.float32, device=self._batches.device)
        parts = iter(latents.split(self._part))
        return self._errors(indices, lambda x, present: [self._network.decode(next(parts))])[0]

    @torch.no_grad()
    def cut_errors(self, counts: Sequence[int] = ()) -> list[Errors]:
        """On validation data, with only so many first latents; by default 1, 2, 3, ..."""

        def outputs(x: Tensor, present: Tensor | None) -> Iterator[Tensor]:
            z = self._network.encode_with_gaps(x, present)
            for count in counts or range(1, z.shape[1] + 1):
                yield Cut(self._network, count).decode(z[:, :count])

        return self._errors(self._samples.indices(VALIDATION), outputs)

    def nested_nmse(self) -> float:
        """What an ordered model is trained to lower: a geometric mean over 1, 2, 4, ... latents."""
        size = self._network.latent_dim
        counts = sorted({size, *(1 << power for power in range(size.bit_length()))})
        errors = np.array([each.nmse for each in self.cut_errors(counts)])
        return float(np.exp(np.log(errors + SMALL_ERROR).mean()) - SMALL_ERROR)

    @torch.no_grad()
    def nmse(self) -> float:
        """For the learning curve, with each snapshot's sum in single precision."""
        indices = self._samples.indices(VALIDATION)
        self._totals = self._totals or self.errors(indices)
        squares = [
            self._batches.squares(self._reconstructed(x, present), x, present)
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
        encoded = [self._network.encode_with_gaps(*part) for part in self._parts(used)]
        series[used] = torch.cat(encoded).cpu()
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
        metrics |= latents.metrics(ranking, needed, collapsed=collapsed)
        statistics = latents.details() | {
            "training_mean": centre,
            "removal_cost": costs,
            "kept_nmse": kept,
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
