"""Scores a network on held-out data, from the encoder's mean."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.data.description import TRAINING, UNUSED, VALIDATION, Description
from studyrunner.models.hierarchical import Hierarchical
from studyrunner.models.network import Autoencoder, Network
from studyrunner.models.penalties import Variational
from studyrunner.training.batches import Batches
from studyrunner.training.latents import Latents

NEEDED = 0.95  # of the variance that the model explains
COLLAPSED = 0.01  # of the training variance
_CURVE = 12  # latents up to which the error is kept, even if fewer are needed

Vector = NDArray[np.float64]


@dataclass(frozen=True)
class Errors:
    """Weighted sums per field, in standardised units."""

    squares: Vector
    spread: Vector  # of the data about the training mean
    weight: Vector

    def mean(self, sums: Vector) -> float:
        return float((sums[self.weight > 0] / self.weight[self.weight > 0]).mean())

    def metrics(self, about: Description) -> dict[str, float]:
        squares, spread = self.squares * about.scale**2, self.spread * about.scale**2
        with np.errstate(divide="ignore", invalid="ignore"):
            metrics = {
                "nmse": self.mean(self.squares),
                "mean_nmse": self.mean(self.spread),
                "mse": squares.sum() / self.weight.sum(),
                "energy": 1 - squares.sum() / spread.sum(),
            }
            for index, name in enumerate(about.fields if len(about.fields) > 1 else ()):
                metrics[f"mse_{name}"] = squares[index] / self.weight[index]
                metrics[f"energy_{name}"] = 1 - squares[index] / spread[index]
        return {name: float(v) if np.isfinite(v) else np.nan for name, v in metrics.items()}


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    collapsed: bool
    statistics: dict[str, NDArray[Any]]  # per latent
    series: NDArray[np.float32]  # (sample, latent); NaN for unused samples


class Evaluator:
    def __init__(self, network: Network, batches: Batches, part: int) -> None:
        self._network, self._batches, self._part = network, batches, part
        self._samples = batches.samples

    def _parts(self, indices: NDArray[np.intp]) -> Iterator[tuple[Tensor, Tensor | None]]:
        self._network.eval()
        for part in np.array_split(indices, -(-len(indices) // self._part)):
            yield self._batches.fetch(part)

    @torch.no_grad()
    def errors(self, role: int = VALIDATION) -> Errors:
        sums = torch.zeros((3, self._samples.shape[0]), dtype=torch.float64)
        for x, present in self._parts(self._samples.indices(role)):
            exact = x.double()
            error = self._network.decode(self._network.encode(x)) - exact
            for row, values in enumerate((error, exact, torch.ones_like(exact))):
                sums[row] += self._batches.squares(values, present).sum(dim=0).cpu()
        return Errors(*sums.numpy())

    def nmse(self) -> float:
        errors = self.errors()
        return errors.mean(errors.squares)

    @torch.no_grad()
    def evaluate(self, about: Description, *, variational: bool = False) -> Evaluation:
        role = self._samples.role
        series = np.full((len(role), self._network.latent_dim), np.nan, np.float32)
        used = np.flatnonzero(role != UNUSED)
        series[used] = torch.cat([self._network.encode(x) for x, _ in self._parts(used)]).cpu()
        errors = self.errors()
        metrics = errors.metrics(about)
        # A handful of held-out simulations says nothing about correlation.
        source = TRAINING if isinstance(self._network, Hierarchical) else VALIDATION
        latents = Latents.of(series[role == source])
        centre = series[role == TRAINING].mean(axis=0, dtype=np.float64)
        collapsed = self._collapsed(series[role == TRAINING])

        ranking, costs, kept = latents.varying, np.full(len(centre), np.nan), [np.nan]
        needed = np.nan
        if not collapsed:
            costs = self._removal_costs(series, centre, errors)
            ranking = np.argsort(-costs, kind="stable")
            kept, needed = self._keep_most_needed(series, centre, ranking, errors)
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
            "kept_nmse": np.array(kept),
            "samples": np.array(latents.count),
        } | self._variational(self._samples.indices(source), latents, variational)
        return Evaluation(metrics, collapsed, statistics, series)

    def _collapsed(self, z: NDArray[np.float32]) -> bool:
        """Whether reconstructions vary by under 1% of the training data's unit variance."""
        first, total, squares, count = None, 0.0, 0.0, 0
        weight = self._batches.loss_weight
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

    def _nmse_with(
        self, series: NDArray[np.float32], centre: Vector, masks: NDArray[np.bool_], errors: Errors
    ) -> Vector:
        """Validation `nmse` for each mask of latents to keep, the others at their training mean."""
        device, start = self._batches.device, 0
        indices = self._samples.indices(VALIDATION)
        z, rest = (
            torch.tensor(series[indices], device=device),
            torch.tensor(centre).float().to(device),
        )
        keep = torch.tensor(masks, device=device)
        sums = torch.zeros((len(masks), len(errors.weight)), dtype=torch.float64, device=device)
        for x, present in self._parts(indices):
            own, start = z[start : start + len(x)], start + len(x)
            for row in range(len(masks)):
                error = self._network.decode(torch.where(keep[row], own, rest)).sub_(x)
                sums[row] += self._batches.squares(error, present).sum(dim=0, dtype=torch.float64)
        return np.array([errors.mean(row) for row in sums.cpu().numpy()])

    def _removal_costs(self, series: NDArray[np.float32], centre: Vector, errors: Errors) -> Vector:
        costs = np.zeros(len(centre))
        moving = np.flatnonzero((series[self._samples.role == VALIDATION] != centre).any(axis=0))
        without = self._nmse_with(series, centre, ~np.eye(len(centre), dtype=bool)[moving], errors)
        costs[moving] = without - errors.mean(errors.squares)
        return costs

    def _keep_most_needed(
        self, series: NDArray[np.float32], centre: Vector, ranking: NDArray[np.intp], errors: Errors
    ) -> tuple[list[float], float]:
        """`nmse` with the 1, 2, ... most needed latents, and how many are needed."""
        nmse, mean_nmse = errors.mean(errors.squares), errors.mean(errors.spread)
        enough = mean_nmse - NEEDED * (mean_nmse - nmse)
        place = np.argsort(ranking)
        kept: list[float] = []
        needed = np.nan
        for count in range(1, len(ranking) + 1):
            if count > _CURVE and (nmse >= mean_nmse or not np.isnan(needed)):
                break
            whole = count == len(ranking)
            kept.append(
                nmse if whole else self._nmse_with(series, centre, place[None] < count, errors)[0]
            )
            if np.isnan(needed) and nmse < mean_nmse and kept[-1] <= enough:
                needed = count
        return kept, needed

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
