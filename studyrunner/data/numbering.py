"""The numbers in the names of files and groups: their order, their times, and their simulations.

Whether `1_10` is a time or two counters cannot be told from one name, so each number is read
together with those that stand in the same place in the other names.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from studyrunner.data.names import axis_named

_NUMBER = re.compile(r"((?:(?<![^_=\s])-)?\d+(?:[._,p]\d+)*(?:e[-+]\d+)?)", re.IGNORECASE)
_MARK = re.compile(r"[._,pP]")
_ANNOUNCES_TIME = re.compile(r"(^|((^|[\W_])t|time)[_=\s-]?)$", re.IGNORECASE)


@dataclass(frozen=True)
class _Piece:
    """A number in a name, with the text before it."""

    before: str
    written: str
    value: float
    is_decimal: bool = False


@dataclass(frozen=True)
class Entry:
    """One of several paths, and what its name says beside the others."""

    path: str
    name: str  # the parts of the path that tell it from the others
    family: str  # the simulation that it belongs to, if it is one time step; "" if there is one
    number: float | None = None  # the last one that differs from path to path
    time: float | None = None


def _is_even(values: Collection[float]) -> bool:
    gaps = [later - earlier for earlier, later in pairwise(sorted(set(values)))]
    return len(gaps) > 1 and max(gaps) < 1.01 * min(gaps)


def _value(token: str) -> float:
    return float(_MARK.sub(".", token))


def _are_decimals(tokens: Sequence[str], before: str) -> bool:
    """Whether tokens such as `0_25` and `1.5` are one number each, rather than two counters."""
    split = [(*_MARK.split(token.lower().partition("e")[0]), "")[:2] for token in tokens]
    wholes, fractions = {whole for whole, _ in split}, {part for _, part in split if part}
    same_width = len(set(map(len, fractions))) == 1
    if not same_width and any(len(part) > 1 and part.endswith("0") for part in fractions):
        return False  # nobody prints a time as 1.10 beside 1.9
    if any(not part or whole.startswith("-") for whole, part in split):
        return True
    announced, underscored = bool(_ANNOUNCES_TIME.search(before)), "_" in tokens[0]
    if same_width:  # the order is the same either way
        labelled = before[-1:].isalpha() or (len(wholes) == 1 and wholes != {"0"})
        return announced or not (underscored or labelled)
    if not underscored or any(len(part) > 1 and part.startswith("0") for part in fractions):
        return True
    if _is_even([_value(token) for token in tokens]):
        return True
    if _is_even([int(part) for part in fractions]):
        return False
    return announced or wholes == {"0"} or len(wholes) > 1


def _pieces(tokens: Sequence[str], before: str) -> list[list[_Piece]]:
    """For tokens that stand in the same place, the number or numbers in each."""
    marks = [_MARK.findall(token) for token in tokens]
    kinds, most = {mark for own in marks for mark in own}, max(map(len, marks))
    if most == 0 or (most == len(kinds) == 1 and _are_decimals(tokens, before)):
        decimal = most > 0 or any("e-" in token.lower() for token in tokens)
        return [[_Piece(before, token, _value(token), decimal)] for token in tokens]
    mark = "_" if "_" in kinds else min(kinds)
    ends = {token.rpartition(mark)[2] if mark in token else None for token in tokens}
    from_end = len(kinds) == 1 and len(ends) == 1  # a constant suffix, such as a rank
    halves = [token.rpartition(mark) if from_end else token.partition(mark) for token in tokens]
    heads = _pieces([head for head, _, _ in halves], before)
    tails = _pieces([tail or "0" for _, _, tail in halves], mark)
    return [head + tail for head, tail in zip(heads, tails, strict=True)]


def _parsed(names: Collection[str]) -> dict[str, list[_Piece]]:
    """Each name as its numbers, and a last piece with the text after them."""
    alike: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for name in names:
        parts = _NUMBER.split(name)
        alike[tuple(parts[::2])][name] = parts[1::2]
    parsed: dict[str, list[_Piece]] = {name: [] for name in names}
    for texts, members in alike.items():
        for before, tokens in zip(texts, zip(*members.values(), strict=True), strict=False):
            for name, pieces in zip(members, _pieces(tokens, before), strict=True):
                parsed[name] += pieces
        for name in members:
            parsed[name].append(_Piece(texts[-1], "", float("-inf")))
    return parsed


def _by_level(paths: Collection[str]) -> dict[str, list[list[_Piece]]]:
    levels: dict[int, set[str]] = defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path.split("/")):
            levels[depth].add(name)
    parsed = {depth: _parsed(sorted(names)) for depth, names in levels.items()}
    return {p: [parsed[depth][name] for depth, name in enumerate(p.split("/"))] for p in paths}


def in_order(paths: Collection[str]) -> list[str]:
    """Sorted by their numbers: 2 before 10, 1e-05 before 0_25 before 0_5, a1.9 before a1.10."""
    levels = _by_level(paths)

    def key(path: str) -> tuple[list[list[tuple[str, float]]], str]:
        return [[(p.before.lower(), p.value) for p in level] for level in levels[path]], path

    return sorted(paths, key=key)


def is_number(name: str) -> bool:
    return bool(_NUMBER.fullmatch(name))


def number_in(name: str) -> float:
    """The number that a name or a cell is, with either decimal mark; else NaN."""
    with suppress(ValueError):
        return float(name.replace(",", ".").replace("−", "-"))
    return math.nan


def skeleton(name: str) -> str:
    """`cut_*.csv` for `cut_0.25.csv`."""
    return _NUMBER.sub("*", name)


def names_a_simulation(name: str) -> bool:
    """`run3` does. `Run00003` is a frame, since cameras call a recording a run too."""
    words = re.findall(r"[A-Za-z]+", name)
    return "simulation" in map(axis_named, words) and not re.search(r"0\d{3}", name)


def entries(paths: Collection[str]) -> list[Entry]:
    """The paths in order. The last level at which they differ is taken to count the steps."""
    ordered = in_order(paths)
    split = [path.split("/") for path in ordered]
    varying = [i for i, names in enumerate(zip(*split, strict=False)) if len(set(names)) > 1]
    if not varying:
        return [Entry(path, "", "") for path in ordered]
    last, levels = varying[-1], _by_level(paths)
    found = [
        Entry(path, "/".join(own[i] for i in varying), "/".join(own[i] for i in varying[:-1]))
        for path, own in zip(ordered, split, strict=True)
    ]
    steps = [levels[path][last][:-1] for path in ordered]
    if len(varying) == 1:
        found = [replace(e, family=f) for e, f in zip(found, _families(steps), strict=True)]
    from_end = zip(*(reversed(pieces) for pieces in steps), strict=False)
    changing = [column for column in from_end if len({piece.value for piece in column}) > 1]
    if not changing:
        return found
    times = next((column for column in changing if column[0].is_decimal), None)
    if times and len({(e.family, t.value) for e, t in zip(found, times, strict=True)}) < len(found):
        times = None
    if last < len(split[0]) - 1 and all(re.fullmatch(r"0|[1-9]\d*", own[last]) for own in split):
        times = changing[0]  # OpenFOAM's time folders
    return [
        replace(entry, number=changing[0][i].value, time=times[i].value if times else None)
        for i, entry in enumerate(found)
    ]


def _families(names: list[list[_Piece]]) -> list[str]:
    """`run1` for `run1_t0.5`, where several names begin so and others do not."""
    for cut in range(1, min(map(len, names)) + 1):
        starts = [
            "".join(piece.before + piece.written for piece in pieces[:-cut]) + pieces[-cut].before
            for pieces in names
        ]
        if len(set(starts)) == 1:
            break
        if 2 * len(set(starts)) <= len(names):
            return [re.sub(r"(?i)[\W_]+(t|time|step|frame)?[\W_]*$", "", s) for s in starts]
    return [""] * len(names)


def with_time_first(paths: Collection[str]) -> list[Entry] | None:
    """As `entries`, for paths such as `0.5/run3.csv`: a folder per time, a file per simulation."""
    turned = {}
    for path in paths:
        match = re.fullmatch(r"([^/]+)/([A-Za-z]+[_-]?\d+)(\.\w+)?", path)
        if not (match and is_number(match[1]) and names_a_simulation(match[2])):
            return None
        turned[f"{match[2]}/{match[1]}/file"] = path
    return [replace(entry, path=turned[entry.path]) for entry in entries(turned)]
