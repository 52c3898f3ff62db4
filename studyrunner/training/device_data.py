"""The data that the runs of one process share."""

from collections.abc import Hashable

import torch

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.basis import Basis, cached_stem
from studyrunner.data.sampling import sampling_of
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.batches import Batches
from studyrunner.models.modal import OnBasis
from studyrunner.models.modal_batches import ModalBatches
from studyrunner.models.network import Network
from studyrunner.training.evaluation import Evaluator


class DeviceData:
    """A data set on a device, for all the runs of one process."""

    def __init__(self, snapshots: Snapshots, device: torch.device) -> None:
        self.snapshots, self.device = snapshots, device
        self._batches: dict[Hashable, Batches] = {}
        self._bases: dict[str, Basis] = {}

    def batches(self, spec: ModelSpec) -> Batches:
        """What such a network is trained on."""
        if not spec.basis:
            return self.field_batches(spec)
        rank = spec.architecture.rank
        if (key := (spec.basis, rank)) not in self._batches:
            basis = self._basis(spec.basis)
            self._batches[key] = ModalBatches(self.snapshots.samples, basis, rank, self.device)
        return self._batches[key]

    def field_batches(self, spec: ModelSpec) -> Batches:
        sampling = sampling_of(spec.model)
        if sampling not in self._batches:
            self._batches[sampling] = Batches(sampling.samples(self.snapshots), self.device)
        return self._batches[sampling]

    def on_fields(self, network: Network, spec: ModelSpec) -> Network:
        """The network, as one that takes and gives standardised fields."""
        if not spec.basis:
            return network
        basis, description = self._basis(spec.basis), self.snapshots.description
        return OnBasis(network, spec.architecture.rank, basis, description).to(self.device)

    def evaluator(self, network: Network, spec: ModelSpec) -> Evaluator:
        """Coefficients give the fields' errors, unless each snapshot has gaps of its own."""
        if not (spec.basis and self.snapshots.samples.has_gaps):
            return Evaluator(network, self.batches(spec), spec.part_size(self.device.type))
        part = spec.field_part_size(self.device.type)
        return Evaluator(self.on_fields(network, spec), self.field_batches(spec), part)

    def _basis(self, digest: str) -> Basis:
        if digest not in self._bases:
            self._bases[digest] = Basis.open(cached_stem(self.snapshots.folder, digest))
        return self._bases[digest]

    @property
    def resident_bytes(self) -> int:
        """Of the data that is kept on a card."""
        return sum(each.resident_bytes for each in self._batches.values())
