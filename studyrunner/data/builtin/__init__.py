"""Synthetic stand-ins, generated from a seed."""

import numpy as np

from studyrunner.data.builtin import ditching, front, wake
from studyrunner.data.geometry import Geometry
from studyrunner.data.source import Block, Source

VERSION = 1  # raise it with any change to the generated numbers
VALIDATION = {"ditching": 20, "periodic_flow": 100, "travelling_front": 4}


def _ditching(random: np.random.Generator) -> Source:
    speeds = random.uniform(*ditching.SPEEDS, 343)
    sink_rates = random.uniform(*ditching.SINK_RATES, 343)
    impacts = ditching.simulate(speeds, sink_rates)
    geometry = Geometry(
        ("x", "y"),
        (ditching.SIZE, ditching.SIZE),
        {"x": ditching.STATIONS, "y": ditching.GIRTH},
        labels={"x": "ahead of the tail [m]", "y": "girth [m]", "time": "time [s]"},
    )
    blocks = (
        Block(
            ditching.pressure(impact)[:, None],
            index,
            ditching.FRAME_SECONDS * np.arange(len(impact.draught), dtype=float),
        )
        for index, impact in enumerate(impacts)
    )
    count = sum(len(impact.draught) for impact in impacts)
    return Source(["load"], ["kPa"], geometry, np.ones(geometry.shape), count, blocks, [], [])


def _periodic_flow(random: np.random.Generator) -> Source:
    phase, times = random.random(), np.arange(1000.0)
    labels = {"x": "x / c", "y": "y / c", "time": "t U / c"}
    geometry = Geometry(("y", "x"), (88, 300), {"y": wake.Y, "x": wake.X}, labels=labels)
    blocks = (Block(wake.velocity(span, phase), 0, span) for span in np.split(times, 10))
    return Source(["u", "v"], ["U", "U"], geometry, np.ones(geometry.shape), 1000, blocks, [], [])


def _travelling_front(random: np.random.Generator) -> Source:
    speeds = front.SPEEDS + random.uniform(-0.004, 0.004, len(front.SPEEDS))
    geometry = Geometry(("x",), front.X.shape, {"x": front.X}, labels={"time": "time"})
    blocks = (
        Block(front.concentration(speed)[:, None], index, front.TIMES)
        for index, speed in enumerate(speeds)
    )
    count, rows = len(speeds) * len(front.TIMES), list(speeds[:, None])
    return Source(["c"], [""], geometry, np.ones(geometry.shape), count, blocks, rows, ["speed"])


def generate(name: str, seed: int) -> Source:
    makers = {
        "ditching": _ditching,
        "periodic_flow": _periodic_flow,
        "travelling_front": _travelling_front,
    }
    return makers[name](np.random.default_rng(seed))
