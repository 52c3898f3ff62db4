"""Tecplot's ASCII format: ordered and finite-element zones, in POINT or BLOCK packing.

VTK's reader is not used: it ignores solution times, and rounds to single precision.
"""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data import numbering
from studyrunner.data.formats import blocks, tecplot_zones, text_table
from studyrunner.data.formats.arrays import Arrays, Options, Steps
from studyrunner.data.formats.tecplot_zones import CORNER_COUNTS, Zone
from studyrunner.data.formats.text_columns import Line

_QUOTED = r'"[^"\n]*"'
_VARIABLES = re.compile(rf"(?im)^(?:[ \t]*TITLE\s*=\s*{_QUOTED})?[\s,]*VARIABLES\s*=")
_KEYWORD = re.compile(rf"(?i){_QUOTED}|\b(ZONE|TEXT|GEOMETRY|(?:DATASET|VAR)AUXDATA)\b")
_SETTING = re.compile(rf"(\w+)\s*=\s*({_QUOTED}|\([^)]*\)|[^\s,]+)")
_NUMERIC_LINE = re.compile(r"(?i)\s*([-+]?\.?\d|[-+]?nan\b)")


def is_tecplot(text: str) -> bool:
    return bool(_VARIABLES.search(text[:10_000]))


@dataclass(frozen=True)
class _Record:
    """Lines of keywords, and the lines of numbers after them."""

    line: int
    header: str
    rows: list[Line]


def _records(text: str) -> list[_Record]:
    records: list[_Record] = []
    for number, line in text_table.filled_lines(text):
        if line.lstrip().startswith("#"):
            continue
        if records and _NUMERIC_LINE.match(line):
            records[-1].rows.append((number, line))
        elif not records or records[-1].rows or re.match(r"(?i)\s*ZONE\b", line):
            records.append(_Record(number, line, []))
        else:
            records[-1] = replace(records[-1], header=f"{records[-1].header}\n{line}")
    return records


def _keywords(header: str) -> list[re.Match[str]]:
    return [match for match in _KEYWORD.finditer(header) if match[1]]


def _variables(header: str) -> list[str]:
    listed = _VARIABLES.split(header)[-1]
    listed = listed[: next((match.start() for match in _keywords(listed)), None)]
    words = re.findall(r'"([^"]*)"|\'([^\']*)\'|([^\s,]+(?: [\[(][^\])]*[\])])?)', listed)
    return ["".join(word).strip() for word in words]


def _numbers_in(ranges: str) -> list[int]:
    """Counted from 0, for `1,3-5`."""
    ends = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges)
    return [n for first, last in ends for n in range(int(first) - 1, int(last or first))]


class _ZoneReader:
    def __init__(self, path: Path, names: list[str], options: Options) -> None:
        self._path, self._names, self._options = path, names, options
        self.zones: list[Zone] = []

    def add(self, record: _Record, header: str) -> None:
        stated = {key.upper(): value.strip('"') for key, value in _SETTING.findall(header)}
        packing = stated.get("DATAPACKING", stated.get("F", "")).upper()
        element = stated.get("ZONETYPE", stated.get("ET", "ORDERED")).upper().removeprefix("FE")
        if element not in (*CORNER_COUNTS, "ORDERED"):
            raise self._error(record, f"zones of type FE{element} are not read. Export VTK or CGNS")
        if element == "ORDERED":
            shape = tuple(int(stated.get(axis, 1)) for axis in "IJK") if "I" in stated else ()
            points, cells = math.prod(shape), math.prod(max(size - 1, 1) for size in shape)
        else:
            shape = ()
            points = int(stated.get("NODES", stated.get("N", stated.get("I", 0))))
            cells = int(stated.get("ELEMENTS", stated.get("E", stated.get("J", 0))))
        centred = re.findall(r"(?i)\[([^\]]*)\]\s*=\s*CELLCENTERED", stated.get("VARLOCATION", ""))
        on_cells = {self._names[n] for ranges in centred for n in _numbers_in(ranges)}
        columns = self._shared(stated)
        passive = {self._names[n] for n in _numbers_in(stated.get("PASSIVEVARLIST", ""))}
        own = [name for name in self._names if name not in columns and name not in passive]
        sizes = [cells if name in on_cells else points for name in own]
        values = _values(record.rows)
        corners = CORNER_COUNTS.get(element, 0)
        borrowed = stated.get("CONNECTIVITYSHAREZONE", "FECONNECT" in stated.get("D", "") and "0")
        expected = sum(sizes) + (0 if borrowed else corners * cells)
        is_block = (
            "BLOCK" in packing or bool(on_cells) or not (packing or _has_rows(record, len(own)))
        )
        connectivity = self.zones[int(borrowed) - 1].connectivity if borrowed else None
        if values is not None and len(values) == expected:
            stored, listed = np.split(values, [sum(sizes)])
            split = np.split(stored, np.cumsum(sizes)[:-1])
            columns |= zip(own, split if is_block else stored.reshape(points, -1).T, strict=True)
            if len(listed):
                connectivity = listed.astype(np.int64).reshape(cells, corners) - 1
        elif is_block or corners or not _has_rows(record, len(own), any_delimiter=True):
            found = "values that are no numbers" if values is None else f"{len(values):,} numbers"
            raise self._error(
                record, f"this zone has {found}, but its header promises {expected:,}"
            )
        else:  # rows of any number, perhaps with a decimal comma or empty cells
            table = text_table.named_rows(self._path, record.rows, own, self._options.decimal)
            for name in (name for name in own if table[name].problem):
                raise InputError(table[name].problem)
            if len(record.rows) != points and shape:
                problem = (
                    f"this zone has {len(record.rows):,} rows, but its header promises {points:,}"
                )
                raise self._error(record, problem)
            columns |= {name: table[name].values for name in own}
        time = stated.get("SOLUTIONTIME")
        self.zones.append(
            Zone(
                title=stated.get("T", "").strip() or f"zone {len(self.zones) + 1}",
                time=None if time is None else float(time.lower().replace("d", "e")),
                columns={name: columns[name] for name in self._names if name in columns},
                on_cells=on_cells,
                element=element,
                shape=shape,
                connectivity=connectivity,
            )
        )

    def _shared(self, stated: dict[str, str]) -> dict[str, NDArray[Any]]:
        """The variables that a zone takes from an earlier one; by default from the last."""
        lists = re.findall(r"\[([^\]]*)\](?:\s*=\s*(\d+))?", stated.get("VARSHARELIST", ""))
        return {
            self._names[n]: self.zones[int(zone or 0) - 1].columns[self._names[n]]
            for ranges, zone in [*lists, (stated.get("D", ""), "")]
            for n in _numbers_in(ranges)
        }

    def _error(self, record: _Record, problem: str) -> InputError:
        return InputError(f"{self._path}:{record.line}: {problem}.")


def _has_rows(record: _Record, width: int, any_delimiter: bool = False) -> bool:
    first = record.rows[0][1] if record.rows else ""
    splits = [first.replace(",", " ").split()]
    splits += [first.split(), first.split(","), first.split(";")] if any_delimiter else []
    return width in map(len, splits)


def _values(rows: list[Line]) -> NDArray[np.float64] | None:
    """Line breaks mean nothing, and `3*0.5` stands for three values."""
    text = " ".join(line for _, line in rows).translate(str.maketrans(",dD", " ee"))
    if "*" in text:
        text = re.sub(r"(\d+)\*(\S+)", lambda match: f"{match[2]} " * int(match[1]), text)
    try:
        return np.array(text.split(), np.float64)
    except ValueError:
        return None


def _zones(path: Path, text: str, options: Options) -> list[Zone]:
    records = _records(text)
    names = _variables(next(r.header for r in records if _VARIABLES.search(r.header)))
    if len(set(names)) < len(names):
        raise InputError(f"{path}: two variables have the same name. Rename one.")
    reader = _ZoneReader(path, names, options)
    for record in records:
        kinds = {match[1].upper(): match for match in _keywords(record.header)}
        if "ZONE" in kinds:
            reader.add(record, record.header[kinds["ZONE"].end() :])
        elif record.rows and _VARIABLES.search(record.header):
            reader.add(record, "F=POINT")
        elif record.rows and not {"TEXT", "GEOMETRY"} & set(kinds):
            raise InputError(f"{path}:{record.line}: this is neither a zone's header nor numbers.")
    if not reader.zones:
        raise InputError(f"{path} has no row of numbers.")
    return reader.zones


def _steps(zones: list[Zone]) -> list[tuple[float | None, list[Zone]]]:
    """By their solution times; or else a step begins wherever the first zone's points recur."""
    by_time: dict[float, list[Zone]] = defaultdict(list)
    for zone in zones:
        if zone.time is not None:
            by_time[zone.time].append(zone)
    if len(by_time) > 1:
        return [(time, by_time[time]) for time in sorted(by_time)]
    steps: list[list[Zone]] = []
    for zone in zones:
        if not steps or zone.has_points_of(zones[0]):
            steps.append([])
        steps[-1].append(zone)
    if len(steps) == 1:
        return [(zones[0].time, zones)]
    times = {e.path: e.time for e in numbering.entries({step[0].title for step in steps})}
    distinct = len(times) == len(steps)
    return [(times[step[0].title] if distinct else None, step) for step in steps]


def read(path: Path, text: str, options: Options) -> Arrays | Steps:
    steps = _steps(_zones(path, text, options))

    @cache
    def wanted() -> list[int]:
        """By their place in a step, since titles often hold the time."""
        zones = steps[0][1]
        titles = [zone.title for zone in zones]
        if options.blocks:
            chosen = blocks.chosen(titles, options.blocks, path)
            return [index for index, title in enumerate(titles) if title in chosen]
        most = max(zone.dimensions for zone in zones)
        return [index for index, zone in enumerate(zones) if zone.dimensions == most]

    def load(step: int) -> Arrays:
        time, zones = steps[step]
        if len(zones) != len(steps[0][1]):
            raise InputError(
                f"{path} has {len(steps[0][1])} zones in its first step, but {len(zones)} in the "
                f"one that begins with '{zones[0].title}'. Every step needs the same zones."
            )
        taken = [zones[index] for index in wanted()]
        arrays = blocks.joined(list(map(tecplot_zones.arrays_of, taken)), [z.counts for z in taken])
        offered = {zone.title: index in wanted() for index, zone in enumerate(zones)}
        return replace(arrays, time=time, blocks=offered if len(zones) > 1 else {})

    return Steps(len(steps), load) if len(steps) > 1 else load(0)
