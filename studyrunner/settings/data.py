"""The `data` section of a study file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    StrictInt,
    Tag,
    ValidationInfo,
    model_validator,
)

from studyrunner.core.errors import InputError
from studyrunner.settings.base import Count, Name, Natural, Number, OneOrMore, Positive, Section

SERIES_AXES = ("simulation", "time", "sample")
GRID_AXES = ("x", "y", "z")
SPACE_AXES = (*GRID_AXES, "point")
UNSETTLED = "?"


def _settled(axis: Any) -> Any:
    if isinstance(axis, str) and UNSETTLED in axis:
        raise ValueError(
            "the data file does not settle this axis. Replace each '?' by the axis's name: "
            f"{', '.join((*SERIES_AXES, 'component', *SPACE_AXES))}."
        )
    return axis


def _absolute(path: str, info: ValidationInfo) -> str:
    return os.path.normpath(Path(info.context or Path.cwd()) / os.path.expanduser(path))


def _share_or_count(value: float) -> float:
    if value >= 1 and value != int(value):
        raise ValueError(f"give a share below 1 or a whole number, not {value}.")
    return value


Axis = Annotated[
    Literal["simulation", "time", "sample", "component", "x", "y", "z", "point"],
    Name,
    BeforeValidator(_settled),
]
Located = Annotated[Literal["x", "y", "z", "point", "time", "simulation"], Name]
FilePath = Annotated[str, Field(min_length=1), AfterValidator(_absolute)]


class OtherFile(Section):
    path: FilePath
    """A file, or a pattern, laid out like the training data."""


class Simulations(Section):
    simulations: OneOrMore[Annotated[StrictInt, Tag("<number>")] | Annotated[str, Tag("<name>")]]
    """By the names of their files, folders or groups, or by their numbers counted from 0."""


def _held_out_kind(value: Any) -> str:
    if isinstance(value, Simulations) or (isinstance(value, dict) and "simulations" in value):
        return "<simulations>"
    return "<file>" if isinstance(value, dict | OtherFile) else "<amount>"


def _name_or_number(value: Any) -> str:
    return "<name>" if isinstance(value, str) else "<number>"


ArrayName = Annotated[str, Tag("<name>")]
HeldOut = Annotated[
    Annotated[
        float,
        Field(gt=0, allow_inf_nan=False),
        Number,
        AfterValidator(_share_or_count),
        Tag("<amount>"),
    ]
    | Annotated[OtherFile, Tag("<file>")]
    | Annotated[Simulations, Tag("<simulations>")],
    Discriminator(_held_out_kind),
]
Interval = Annotated[
    Annotated[Positive, Tag("<number>")] | ArrayName, Discriminator(_name_or_number)
]
Length = Annotated[Annotated[Count, Tag("<number>")] | ArrayName, Discriminator(_name_or_number)]


class Parameters(Section):
    array: ArrayName | Annotated[list[str], Field(min_length=1), Tag("<names>")] | None = None
    """An array in the data file, with one row per simulation; or a list, an array per parameter."""
    table: FilePath | None = None
    """Or a CSV or Parquet table with one row per simulation, matched by name if it has names."""
    names: OneOrMore[str]
    """The array's columns, or the table's columns to use. A list of arrays needs none."""

    @model_validator(mode="before")
    @classmethod
    def _named_like_the_arrays(cls, values: Any) -> Any:
        if isinstance(values, dict) and isinstance(values.get("array"), list):
            own = [str(name).rpartition("/")[2].lstrip("@") for name in values["array"]]
            return {"names": own} | values
        return values

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.array is None) == (self.table is None):
            raise ValueError("give either 'array' or 'table'.")
        if isinstance(self.array, list) and len(self.array) != len(self.names):
            raise InputError(f"give a name for each of {self.array}.", ("names",))
        return self


class Data(Section):
    path: FilePath | None = None
    """The data file, or a pattern such as frames/*.dat; relative to the study file."""
    builtin: Annotated[Literal["ditching", "periodic_flow", "travelling_front"], Name] | None = None
    """A synthetic stand-in, instead of a path."""
    seed: Natural | None = None
    """The seed of the built-in data."""
    groups: str | None = None
    """A pattern such as case_*, where each matching group holds one simulation or time step."""
    block: OneOrMore[str] | None = None
    """The blocks, patches or zones to read, where a file has several. Patterns will do."""
    fields: OneOrMore[str] | None = None
    """The arrays, or a table's columns, to model."""
    rename: dict[str, str] | None = None
    """Short names for fields, as in {"U [m/s]": u}."""
    axes: OneOrMore[Axis] | None = None
    """The axes as stored. With several files or groups, the first names what they stand for."""
    shape: dict[Axis, Length] | None = None
    """The lengths of the axes that are stored flattened into one: numbers, or arrays' names."""
    components: OneOrMore[str] | None = None
    """Names for the entries of the component axis."""
    coordinates: dict[Located, str] | None = None
    """The array or column with each axis's coordinates."""
    moving: bool | None = None
    """The points move but keep their order, so their coordinates are not used to match them."""
    dt: Interval | None = None
    """The time between snapshots, or an array with it, where there is no time coordinate."""
    time: dict[Literal["from", "to"], StrictInt] | None = None
    """The steps to keep of each simulation, counted as in a Python slice."""
    cells: str | None = None
    """An array of triangles or quadrilaterals, to draw a mesh."""
    weights: str | None = None
    """An array of cell areas or volumes, which weight the loss, the metrics and POD."""
    fill_value: Annotated[float, Number] | None = None
    """A number that marks missing values, besides NaN."""
    flags: dict[str, Annotated[Literal["valid", "invalid"], Name]] | None = None
    """Arrays that flag values: `valid` if above zero is valid, `invalid` if only zero is."""
    header: bool | None = None
    """Whether a text table's first row of numbers holds the names of its columns."""
    decimal: Literal[".", ","] | None = None
    """A text table's decimal mark, where its numbers leave that open."""
    scaling: Annotated[Literal["field", "shared"], Name] = "field"
    """Divide each field by its own deviation, or all by one (for fields in one unit)."""
    parameters: Parameters | None = None
    validation: HeldOut | None = None
    """A share, a count, {simulations: [NAME]} or {path: FILE}. Default 0.1."""
    test: HeldOut | None = None
    """Held out like `validation`, and scored for the recommended run only."""
    limit: Count | None = None
    """Train on about this many snapshots at most, evenly spread."""
    stride: Count | None = None
    """Keep every n-th point along each axis of a grid. The model then works on that grid."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.path is None) == (self.builtin is None):
            raise ValueError("give either 'path' or 'builtin'.")
        if self.time and not self._keeps_steps():
            raise InputError("this keeps no step: 'to' must lie after 'from'.", ("time",))
        if self.builtin:
            self._check_builtin()
            return self
        if self.seed is not None:
            raise InputError("only built-in data has a seed. Remove it.", ("seed",))
        for name in ("fields", "axes"):
            values = getattr(self, name)
            if values is None:
                raise ValueError(f"'{name}' is required. `studyrunner inspect FILE` suggests it.")
            if len(set(values)) < len(values):
                raise InputError(f"{values} has a name twice. Keep one.", (name,))
        self._check_axes(set(self.axes or ()))
        return self

    @property
    def steps(self) -> slice:
        return slice((self.time or {}).get("from"), (self.time or {}).get("to"))

    def _keeps_steps(self) -> bool:
        start, stop = self.steps.start or 0, self.steps.stop
        return stop is None or start < stop or start >= 0 > stop

    def paths(self) -> dict[tuple[str, ...], str]:
        """Every file or pattern that is named, by its key."""
        found: dict[tuple[str, ...], str | None] = {("path",): self.path}
        for name, held in (("validation", self.validation), ("test", self.test)):
            found[name, "path"] = held.path if isinstance(held, OtherFile) else None
        found["parameters", "table"] = self.parameters.table if self.parameters else None
        return {key: path for key, path in found.items() if path}

    def _check_builtin(self) -> None:
        allowed = {"builtin", "seed", "scaling", "validation", "test", "limit", "stride", "time"}
        for name in self.plain().keys() - allowed:
            raise InputError("built-in data fixes this. Remove it, or give a 'path'.", (name,))
        for name in ("validation", "test"):
            if isinstance(getattr(self, name), OtherFile):
                raise InputError("built-in data takes a share, a count or simulations.", (name,))

    def _check_axes(self, axes: set[str]) -> None:
        if not axes & set(SERIES_AXES):
            raise InputError("one axis must be time, sample or simulation.", ("axes",))
        if {"time", "sample"} <= axes:
            raise InputError("give time or sample, not both.", ("axes",))
        if not axes & set(SPACE_AXES):
            raise InputError("at least one axis must be x, y, z or point.", ("axes",))
        if "point" in axes and axes & set(GRID_AXES):
            raise InputError("give point or grid axes (x, y, z), not both.", ("axes",))
        if self.stride and "point" in axes:
            raise InputError("only a grid can be strided. Remove it.", ("stride",))
        if self.components and "component" not in axes:
            raise InputError("'axes' has no component axis. Add it.", ("components",))
        if self.parameters and not axes & {"simulation", "sample"}:
            raise InputError("parameters need a simulation or a sample axis.", ("parameters",))
        if self.dt and "time" not in axes:
            raise InputError("'axes' has no time axis. Add it, or remove this.", ("dt",))
        if self.time and not axes & {"time", "sample"}:
            raise InputError("'axes' has no time axis. Add it, or remove this.", ("time",))
        if self.time and self.parameters and not axes & {"time", "simulation"}:
            raise InputError("samples with parameters are simulations of one step.", ("time",))
        places = [index for index, axis in enumerate(self.axes or ()) if axis in (self.shape or ())]
        if self.shape and (len(places) < len(self.shape) or places[-1] - places[0] >= len(places)):
            raise InputError("its axes must stand next to each other in 'axes'.", ("shape",))
