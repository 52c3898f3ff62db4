"""Scores a network on held-out data, from the encoder's mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.data.description import TRAINING, UNUSED, VALIDATION, Description
from studyrunner.models.batches import Batches, parts
from studyrunner.models.hierarchical import Hierarchical
from studyrunner.models.network import Autoencoder, Network
from studyrunner.models.penalties import Variational
from studyrunner.statistics.latents import Latents
from studyrunner.training.errors import Errors, Vector
from studyrunner.training.need import Need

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
        return (self._batches.fetch(indices[part]) for part in parts(len(indices), self._part))

    @torch.no_grad()
    def errors(self, indices: NDArray[np.intp]) -> Errors:
        sums = []
        for x, present in self._parts(indices):
            exact = x.double()
            error = self._network.decode(self._network.encode(x)) - exact
            terms = (error, exact, torch.ones_like(exact))
            sums.append(torch.stack([self._batches.squares(values, present) for values in terms]))
        squares, spread, weight = torch.cat(sums, dim=1).cpu().numpy()
        return Errors(squares.sum(axis=0), spread.sum(axis=0), weight.sum(axis=0), squares)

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
        self, about: Description, *, variational: bool = False, rough: bool = False
    ) -> Evaluation:
        """`rough` ranks the latents on a few snapshots: for the scheduler, never for results."""
        role = self._samples.role
        series = np.full((len(role), self._network.latent_dim), np.nan, np.float32)
        used = np.flatnonzero(role != UNUSED)
        series[used] = torch.cat([self._network.encode(x) for x, _ in self._parts(used)]).cpu()
        errors = self.errors(self._samples.indices(VALIDATION))
        metrics = errors.metrics(about)
        # A handful of held-out simulations says nothing about correlation.
        source = TRAINING if isinstance(self._network, Hierarchical) else VALIDATION
        latents = Latents.of(series[role == source])
        centre = series[role == TRAINING].mean(axis=0, dtype=np.float64)
        collapsed = self._collapsed(series[role == TRAINING])

        ranking, costs, kept = latents.varying, np.full(len(centre), np.nan), np.empty(0)
        needed = np.nan
        if not collapsed:
            held_out = self._samples.indices(VALIDATION)
            held_out = held_out[:: -(-len(held_out) // _ROUGH) if rough else 1]
            need = Need(
                self._network, self._batches, self._part, held_out, series[held_out], centre
            )
            scale = self.errors(held_out) if rough else errors
            costs = need.removal_costs(scale)
            ranking = np.argsort(-costs, kind="stable")
            kept, needed = need.keep_most_needed(ranking, scale)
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
        } | self._variational(self._samples.indices(source), latents, variational)
        return Evaluation(metrics, collapsed, statistics, series)

    def _collapsed(self, z: NDArray[np.float32]) -> bool:
        """Whether reconstructions vary by under 1% of the training data's unit variance."""
        weight = self._batches.loss_weight
        first, total, squares, count = None, weight.new_zeros(()), 0.0, 0
        for part in torch.from_numpy(z).to(weight.device).split(self._part):
            output = self._network.decode(part)
            first = output[0].clone() if first is None else first
            output = output - first
            total, count = total + output.sum(dim=0), count + len(part)
            squares += float((output.square().sum(dim=0) * weight).sum())
            # A part's scatter about its own mean is a lower bound on the whole's.
            if squares - float((total**2 * weight).sum()) / count >= COLLAPSED * len(z):
                return False
        return True

    def _variational(
        self, indices: NDArray[np.intp], latents: Latents, variational: bool
    ) -> dict[str, Vector]:
        """Each latent's KL and, for the β-VAE, the deviation that its samples have."""
        network = self._network
        if isinstance(network, Hierarchical):
            parts = [network(network.scaled(x)).divergence for x, _ in self._parts(indices)]
            return {"kl": torch.cat(parts).double().mean(dim=0).cpu().numpy()}
        assert isinstance(network, Autoencoder)
        if not variational:
            return {}
        code = torch.cat([network.encoder(x) for x, _ in self._parts(indices)]).double().cpu()
        noise = code[:, network.latent_dim :].exp().mean(dim=0).numpy()
        return {
            "kl": Variational.divergence(code).mean(dim=0).numpy(),
            "sampled_deviation": np.sqrt(latents.deviation**2 + noise),
        }
