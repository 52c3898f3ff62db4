"""Which fields an XDMF file declares where.

VTK's reader keeps each mesh with the fields that it first read on it, and hands those out again
with every grid and step that shares the mesh.
"""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np


def _fields(grid: ElementTree.Element) -> set[str | None]:
    return {attribute.get("Name") for attribute in grid.iter("Attribute")}


class Declared:
    def __init__(self, path: Path) -> None:
        root = ElementTree.parse(path).getroot()
        self._by_grid: dict[str | None, set[str | None]] = defaultdict(set)
        self._by_time: dict[float, set[str | None]] = defaultdict(set)
        self._timed: set[str | None] = set()
        if any(element.get("href") for element in root.iter()):
            return  # it includes other files, whose declarations are not followed
        for grid in root.iterfind("Domain/Grid"):
            self._by_grid[grid.get("Name")] |= _fields(grid)
        for grid in root.iter("Grid"):
            if (time := grid.find("Time[@Value]")) is not None:
                self._by_time[float(np.float32(time.attrib["Value"]))] |= _fields(grid)
                self._timed |= _fields(grid)

    def drop_stale(self, block: str, time: float | None, mesh: Any) -> None:
        in_grid = self._by_grid.get(block.partition("/")[0]) if len(self._by_grid) > 1 else None
        in_step = self._by_time.get(float(np.float32(time or 0)))
        for data in (mesh.point_data, mesh.cell_data):
            for name in list(data):
                of_other_grid = in_grid is not None and name not in in_grid
                of_other_step = in_step is not None and name in self._timed - in_step
                if of_other_grid or of_other_step:
                    del data[name]
