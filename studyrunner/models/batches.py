"""Samples as tensors, and the weighted squared error that the loss and the metrics share."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.core.errors import size_text
from studyrunner.data.snapshots import Samples, chunks

DATA_SHARE = 0.5  # of the process's part of a GPU's memory, up to which data stays on it


def slices(count: int, size: int) -> list[slice]:
    """Full parts and a remainder, so that oneDNN prepares its kernels for few shapes."""
    return [slice(start, start + size) for start in range(0, count, size)]


class Batches:
    floor = 0.0  # the training data's error that no network can remove

    def __init__(self, samples: Samples, device: torch.device) -> None:
        self.samples, self.device = samples, device
        self.cell_sizes = torch.tensor(samples.cell_sizes, device=device)
        self.uniform = not samples.has_gaps and bool((samples.cell_sizes == 1).all())
        self.loss_factors = torch.tensor(samples.loss_factors, dtype=torch.float32, device=device)
        self._resident: Tensor | None = None
        self.why_not_resident = self._move_to_card() if device.type == "cuda" else None

    def _move_to_card(self) -> str | None:
        """Keeps the samples on the card, or says why not."""
        samples, needed = self.samples, self.samples.values.nbytes
        total = torch.cuda.get_device_properties(self.device).total_memory
        allowed = total * torch.cuda.get_per_process_memory_fraction()
        streamed = f"the data ({size_text(needed)}) is sent to the GPU batch by batch, as"
        if needed > DATA_SHARE * allowed:
            return f"{streamed} it would take over half of a run's {size_text(allowed)} there"
        try:
            self._resident = torch.empty(samples.values.shape, device=self.device)
        except torch.OutOfMemoryError:
            return f"{streamed} the card has too little free memory"
        for chunk in chunks(np.arange(len(samples.role)), samples.values[0].size):
            self._resident[chunk[0] : chunk[-1] + 1] = torch.from_numpy(samples.values[chunk])
        return None

    @property
    def resident(self) -> bool:
        return self._resident is not None

    @property
    def resident_bytes(self) -> int:
        return 0 if self._resident is None else self._resident.nbytes

    def fetch(self, indices: Tensor | NDArray[np.intp]) -> tuple[Tensor, Tensor | None]:
        """Samples with their gaps at the mean, and where they are not gaps."""
        indices = torch.as_tensor(indices)
        if self._resident is not None:
            x = self._resident[indices]
        else:
            x = torch.from_numpy(self.samples.values[indices.cpu().numpy()]).to(self.device)
        if not self.samples.has_gaps:
            return x, None
        return x.nan_to_num(), ~x.isnan()

    def loss_gradient(
        self, output: Tensor, x: Tensor, present: Tensor | None, batch: int
    ) -> tuple[Tensor, Tensor]:
        """These samples' part of a batch's mean squared error, and its gradient in `output`."""
        error = output - x
        if self.uniform:
            flat = error.permute(*np.argsort(error.stride())[::-1]).flatten()
            count = batch * x[0].numel()
            return flat.dot(flat) / count, error.mul_(2 / count)
        gradient = error * (self.loss_factors * (2 / batch))
        if present is not None:
            gradient *= present
        return error.mul_(gradient).sum() / 2, gradient

    def squares(self, output: Tensor, x: Tensor, present: Tensor | None) -> Tensor:
        """Weighted sums of squared errors, as (sample, field). It may overwrite `output`."""
        return self._weighted_sums(output.sub_(x).square_(), present)

    def sizes(self, x: Tensor, present: Tensor | None) -> Tensor:
        """Of the cells that those sums cover."""
        return self._weighted_sums(torch.ones_like(x, dtype=torch.float64), present)

    def _weighted_sums(self, squares: Tensor, present: Tensor | None) -> Tensor:
        if not self.uniform:
            squares *= self.cell_sizes if present is None else self.cell_sizes * present
        return squares.sum(dim=tuple(range(2, squares.ndim)))
