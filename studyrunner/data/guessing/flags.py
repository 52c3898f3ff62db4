"""Arrays that flag values, and which of their values mark the invalid ones."""

from collections.abc import Mapping, Sequence

import numpy as np

from studyrunner.data import names
from studyrunner.data.formats.arrays import Array
from studyrunner.data.guessing.evidence import Evidence, Guess, are_whole, excerpt

_MOST_STATES = 16


def has_few_states(array: Array) -> bool:
    values = excerpt(array)
    return are_whole(values) and len(np.unique(values)) <= _MOST_STATES


def is_flag(name: str, array: Array) -> bool:
    if array.kind == "b" or array.purpose == "flags":
        return True
    return array.is_real and names.is_flag(name) and has_few_states(array)


def _by_zeros(name: str, fields: Sequence[str], parts: Sequence[Mapping[str, Array]]) -> str | None:
    """Programs write zeros where they flag a value. A flag that never changes flags nothing."""
    is_set, is_blank = [], []
    for part in parts:
        flag = excerpt(part[name]) if name in part else None
        values = [excerpt(part[field]) for field in fields if field in part]
        if flag is not None and values and all(own.shape == flag.shape for own in values):
            is_set.append(flag.ravel() != 0)
            is_blank.append(~np.nan_to_num(values).any(axis=0).ravel())
    if not is_set:
        return None
    on, blank = np.concatenate(is_set), np.concatenate(is_blank)
    if blank[on].all():
        return "invalid"
    return "valid" if blank[~on].all() else None


def settle(flags: Sequence[str], evidence: Evidence, found: Guess) -> None:
    """`flags` have a value for each of the fields' points."""
    for name in flags:
        marks = evidence.flags.get(name) or ("valid" if names.marks_valid(name) else None)
        marks = marks or _by_zeros(
            name, found.settings["fields"], [evidence.arrays, *evidence.later]
        )
        is_rare = np.mean(excerpt(evidence.arrays[name]) != 0) < 0.5
        if marks is None and is_rare and names.is_flag(name) and "mask" not in name.lower():
            marks = "invalid"
            found.doubt(
                "flags",
                f"'{name}' is mostly zero, so its other values are taken to mark what is invalid",
            )
        if marks is None:
            found.leave_out(name, "a flag, of which the file does not say what it marks")
            found.doubt(
                "fields",
                f"if '{name}' marks missing values, add flags: {{{name}: valid}} or invalid",
            )
            continue
        found.settings.setdefault("flags", {})[name] = marks
        where = "is not above zero" if marks == "valid" else "is not zero"
        found.roles[name] = f"flag: values are missing where it {where}"
