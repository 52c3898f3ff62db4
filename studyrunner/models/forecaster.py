"""A small model of the latents' dynamics: from a history and the parameters, a block of steps."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

_WIDTH = 64
_PREFIX = "forecaster_"  # of its arrays in a file
_REACH = 2.0  # of whitened inputs: their root mean square is softly held below it
_HIGHEST = 1e6  # deviations, so that a rollout that blows up stays finite


class Whitening(nn.Module):
    """Histories differ mostly along a few directions; what tells them apart may lie in the rest."""

    centre: Tensor
    matrix: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("matrix", torch.zeros(size, size))

    def fit(self, samples: Tensor, floor: float) -> None:
        """`floor` is added to each direction's variance, as a share of the largest."""
        self.centre = samples.mean(dim=0)
        centred = (samples - self.centre).double()
        variances, directions = torch.linalg.eigh(centred.T @ centred / len(samples))
        spread = (variances.clamp(min=0) + floor * variances.max() + 1e-10).sqrt()
        self.matrix = (directions / spread).float()

    def forward(self, x: Tensor) -> Tensor:
        white = (x - self.centre) @ self.matrix
        return white / (1 + white.square().mean(dim=1, keepdim=True) / _REACH**2).sqrt()


def _dense(inputs: int, outputs: int) -> nn.Sequential:
    hidden = [nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()]
    return nn.Sequential(*hidden, nn.Linear(_WIDTH, outputs))


class Forecaster(nn.Module):
    """The history sets the state of an LSTM, which then runs freely for a block of steps.

    A longer rollout goes on from its own last steps. Within a block nothing is fed back, so that
    training takes one fused call for all its steps.
    """

    centre: Tensor  # of each latent, and then of each parameter
    deviation: Tensor
    low: Tensor  # of each latent in training
    high: Tensor

    def __init__(self, history: int, block: int, latents: int, parameters: int) -> None:
        super().__init__()
        self.history, self.block, self._sizes = history, block, (latents, parameters)
        for name in ("centre", "deviation"):
            self.register_buffer(name, torch.zeros(latents + parameters))
        for name in ("low", "high"):
            self.register_buffer(name, torch.zeros(latents))
        self.anywhere, self.at_start = Whitening(history * latents), Whitening(history * latents)
        self.state = _dense(2 * history * latents + parameters, _WIDTH)
        self.clock = nn.LSTM(1, _WIDTH, batch_first=True)
        self.head = _dense(_WIDTH, latents)

    def forward(self, given: Tensor, places: Tensor) -> Tensor:
        """From standardised (rollout, history, latent) to (rollout, block, latent)."""
        flat = given.flatten(1)
        state = self.state(torch.cat([self.anywhere(flat), self.at_start(flat), places], 1))[None]
        ticks = given.new_zeros(given.shape[0], self.block, 1)
        later: Tensor = self.head(self.clock(ticks, (state.tanh(), state))[0])
        return later

    def standardised(self, z: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        count, centre, deviation = self._sizes[0], self.centre, self.deviation
        return (z - centre[:count]) / deviation[:count], (places - centre[count:]) / deviation[
            count:
        ]

    def in_units(self, standardised: Tensor) -> Tensor:
        count = self._sizes[0]
        return standardised * self.deviation[:count] + self.centre[:count]

    @torch.no_grad()
    def rollouts(self, z: NDArray[Any], places: NDArray[Any], steps: int) -> NDArray[np.float32]:
        """From (rollout, history, latent) and (rollout, parameter) to (rollout, step, latent)."""
        given, known = self.standardised(
            *(torch.tensor(v, dtype=torch.float32) for v in (z, places))
        )
        blocks = []
        for _ in range(0, steps, self.block):
            blocks.append(self(given, known).clamp(-_HIGHEST, _HIGHEST))
            given = torch.cat([given, blocks[-1]], 1)[:, -self.history :]
        return self.in_units(torch.cat(blocks, 1)[:, :steps]).numpy()

    def is_blown_up(self, z: NDArray[Any]) -> NDArray[np.bool_]:
        """For each of (..., latent): whether one has left its range in training by that range."""
        low, high = self.low.numpy(), self.high.numpy()
        margin = np.maximum(high - low, 2 * self.deviation[: len(low)].numpy())
        return np.asarray(~((z >= low - margin) & (z <= high + margin)).all(axis=-1))

    def arrays(self) -> dict[str, NDArray[Any]]:
        sizes = {"sizes": torch.tensor([self.history, self.block, *self._sizes])}
        return {_PREFIX + name: v.numpy() for name, v in (self.state_dict() | sizes).items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        own = {n.removeprefix(_PREFIX): v for n, v in arrays.items() if n.startswith(_PREFIX)}
        with torch.random.fork_rng(devices=[]):
            forecaster = cls(*own.pop("sizes").tolist())
        forecaster.load_state_dict({name: torch.from_numpy(v) for name, v in own.items()})
        return forecaster.eval().requires_grad_(False)
