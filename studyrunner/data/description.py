"""Everything about a prepared data set but its snapshots. A study folder keeps a copy."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core import files
from studyrunner.data.geometry import Geometry

UNUSED, TRAINING, VALIDATION, TEST = range(4)
ROLES = ("unused", "training", "validation", "test")
_CELL_SIZES = "weight"  # their name in the file


@dataclass(frozen=True)
class Description:
    fingerprint: str  # of the numbers, their split and their scaling
    origin: str
    synthetic: bool
    fields: list[str]
    units: list[str]
    geometry: Geometry
    mean: NDArray[np.float64]  # (field, *space); NaN where masked
    scale: NDArray[np.float64]  # (field,); 0 for a constant field
    cell_sizes: NDArray[np.float32]  # (field, *space); 0 where masked or in a constant field
    role: NDArray[np.int8]  # (snapshot,)
    simulation: NDArray[np.int64]  # (snapshot,), from 0
    time: NDArray[np.float64]  # (snapshot,)
    parameters: NDArray[np.float64]  # (simulation, parameter)
    parameter_names: list[str]
    coverage: NDArray[
        np.float64
    ]  # (field,): the size of a training snapshot's cells, gaps left out
    gaps: int
    notes: list[str]
    simulation_names: list[str] = field(default_factory=list)  # "" where there is none

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one snapshot: (field, *space)."""
        return self.mean.shape

    def indices(self, role: int) -> NDArray[np.intp]:
        return np.flatnonzero(self.role == role)

    def simulations(self, role: int) -> NDArray[np.int64]:
        return np.unique(self.simulation[self.role == role])

    def independent_simulations(self, role: int) -> NDArray[np.int64] | None:
        """Each held-out snapshot's simulation; None if the data is one series, split by time."""
        return self.simulation[self.role == role] if len(self.simulations(TRAINING)) > 1 else None

    def field_label(self, index: int) -> str:
        return self.fields[index] + (f" [{self.units[index]}]" if self.units[index] else "")

    def split_text(self) -> str:
        pieces = []
        for role in (TRAINING, VALIDATION, TEST):
            count, simulations = len(self.indices(role)), len(self.simulations(role))
            whole = f" ({simulations:,} simulations)" if simulations > 1 else ""
            pieces += [f"{count:,} {ROLES[role]} snapshots{whole}"] if count else []
        return ", ".join(pieces)

    def save(self, folder: Path) -> None:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        geometry = values.pop("geometry")
        arrays = {name: values.pop(name) for name in list(values) if hasattr(values[name], "ndim")}
        arrays[_CELL_SIZES] = arrays.pop("cell_sizes")
        values |= {"axes": geometry.axes, "shape": geometry.shape, "labels": geometry.labels}
        files.write(folder / "description.npz", files.pack(arrays | geometry.arrays()))
        files.write_json(folder / "description.json", values)

    @classmethod
    def load(cls, folder: Path) -> "Description":
        values: dict[str, Any] = files.read_json(folder / "description.json")
        arrays = files.read_arrays(folder / "description.npz")
        values |= arrays | {"geometry": Geometry.restore(values, arrays)}
        values["cell_sizes"] = arrays[_CELL_SIZES]
        values.setdefault("simulation_names", [""] * len(values["parameters"]))
        return cls(**{each.name: values[each.name] for each in fields(cls)})
