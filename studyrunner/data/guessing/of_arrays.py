"""Gives each of a file's arrays its role: a field, what locates or weights the fields, or none."""

import re

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data import names
from studyrunner.data.formats.arrays import Array
from studyrunner.data.formats.blocks import CELL
from studyrunner.data.guessing import flags
from studyrunner.data.guessing.axes import Axes, is_point_list, is_vector
from studyrunner.data.guessing.evidence import Evidence, Guess, are_whole, excerpt
from studyrunner.data.reading.locating import are_ids
from studyrunner.settings.data import GRID_AXES, SPACE_AXES, UNSETTLED

UNCHANGING = "the same in the first, the middle and the last part"
_FLAG = "a flag"


def _lists_corners(name: str, array: Array) -> bool:
    if len(array.shape) != 2 or not array.is_real:
        return False
    is_named = names.is_connectivity(name) and are_whole(excerpt(array))
    return is_named or (array.kind in "iu" and min(array.shape) in (3, 4, 8) and not array.dims)


def _by_itself(name: str, array: Array) -> str | None:
    """Why the array cannot be a field, whatever else the file holds."""
    if not (array.is_real or array.is_complex):
        return "not numbers"
    if array.size <= 1:
        return "one number" if array.size else "empty"
    if array.purpose and array.purpose != "flags":
        return array.purpose
    if array.axis or array.dims == (names.base(name),) or is_point_list(name, array):
        return "coordinates, but not of the fields"
    if re.search(r"(?i)_(bnds|bounds)$", name) and array.shape[-1] in (2, 4):
        return "bounds"
    if name.startswith("cell:"):
        return (
            f"'{name[5:]}' again, on the cells; model it instead with cell_centres and cell_sizes"
        )
    return _FLAG if flags.is_flag(name, array) else None


def _beside_others(name: str, array: Array, evidence: Evidence) -> str | None:
    """Why the array is no field, if there are better ones."""
    arrays, axis = evidence.arrays, names.axis_named(name)
    if _lists_corners(name, array):
        return "mesh topology"
    if array.is_real and names.is_id(name) and is_vector(array) and are_ids(array):
        return "ids"
    if evidence.changes(name) is False:
        return UNCHANGING
    partners = {names.axis_named(other) for other in arrays if arrays[other].shape == array.shape}
    is_still = axis != "z" or not evidence.changes(name)
    if axis in GRID_AXES and {"x", "y"} <= partners and is_still:
        return "coordinates, but not of the fields"
    if array.kind in "iu" and flags.has_few_states(array):
        return "a few whole numbers, as labels are"
    is_weight = names.is_weight(name) and not evidence.changes(name)
    if is_vector(array) and (is_weight or "param" in name.lower()):
        return "not of the fields' shape"
    return None


def _candidates(evidence: Evidence, found: Guess) -> tuple[list[str], dict[str, str]]:
    """The arrays that could be fields, and why the others cannot."""
    never = {n: why for n, a in evidence.arrays.items() if (why := _by_itself(n, a))}
    possible = [name for name in evidence.arrays if name not in never]
    if not possible:
        listed = "; ".join(f"{name}: {why}" for name, why in list(never.items())[:8])
        raise InputError(
            f"the file has no array that could be a field ({listed or 'it is empty'})."
        )
    unlikely = {
        n: why for n in possible if (why := _beside_others(n, evidence.arrays[n], evidence))
    }
    if "groups" in found.settings:
        unlikely |= {n: "not in each group" for n in possible if evidence.changes(n) is None}
    if len(unlikely) == len(possible):
        found.doubt("fields", "no array looks like a field, so the largest is taken")
        return possible, never
    return [name for name in possible if name not in unlikely], never | unlikely


def _fits(array: Array, lead: Array, axes: Axes) -> bool:
    """Whether it has the largest field's shape, but for its components."""
    on_same_axes = array.dims and {*array.dims, "component"} == {*lead.dims, "component"}
    if on_same_axes and set(array.shape) <= set(lead.shape):  # perhaps in another order
        return True
    if array.dims and lead.dims and (CELL in array.dims) != (CELL in lead.dims):
        return False
    if "component" not in axes.names or len(axes.shape) != len(lead.shape):
        return array.shape == lead.shape
    place = axes.names.index("component")
    rest = [own[:place] + own[place + 1 :] for own in (array.shape, lead.shape)]
    return array.shape == rest[1] or (len(array.shape) == len(lead.shape) and rest[0] == rest[1])


def settle_cells(evidence: Evidence, count: int, dimensions: int, found: Guess) -> None:
    """Triangles or quadrilaterals among `count` points; four corners in space would be a volume."""
    for name, array in evidence.arrays.items():
        is_mesh = array.purpose == "mesh topology" or _lists_corners(name, array)
        corners = array.shape[-1] if array.dims else min(array.shape, default=0)
        if is_mesh and array.size and (corners == 3 or (corners, dimensions) == (4, 2)):
            values = excerpt(array)
            if values.min() >= 0 and (
                values.max() < count or (values.min(), values.max()) == (1, count)
            ):
                found.settings["cells"], found.roles[name] = name, "the cells, for pictures"
                return


def settle_weights(
    evidence: Evidence, space: tuple[int, ...], dims: tuple[str, ...], found: Guess
) -> None:
    for name, array in evidence.arrays.items():
        is_size = array.purpose == "cell sizes" or names.is_weight(name)
        elsewhere = bool(array.purpose) and (CELL in array.dims) != (CELL in dims)
        if (
            not (is_size and array.is_real and array.shape == space)
            or elsewhere
            or name in found.roles
        ):
            continue
        values = array.read()
        inner = values[(slice(1, -1),) * len(space)]
        if len(space) > 1 and inner.size and np.ptp(inner) <= 1e-4 * inner.max():
            found.leave_out(name, "the grid is even")
        elif np.isfinite(values).all() and values.min() >= 0 and values.any():
            found.settings["weights"], found.roles[name] = name, "the weights"
            return


def _settle_parameters(evidence: Evidence, axes: Axes, found: Guess) -> None:
    if "simulation" not in (*axes.outer, *axes.names):
        return
    count = axes.shape[axes.names.index("simulation")] if "simulation" in axes.names else None
    for name, array in evidence.arrays.items():
        if name in found.roles or not array.is_real or not array.size:
            continue
        if count is None:
            is_own, width = array.size < 10 and bool(evidence.changes(name)), array.size
        else:
            is_own, width = (
                array.shape[:1] == (count,) and len(array.shape) <= 2,
                array.size // count,
            )
        if is_own and "param" in name.lower() and "parameters" not in found.settings:
            found.settings["parameters"] = {
                "array": name,
                "names": [f"p{i + 1}" for i in range(width)],
            }
            found.roles[name] = "the parameters"
        elif width == 1 and (is_own or evidence.changes(name)):
            found.leave_out(
                name, f"a number per simulation, as for parameters: {{array: [{name}]}}"
            )


def _settle_dt(evidence: Evidence, found: Guess) -> None:
    has_times = "dt" in found.settings or "time" in found.settings.get("coordinates", ())
    for name, array in evidence.arrays.items():
        is_step = names.base(name).lower() in ("dt", "delta_t", "deltat") and array.size == 1
        if (
            is_step
            and not has_times
            and "time" in found.settings["axes"]
            and array.is_real
            and array.read().flat[0] > 0
        ):
            found.settings["dt"], found.roles[name] = name, "the time between snapshots"
            found.doubt("dt", "it must be the time between snapshots, not the solver's step")
            return


def _settle_names(fields: list[str], axes: Axes, found: Guess) -> None:
    """Numbered arrays are called after their series, and others without their groups."""
    short = {name: names.base(name) for name in fields} | found.settings.pop("rename", {})
    rename = {name: short[name] for name in fields if short[name] != name}
    is_scalar = "component" in axes.names and axes.shape[axes.names.index("component")] == 1
    if is_scalar and len(fields) == 1:
        found.settings["components"] = [short[fields[0]]]
    elif len({short[name] for name in fields}) == len(fields) and rename:
        found.settings["rename"] = rename


def settle(evidence: Evidence, found: Guess) -> None:
    arrays = evidence.arrays
    found.arrays = arrays | found.arrays
    candidates, reasons = _candidates(evidence, found)
    lead = max(
        (arrays[name] for name in candidates), key=lambda array: (array.size, len(array.shape))
    )
    others = {n: a for n, a in arrays.items() if n not in candidates or a.shape != lead.shape}
    axes = Axes(lead, others, evidence, found)
    fields = [
        name for name in candidates if name not in found.roles and _fits(arrays[name], lead, axes)
    ]
    for name in fields:
        found.roles[name] = (
            "field, as its real and imaginary parts" if arrays[name].is_complex else "field"
        )
    found.settings |= {
        "fields": fields,
        "axes": [*axes.outer, *(a or UNSETTLED for a in axes.names)],
    }
    sizes = ", ".join([*["files, groups or steps"] * bool(axes.outer), *map(str, axes.shape)])
    found.comments["axes"] = "; ".join(filter(None, [sizes, found.comments.get("axes")]))
    _settle_names(fields, axes, found)

    space = tuple(n for n, axis in zip(axes.shape, axes.names, strict=True) if axis in SPACE_AXES)
    per_value = tuple(
        n for n, axis in zip(axes.shape, axes.names, strict=True) if axis != "component"
    )
    flagging = [
        n for n, why in reasons.items() if why == _FLAG and arrays[n].shape in (space, per_value)
    ]
    flags.settle(flagging, evidence, found)
    located = found.settings.get("coordinates", {})
    if "point" in axes.names and set(located) & set(SPACE_AXES) and CELL not in lead.dims:
        dimensions = (
            min(arrays[located["point"]].shape)
            if "point" in located
            else len(set(located) & set(GRID_AXES))
        )
        settle_cells(evidence, space[0], dimensions, found)
    settle_weights(evidence, space, lead.dims, found)
    _settle_parameters(evidence, axes, found)
    _settle_dt(evidence, found)
    for name, array in arrays.items():
        if reasons.get(name) == "ids" and array.shape == space:
            found.roles.setdefault(name, "ids, which match the points where coordinates do not")
        if name not in reasons and name not in found.roles and 4 * array.size >= lead.size:
            found.doubt("fields", f"'{name}' has another shape, and would need a study of its own")
        found.leave_out(name, reasons.get(name, "not of the fields' shape"))
