"""Synthetic ditching loads from a von Kármán/Wagner strip model.

A rigid fuselage of the DLR-D150's size heaves, pitches and slows down as it meets calm water. Each
cross-section is a cylinder entering (or leaving) the water, with Wagner's wetted half-width
c = sqrt(4 r h) at draught h. This is a stand-in that shows the phases of an impact; it is not a
validated load prediction.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

SIZE = 128
FRAME_SECONDS = 0.1
SHORTEST, LONGEST = 18, 35
SPEEDS, SINK_RATES = (66.0, 88.0), (0.6, 3.2)  # m/s

_RADIUS, _TAIL = 2.0, 17.0  # m; the keel curves up over the last 17 m
_MASS, _INERTIA, _CENTRE = 68e3, 3.2e6, 20.5  # kg, kg m², m from the tail end
_WATER, _GRAVITY = 1025.0, 9.81
_PITCH = np.radians(6.0)
_SUBSTEPS = 20

STATIONS = np.linspace(1.0, 23.0, SIZE)  # m ahead of the tail end
GIRTH = np.linspace(0.0, 2.3, SIZE)  # m around the hull from the keel

_AFT = np.clip(1 - STATIONS / _TAIL, 0, None)
_KEEL = 2.6 * _AFT**3
_KEEL_SLOPE = np.gradient(_KEEL, STATIONS)
_KEEL_CURVATURE = np.gradient(_KEEL_SLOPE, STATIONS)
_RADII = _RADIUS * (1 - 0.65 * _AFT**2)
_ARM = STATIONS - _CENTRE
_STRIP = STATIONS[1] - STATIONS[0]


@dataclass(frozen=True)
class Impact:
    """The state of each cross-section: arrays of (frame, station)."""

    draught: Array
    entry_speed: Array
    entry_acceleration: Array


def _sections(state: Array) -> Impact:
    """Each section's motion as the passing water sees it; `state` is (variable, simulation)."""
    height, rise, pitch, pitch_rate, speed = state[:, :, None]
    return Impact(
        draught=-(height + _ARM * pitch + _KEEL),
        entry_speed=speed * (pitch + _KEEL_SLOPE) - rise - _ARM * pitch_rate,
        entry_acceleration=2 * speed * pitch_rate - speed**2 * _KEEL_CURVATURE,
    )


def _half_width(draught: Array) -> Array:
    """Wagner's wetted half-width, levelling off where the flow leaves the hull's side."""
    return _RADII * np.tanh(np.sqrt(4 * np.clip(draught, 0, None) / _RADII))


def simulate(speeds: Array, sink_rates: Array) -> list[Impact]:
    """Integrate all impacts at once, and cut each to its frames."""
    gentle, fast = np.interp(sink_rates, SINK_RATES, (1, 0)), np.interp(speeds, SPEEDS, (0, 1))
    duration = SHORTEST + (LONGEST - SHORTEST) * (0.6 * gentle + 0.4 * fast)  # in frames
    start = np.full_like(speeds, -np.min(_ARM * _PITCH + _KEEL))
    state = np.array([start, -sink_rates, np.full_like(speeds, _PITCH), 0 * speeds, speeds])
    step = FRAME_SECONDS / _SUBSTEPS
    frames = []
    for tick in range(LONGEST * _SUBSTEPS):
        now = _sections(state)
        wetted = _half_width(now.draught)
        opening = 2 * _RADII * (1 - (wetted / _RADII) ** 2) * (now.draught > 0)  # c dc/dh
        slamming = np.pi * opening * np.clip(now.entry_speed, 0, None) ** 2
        suction = 0.06 * np.pi * wetted**2 * now.entry_acceleration
        buoyancy = 4 / 3 * _GRAVITY * wetted * np.clip(now.draught, 0, None)
        load = _WATER * _STRIP * (0.10 * slamming + 0.2 * suction + buoyancy)
        _, rise, pitch, pitch_rate, speed = state
        progress = np.minimum(tick / _SUBSTEPS / duration, 1)
        lift = _MASS * _GRAVITY * (speed / speeds) ** 2 * (0.8 + 4.6 * (pitch - _PITCH))
        friction = 0.004 * _WATER * speed**2 * _STRIP * wetted.sum(1)
        trim = np.radians(5.0 + 13.0 * progress**2)  # suction raises the nose
        state[1] += step * ((load.sum(1) + lift) / _MASS - _GRAVITY - 0.9 * rise)
        state[3] += step * (0.04 * load @ _ARM / _INERTIA - 6.0 * (pitch - trim) - 3 * pitch_rate)
        state[4] -= step * (friction + np.abs(load).sum(1) * pitch) / _MASS
        state[0] += step * state[1]
        state[2] += step * state[3]
        if tick % _SUBSTEPS == 6:
            frames.append(_sections(state))
    history = np.array([[f.draught, f.entry_speed, f.entry_acceleration] for f in frames])
    lengths = np.rint(duration).astype(int)
    return [Impact(*history[:n, :, i].swapaxes(0, 1)) for i, n in enumerate(lengths)]


def pressure(impact: Impact) -> NDArray[np.float32]:
    """Hull pressure in kPa, as (frame, station, girth)."""
    wetted = _half_width(impact.draught)
    fade = np.clip((1 - np.arange(len(wetted)) / len(wetted)) / 0.35, 0, 1)[:, None]
    touch = np.tanh(np.clip(impact.draught, 0, None) / 0.03) * fade * _WATER / 1e3
    entering = np.clip(impact.entry_speed, 0, None)
    spreading = 2 * _RADII * (1 - (wetted / _RADII) ** 2)
    # Wagner's two terms: rho V c dc/dt / sqrt(c² - y²), and rho dV/dt sqrt(c² - y²). The spray
    # root's singularity is rounded off, and the suction is limited as by ventilation.
    slamming = touch * entering**2 * spreading / (wetted + 0.45)
    suction = touch * 60 * np.tanh(impact.entry_acceleration * wetted / 300)
    static = touch * _GRAVITY * impact.draught
    across = _RADII[:, None] * np.sin(np.minimum(GIRTH / _RADII[:, None], np.pi / 2))
    single = np.float32
    gap = (wetted.astype(single)[..., None] - across.astype(single)) / single(0.12)
    inside = 0.5 + 0.5 * np.tanh(gap * 2)
    root = np.sqrt(np.clip(gap, 0, None) * (0.24 / (wetted + 0.2)).astype(single)[..., None] + 0.04)
    peak = (0.45 * slamming).astype(single)[..., None] / root
    result: NDArray[np.float32] = inside * (
        peak + (suction + static).astype(single)[..., None] * np.minimum(root, 1)
    )
    return result
