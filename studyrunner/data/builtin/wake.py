"""A synthetic periodic wake: a street of Gaussian vortices behind a bluff body.

The velocity is the curl of a stream function, so it is free of divergence. It is kinematic, not a
solution of the Navier-Stokes equations. Its phase alone fixes the state, so two latent variables
can describe it, while POD needs a pair of modes for each harmonic.
"""

import numpy as np
from numpy.typing import NDArray

X = np.linspace(-9.0, 87.0, 300)  # in plate lengths, as in the published benchmark
Y = np.linspace(-14.0, 14.0, 88)

_PERIOD = 4 * np.pi + 0.7  # snapshots; irrational, so that no phase comes twice
_SPACING = 11.0  # between vortices of one sign


def velocity(times: NDArray[np.float64], phase: float) -> NDArray[np.float32]:
    """Velocity in units of the inflow, as (time, component, y, x)."""
    count = np.arange(-2, 20)
    cycles = (times[:, None] / _PERIOD + phase) % 1
    x = _SPACING * (cycles + count / 2)  # (time, vortex)
    side = np.where(count % 2, 1.0, -1.0)
    age = np.clip(x, 0, None)
    y = side * (0.9 + 1.7 * (1 - np.exp(-age / 18)))
    core = np.sqrt(0.7 + 0.035 * age)[..., None]
    formed = (1 - np.exp(-((age / 4) ** 2))) * np.clip((98 - age) / 10, 0, 1)
    strength = (-1.3 * side * formed * np.exp(-age / 70))[..., None]

    dx, dy = (X - x[..., None]) / core, (Y - y[..., None]) / core
    along, across = np.exp(-(dx**2) / 2), strength * np.exp(-(dy**2) / 2)
    u = (-dy / core * across).swapaxes(1, 2) @ along
    v = across.swapaxes(1, 2) @ (dx / core * along)
    return np.stack([1 + u, v], axis=1).astype(np.float32)
