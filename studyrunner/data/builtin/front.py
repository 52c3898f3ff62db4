"""A synthetic travelling front: transport that linear methods interpolate badly."""

import numpy as np
from numpy.typing import NDArray

X = np.linspace(0.0, 1.0, 512)
TIMES = np.linspace(0.0, 1.0, 64)
SPEEDS = np.linspace(0.1, 0.9, 21)
_START, _WIDTH = 0.05, 0.004


def concentration(speed: float) -> NDArray[np.float32]:
    """One behind the front and zero ahead of it, as (time, x)."""
    ahead = X - _START - speed * TIMES[:, None]
    return (0.5 - 0.5 * np.tanh(ahead / _WIDTH)).astype(np.float32)
