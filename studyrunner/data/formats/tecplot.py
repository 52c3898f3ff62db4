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


class _Header:
    """A zone's settings, in today's words or in those of Tecplot 10."""

    def __init__(self, text: str, names: list[str]) -> None:
        self._names = names
        stated = {key.upper(): value.strip('"') for key, value in _SETTING.findall(text)}
        self.title = stated.get("T", "").strip()
        time = stated.get("SOLUTIONTIME", "").lower().replace("d", "e")
        self.time = float(time) if time else None
        self.packing = stated.get("DATAPACKING", stated.get("F", "")).upper()
        self.element = (
            stated.get("ZONETYPE", stated.get("ET", "ORDERED")).upper().removeprefix("FE")
        )
        self.shape: tuple[int, ...] = ()
        if self.element == "ORDERED":
            self.shape = tuple(int(stated.get(axis, 1)) for axis in "IJK") if "I" in stated else ()
            self.points = math.prod(self.shape)
            self.cells = math.prod(max(size - 1, 1) for size in self.shape)
        else:
            self.points = int(stated.get("NODES", stated.get("N", stated.get("I", 0))))
            self.cells = int(stated.get("ELEMENTS", stated.get("E", stated.get("J", 0))))
        centred = re.findall(r"(?i)\[([^\]]*)\]\s*=\s*CELLCENTERED", stated.get("VARLOCATION", ""))
        self.on_cells = set(self._listed(",".join(centred)))
        # Earlier zones are counted from 1, and the last is meant where none is named.
        shared = re.findall(r"\[([^\]]*)\](?:\s*=\s*(\d+))?", stated.get("VARSHARELIST", ""))
        shared.append((stated.get("D", ""), ""))
        self.shared = {n: int(zone or 0) - 1 for own, zone in shared for n in self._listed(own)}
        self.cells_from = -1 if "FECONNECT" in stated.get("D", "").upper() else None
        if "CONNECTIVITYSHAREZONE" in stated:
            self.cells_from = int(stated["CONNECTIVITYSHAREZONE"]) - 1
        absent = {*self.shared, *self._listed(stated.get("PASSIVEVARLIST", ""))}
        self.stored = [name for name in names if name not in absent]

    def _listed(self, ranges: str) -> list[str]:
        """The variables that `1,3-5` stands for."""
        ends = re.findall(r"(\d+)(?:\s*-\s*(\d+))?", ranges)
        return [
            name
            for first, last in ends
            for name in self._names[int(first) - 1 : int(last or first)]
        ]


def _columns(
    path: Path, record: _Record, header: _Header, options: Options
) -> tuple[list[NDArray[Any]], NDArray[np.int64] | None]:
    """The zone's own variables, and its own elements if it has any."""
    sizes = [header.cells if name in header.on_cells else header.points for name in header.stored]
    corners = CORNER_COUNTS.get(header.element, 0) if header.cells_from is None else 0
    values, promised = _values(record.rows), sum(sizes) + corners * header.cells
    is_block = "BLOCK" in header.packing or bool(header.on_cells)
    is_block |= not header.packing and not _has_rows(record, len(sizes))
    if values is not None and len(values) == promised:
        stored, listed = np.split(values, [sum(sizes)])
        cells = listed.astype(np.int64).reshape(-1, corners) - 1 if corners else None
        if is_block:
            return np.split(stored, np.cumsum(sizes)[:-1]), cells
        return list(stored.reshape(header.points, -1).T), cells
    found = "values that are no numbers" if values is None else f"{len(values):,} numbers"
    if not (is_block or corners) and _has_rows(record, len(sizes), any_delimiter=True):
        # Rows of any number, perhaps with a decimal comma or with empty cells.
        table = text_table.named_rows(path, record.rows, header.stored, options.decimal)
        for column in (column for column in table.values() if column.problem):
            raise InputError(column.problem)
        if len(record.rows) == header.points or not header.shape:
            return [column.values for column in table.values()], None
        found, promised = f"{len(record.rows):,} rows", header.points
    problem = f"this zone has {found}, but its header promises {promised:,}."
    raise InputError(f"{path}:{record.line}: {problem}")


def _zone(
    path: Path, record: _Record, text: str, names: list[str], earlier: list[Zone], options: Options
) -> Zone:
    header = _Header(text, names)
    if header.element not in (*CORNER_COUNTS, "ORDERED"):
        problem = f"zones of type FE{header.element} are not read. Export VTK or CGNS."
        raise InputError(f"{path}:{record.line}: {problem}")
    stored, cells = _columns(path, record, header, options)
    columns = dict(zip(header.stored, stored, strict=True))
    columns |= {name: earlier[zone].columns[name] for name, zone in header.shared.items()}
    return Zone(
        title=header.title or f"zone {len(earlier) + 1}",
        time=header.time,
        columns={name: columns[name] for name in names if name in columns},
        on_cells=header.on_cells,
        element=header.element,
        shape=header.shape,
        connectivity=cells
        if header.cells_from is None
        else earlier[header.cells_from].connectivity,
    )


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
    zones: list[Zone] = []
    for record in records:
        kinds = {match[1].upper(): match for match in _keywords(record.header)}
        if "ZONE" in kinds:
            settings = record.header[kinds["ZONE"].end() :]
            zones.append(_zone(path, record, settings, names, zones, options))
        elif record.rows and _VARIABLES.search(record.header):
            zones.append(_zone(path, record, "F=POINT", names, zones, options))
        elif record.rows and not {"TEXT", "GEOMETRY"} & set(kinds):
            raise InputError(f"{path}:{record.line}: this is neither a zone's header nor numbers.")
    if not zones:
        raise InputError(f"{path} has no row of numbers.")
    return zones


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
