"""Any data set as one stream of blocks of snapshots, in the data's own units."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.geometry import Geometry


@dataclass(frozen=True)
class Block:
    """Consecutive snapshots of one simulation."""

    values: NDArray[np.floating]  # (snapshot, field, *space)
    simulation: int
    times: NDArray[np.float64] | None = None
    label: str = ""


@dataclass(frozen=True)
class Source:
    fields: list[str]
    units: list[str]
    geometry: Geometry
    cell_sizes: NDArray[np.float64]
    count: int  # of snapshots; an estimate where parts differ in length
    blocks: Iterator[Block]
    parameters: list[NDArray[np.float64]]  # a row per simulation, once the blocks are read
    parameter_names: list[str]
    simulation_names: list[str] = field(default_factory=list)  # likewise; "" where there is none
    simulation_labels: list[str] = field(default_factory=list)  # likewise: where each was found
    notes: list[str] = field(default_factory=list)  # likewise: what the user should know
