"""The data that the runs of one process share."""

import torch

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.sampling import Sampling, sampling_of
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.batches import Batches


class DeviceData:
    """A data set on a device, for all the runs of one process."""

    def __init__(self, snapshots: Snapshots, device: torch.device) -> None:
        self.snapshots, self.device = snapshots, device
        self._batches: dict[Sampling, Batches] = {}

    def batches(self, spec: ModelSpec) -> Batches:
        sampling = sampling_of(spec.model)
        if sampling not in self._batches:
            self._batches[sampling] = Batches(sampling.samples(self.snapshots), self.device)
        return self._batches[sampling]

    @property
    def resident_bytes(self) -> int:
        """Of the data that is kept on a card."""
        return sum(each.samples.values.nbytes for each in self._batches.values() if each.resident)
