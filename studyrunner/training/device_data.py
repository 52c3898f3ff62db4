"""The data that the runs of one process share."""

import torch

from studyrunner.core.model_spec import ModelSpec
from studyrunner.data.series import as_series
from studyrunner.data.snapshots import Snapshots
from studyrunner.models.batches import Batches


class DeviceData:
    """A data set on a device, for all the runs of one process."""

    def __init__(self, snapshots: Snapshots, device: torch.device) -> None:
        self.snapshots, self.device = snapshots, device
        self._batches: dict[bool, Batches] = {}

    def batches(self, spec: ModelSpec) -> Batches:
        series = spec.takes_series
        if series not in self._batches:
            samples = as_series(self.snapshots) if series else self.snapshots.samples
            self._batches[series] = Batches(samples, self.device)
        return self._batches[series]

    @property
    def resident_bytes(self) -> int:
        """Of the data that is kept on a card."""
        return sum(each.samples.values.nbytes for each in self._batches.values() if each.resident)
