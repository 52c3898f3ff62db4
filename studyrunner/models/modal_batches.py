"""POD coefficients in place of snapshots, with errors that are those of the full fields."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from studyrunner.data.basis import Basis
from studyrunner.data.description import VALIDATION
from studyrunner.data.snapshots import Samples
from studyrunner.models.batches import Batches


class ModalBatches(Batches):
    """Nothing here grows with the mesh. Errors are known for validation data without gaps."""

    def __init__(self, samples: Samples, basis: Basis, rank: int, device: torch.device) -> None:
        self.samples, self.device, self.why_not_resident = samples, device, None
        self.floor = float(basis.unexplained[rank])
        self.loss_factors = torch.ones(rank, device=device)
        self._coefficients = torch.tensor(basis.coefficients[:, :rank], device=device)
        self._resident = self._coefficients if device.type == "cuda" else None
        if samples.has_gaps:
            return
        to_cells = samples.to_cell_sums
        place = np.maximum(np.cumsum(samples.role == VALIDATION) - 1, 0)
        self._place, self._norms, self._dots, self._grams, self._sizes = (
            torch.tensor(values, device=device)
            for values in (
                place,
                basis.validation_norms * to_cells,
                basis.validation_dots[..., :rank] * to_cells[:, None, None],
                basis.grams[:, :rank, :rank] * to_cells[:, None, None],
                samples.cell_sizes.reshape(len(to_cells), -1).sum(axis=1, dtype=np.float64),
            )
        )

    def fetch(self, indices: Tensor | NDArray[np.intp]) -> tuple[Tensor, Tensor]:
        """Coefficients, and in place of a mask the indices, which `squares` needs."""
        indices = torch.as_tensor(indices, device=self.device)
        return self._coefficients[indices], indices

    def loss_gradient(
        self, output: Tensor, x: Tensor, present: Tensor | None, batch: int
    ) -> tuple[Tensor, Tensor]:
        error = output - x
        return error.square().sum() / batch, error.mul_(2 / batch)

    def squares(self, output: Tensor, x: Tensor, present: Tensor | None) -> Tensor:
        """‖Φ output − snapshot‖², multiplied out."""
        rows, output = self._place[present], output.double()
        terms = ((output @ self._grams - 2 * self._dots[:, rows]) * output).sum(dim=2)
        return (self._norms[rows] + terms.T).clamp_(min=0)

    def sizes(self, x: Tensor, present: Tensor | None) -> Tensor:
        return self._sizes.expand(len(x), -1)
