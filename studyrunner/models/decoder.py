"""A trained decoder, as the measure of how far apart two sets of latents are."""

from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data import series
from studyrunner.data.description import Description
from studyrunner.data.sampling import sampling_of
from studyrunner.data.snapshots import loss_factors
from studyrunner.models.batches import slices
from studyrunner.models.network import Network

_MOST_PROBES = 2e8  # values that are decoded to find the metric
_NUDGE = 0.05  # of a latent's deviation


def device_of(network: Network) -> torch.device:
    tensor = next(chain(network.parameters(), network.buffers()), None)
    return torch.device("cpu") if tensor is None else tensor.device


class Decoder:
    """`network` is as it was trained, so for a modal one nothing here grows with the mesh."""

    def __init__(self, network: Network, spec: ModelSpec, description: Description) -> None:
        self._network, self._device = network.eval(), device_of(network)
        self._part = spec.part_size(self._device.type)
        factors: Any = np.ones(spec.architecture.rank)
        if not spec.basis:
            factors = loss_factors(description.cell_sizes, description.coverage)
        if sampling_of(spec.model).spans_time:
            factors = factors[:, None] / series.common_length(description)
        self._root = torch.tensor(np.sqrt(factors), dtype=torch.float32, device=self._device)

    def _outputs(self, z: NDArray[Any]) -> torch.Tensor:
        """Flattened, and scaled so that a squared difference is an `nmse`."""
        latents = torch.tensor(z, dtype=torch.float32, device=self._device)
        return (self._network.decode(latents) * self._root).flatten(1)

    @torch.no_grad()
    def distances(self, z: NDArray[Any], others: list[NDArray[Any]]) -> NDArray[np.float64]:
        """(other, row): the `nmse` of their reconstructions against those of `z`."""
        found = np.zeros((len(others), len(z)))
        for part in slices(len(z), self._part):
            own = self._outputs(z[part])
            for row, other in enumerate(others):
                found[row, part] = (self._outputs(other[part]) - own).square().sum(dim=1).cpu()
        return found

    @torch.no_grad()
    def metric(self, z: NDArray[Any]) -> NDArray[np.float64]:
        """M, such that a small error e in latents like these costs an `nmse` of about eᵀMe."""
        size = z.shape[1]
        count = int(np.clip(_MOST_PROBES / (10 * size * self._root.numel()), 8, 256))
        nudges = _NUDGE * np.where(z.std(axis=0) > 0, z.std(axis=0), 1)
        probes, total = z[np.random.default_rng(0).permutation(len(z))[:count]], 0
        for probe in probes:
            outputs = self._outputs(np.vstack([probe, probe + np.diag(nudges)]))
            changes = outputs[1:] - outputs[0]
            total += (changes @ changes.T).double().cpu().numpy()
        return np.asarray(total / len(probes) / np.outer(nudges, nudges))
