"""The CF attributes, for HDF5, NetCDF and Zarr alike. xarray unpacks values and converts dates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.data.formats.arrays import Array

_PACKING = ("scale_factor", "add_offset")
_LIMITS = ("valid_range", "valid_min", "valid_max")
NUMERIC_ATTRIBUTES = ("_FillValue", "missing_value", *_PACKING, *_LIMITS)
_AXES = {
    "time": {"time"},
    "x": {"X", "degrees_east", "longitude", "projection_x_coordinate"},
    "y": {"Y", "degrees_north", "latitude", "projection_y_coordinate"},
    "z": {"Z"},
}


def text(attribute: Any) -> str:
    return "".join(
        part.decode(errors="replace") if isinstance(part, bytes) else str(part)
        for part in np.ravel(attribute)
    )


@dataclass(frozen=True)
class _Decoder:
    missing: Sequence[Any]
    packing: Mapping[str, Any]
    limits: tuple[Any, Any] | None
    limits_are_unpacked: bool
    is_unsigned: bool

    def __call__(self, stored: NDArray[Any]) -> NDArray[np.floating]:
        absent = np.zeros(stored.shape, bool)
        with np.errstate(over="ignore"):  # a Python float is compared in the file's precision
            for marker in self.missing:
                absent |= stored == marker.item()
        if self.is_unsigned:
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        values = self._unpacked(stored)
        if self.limits:
            low, high = self.limits
            checked, slack = stored, 0.0
            if self.limits_are_unpacked:
                checked, slack = values, abs(self.packing["scale_factor"]) / 2
            absent |= (checked < low - slack) | (checked > high + slack)
        return np.where(absent, np.nan, values) if absent.any() else values

    def _unpacked(self, stored: NDArray[Any]) -> NDArray[np.floating]:
        if not self.packing:
            return np.asarray(stored, np.result_type(stored.dtype, np.float32))
        import xarray

        packed = xarray.Dataset({"values": ("index", stored.ravel(), self.packing)})
        return xarray.decode_cf(packed)["values"].to_numpy().reshape(stored.shape)


def _decoder(
    dtype: np.dtype[Any], attributes: Mapping[str, Any], fill: Any, precision: Any
) -> _Decoder | None:
    numbers = {key: np.ravel(attributes[key]) for key in NUMERIC_ATTRIBUTES if key in attributes}
    numbers = {key: value for key, value in numbers.items() if value.dtype.kind in "iuf"}
    missing = [*numbers.get("_FillValue", np.ravel(fill)), *numbers.get("missing_value", ())]
    missing = [marker for marker in missing if not np.isnan(marker)]
    is_unsigned = dtype.kind == "i" and text(attributes.get("_Unsigned", "")).lower() == "true"
    factors = {key: numbers[key][0] for key in _PACKING if key in numbers}
    packing = {}
    if factors and (factors.get(_PACKING[0], 1), factors.get(_PACKING[1], 0)) != (1, 0):
        unpacked = np.result_type(dtype, precision, *factors.values()).type
        packing = {"scale_factor": unpacked(1), "add_offset": unpacked(0)}
        packing |= {key: unpacked(factor) for key, factor in factors.items()}
    stated = [numbers[key] for key in _LIMITS if key in numbers]
    limits, are_unpacked = None, False
    if stated:
        if is_unsigned:
            numbers = {
                k: v.view(f"u{v.itemsize}") if v.dtype == dtype else v for k, v in numbers.items()
            }
        ends = [*numbers.get("valid_min", [-np.inf]), *numbers.get("valid_max", [np.inf])]
        low, high = map(float, numbers.get("valid_range", ends))
        limits = low, high
        # CF wants the limits in the packed type. Those of another are meant in physical units,
        # unless they are whole numbers that span much of the packed type's range.
        own = stated[0].dtype
        if (
            packing
            and dtype.kind in "iu"
            and (own.kind, own.itemsize) != (dtype.kind, dtype.itemsize)
        ):
            are_unpacked = own.kind == "f" or high - low < np.iinfo(dtype).max / 25
    if not (missing or packing or limits or is_unsigned):
        return None
    return _Decoder(missing, packing, limits, are_unpacked, is_unsigned)


def _purpose(attributes: Mapping[str, Any]) -> str:
    if {"flag_values", "flag_masks", "flag_meanings"} & set(attributes):
        return "flags"
    if text(attributes.get("standard_name", "")) in ("cell_area", "cell_volume"):
        return "cell sizes"
    return "mesh topology" if "connectivity" in text(attributes.get("cf_role", "")) else ""


def described(
    values: Any,
    dims: tuple[str, ...],
    attributes: Mapping[str, Any],
    *,
    fill: Any = (),
    precision: Any = np.float32,
) -> Array:
    """`fill` marks missing values unless the attributes name another marker.

    Packed values are unpacked in at least that `precision`.
    """
    dtype, units = np.dtype(values.dtype), text(attributes.get("units", ""))
    said = {text(attributes.get(key, "")) for key in ("axis", "standard_name", "units")}
    axis = next((axis for axis, words in _AXES.items() if said & words), "")
    return Array(
        values,
        dims,
        units,
        decode=_decoder(dtype, attributes, fill, precision) if dtype.kind in "iuf" else None,
        axis="time" if " since " in units or text(attributes.get("axis", "")) == "T" else axis,
        purpose=_purpose(attributes),
        calendar=text(attributes.get("calendar", "standard")),
    )


def in_units(times: NDArray[np.float64], source: Array, units: str) -> NDArray[np.float64]:
    """Times that are counted from another date, or in other steps, as `units` count them."""
    from xarray.coding.times import decode_cf_datetime, encode_cf_datetime

    dates = decode_cf_datetime(times, source.units, source.calendar)
    counted = encode_cf_datetime(dates, units, source.calendar, np.dtype(np.float64))[0]
    return np.asarray(counted, np.float64)
