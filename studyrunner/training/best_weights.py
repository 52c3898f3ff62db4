"""Remembers a run's best weights, and returns to them if training then went astray."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

_OVERFITTED = 1.05  # the last validation error, relative to the best


@dataclass(frozen=True)
class Measured:
    """A row of the learning curve."""

    mse: float
    penalty: float
    nmse: float


class BestWeights:
    """With `start`, the first weights compete too: those of a modal network are POD."""

    def __init__(self, network: nn.Module, curve: Tensor, start: Measured | None) -> None:
        self._network, self._curve, self._start = network, curve, start
        self.weights = [tensor.clone() for tensor in network.state_dict().values()]
        self.epoch = torch.tensor(0)

    def _best(self) -> Measured | None:
        return Measured(*self._curve[int(self.epoch) - 1].tolist()) if self.epoch else self._start

    @torch.no_grad()
    def consider(self, epoch: int, weight: float) -> int | None:
        """Call it after each validation. After the last, gives the epoch that it returned to."""
        weights = list(self._network.state_dict().values())
        now, best = Measured(*self._curve[epoch - 1].tolist()), self._best()
        if best is None or now.nmse <= best.nmse:
            self.epoch.fill_(epoch)
            torch._foreach_copy_(self.weights, weights)
        elif epoch == len(self._curve) and self._went_astray(now, best, weight):
            torch._foreach_copy_(weights, self.weights)
            return int(self.epoch)
        return None

    def _went_astray(self, now: Measured, best: Measured, weight: float) -> bool:
        """An error that is the price of a lower penalty is what the loss asked for, and stays."""
        overfitted = now.mse < best.mse
        if self._start is None:
            return overfitted and now.nmse > _OVERFITTED * best.nmse
        paid_for = now.nmse + weight * now.penalty < best.nmse + weight * best.penalty
        worse = now.nmse > min(_OVERFITTED * best.nmse, self._start.nmse)
        return worse and (overfitted or not paid_for)
