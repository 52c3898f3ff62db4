"""Where the values of a snapshot lie."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Geometry:
    axes: tuple[str, ...]  # in the file's order
    shape: tuple[int, ...]
    lines: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # of a rectilinear grid
    points: NDArray[np.float64] | None = None  # (point, dimension), for any other layout
    triangles: NDArray[np.int64] | None = None
    labels: dict[str, str] = field(default_factory=dict)  # axis titles, with units
    ids: NDArray[Any] | None = None  # (point,): the data's own numbers or names for its points
    topology: str = ""  # a digest of the cells, by which a mesh is known when it has moved

    @property
    def is_grid(self) -> bool:
        return self.axes != ("point",)

    def __str__(self) -> str:
        sizes = " × ".join(map(str, self.shape))
        return f"{sizes} points ({', '.join(self.axes)})" if self.is_grid else f"{sizes} points"

    def line(self, axis: str) -> NDArray[np.float64]:
        """An axis's coordinates, or its indices if the data has none."""
        return self.lines.get(axis, np.arange(self.shape[self.axes.index(axis)], dtype=float))

    def label(self, axis: str) -> str:
        located = axis in self.lines or self.points is not None
        return self.labels.get(axis, axis if located else f"{axis} index")

    def positions(self) -> NDArray[np.float64] | None:
        """(point, dimension), if the data says where all its points are."""
        if self.points is not None or set(self.lines) != set(self.axes):
            return self.points
        spread = np.meshgrid(*(self.lines[axis] for axis in self.axes), indexing="ij")
        return np.column_stack([spread[index].ravel() for index in np.argsort(self.axes)])

    def arrays(self) -> dict[str, NDArray[Any]]:
        named = {"points": self.points, "triangles": self.triangles, "ids": self.ids}
        named["topology"] = np.array(self.topology) if self.topology else None
        return {f"line_{axis}": line for axis, line in self.lines.items()} | {
            name: values for name, values in named.items() if values is not None
        }

    @classmethod
    def restore(cls, values: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> "Geometry":
        axes = tuple(values["axes"])
        lines = {axis: arrays[f"line_{axis}"] for axis in axes if f"line_{axis}" in arrays}
        points, triangles = arrays.get("points"), arrays.get("triangles")
        known_by = arrays.get("ids"), str(arrays.get("topology", ""))
        return cls(
            axes, tuple(values["shape"]), lines, points, triangles, values["labels"], *known_by
        )
