"""Text tables as programs, people and spreadsheets save them: where the names and the rows are."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats import text_columns
from studyrunner.data.formats.arrays import INDEX, Arrays, Options
from studyrunner.data.formats.text_columns import MISSING, NUMBER, Line
from studyrunner.data.names import axis_named
from studyrunner.data.numbering import number_in

_COMMENT = re.compile(r'\s*"?(%|#(?!(N/A|NV|[A-Z/0]+[!?])(\W|$)))')  # but no spreadsheet error
_SAMPLE = 20  # lines at the end, which show what the rows look like
_LONGEST_TITLE = 10  # lines


def filled_lines(text: str) -> list[Line]:
    lines = enumerate(text.splitlines(), 1)
    return [(number, line) for number, line in lines if line.strip(' \t,;"\x1a\xa0')]


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return list(map(str.strip, cells))


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return cell.lower() not in MISSING and not _is_number(cell)


def _delimiter(sample: Sequence[str]) -> str:
    """The one that splits the most rows into numbers. Commas may be decimal marks."""

    def score(delimiter: str) -> tuple[bool, int, int]:
        rows = [cells for line in sample if len(cells := _cells(line, delimiter)) > 1]
        numeric = [sum(map(_is_number, cells)) for cells in rows]
        split = sum(map(bool, numeric))
        texts = sum(sum(map(_is_text, cells)) for cells in rows)
        return 2 * split >= len(sample) and delimiter in "\t;", split, -texts

    present = set("".join(sample))
    return max((mark for mark in "\t;|, " if mark in present), key=score, default=",")


def _sample(lines: Sequence[Line]) -> list[str]:
    return [line for _, line in lines[-_SAMPLE:] if not _COMMENT.match(line)]


class _Rows:
    """What the table's last rows look like, and so which of its first lines are rows too."""

    def __init__(self, lines: Sequence[Line]) -> None:
        sample = _sample(lines)
        self.delimiter = _delimiter(sample)
        rows = [cells for line in sample if any(map(_is_number, cells := self.cells(line)))]
        self.width = Counter(map(len, reversed(rows))).most_common(1)[0][0] if rows else 0
        rows = [cells for cells in rows if len(cells) == self.width]
        self._texts = {
            index
            for index, column in enumerate(zip(*rows, strict=True))
            if 2 * sum(map(_is_text, column)) > len(rows)
        }

    def cells(self, line: str) -> list[str]:
        return _cells(line, self.delimiter)

    def is_row(self, line: str) -> bool:
        """Whether it has mostly numbers where the rows have. `frame; 12` above them has not."""
        cells = [cell for index, cell in enumerate(self.cells(line)) if index not in self._texts]
        has_numbers = sum(map(_is_number, cells)) > sum(map(_is_text, cells))
        return has_numbers and not _COMMENT.match(line)

    def is_faulty_row(self, line: str) -> bool:
        """Whether some of its cells are numbers, as none of a row of units is, bar the unit 1."""
        cells = self.cells(line)
        numbers = [c for i, c in enumerate(cells) if i not in self._texts and _is_number(c)]
        return len(cells) == self.width and bool(set(numbers) - {"1"}) and not _COMMENT.match(line)

    def is_full_header(self, line: str) -> bool:
        return sum(map(_is_text, self.cells(line))) >= max(self.width - 1, 2)

    def start(self, lines: Sequence[Line]) -> int | None:
        """Of the first row. A few numbers in a title above the header are no row."""
        below_header = False
        for index, (_, line) in enumerate(lines):
            if below_header and self.is_faulty_row(line):
                return index
            if not self.is_row(line):
                below_header |= self.is_full_header(line)
                continue
            following = (own for _, own in lines[index + 1 : index + _LONGEST_TITLE])
            is_short = sum(map(bool, self.cells(line))) < self.width or bool(self._texts)
            has_header_below = any(self.is_full_header(o) and not self.is_row(o) for o in following)
            if below_header or not (is_short and has_header_below):
                return index
        return None

    def is_numbered_header(self, line: str, below: Sequence[Line]) -> bool:
        """Whether a first row of numbers names the columns: `0,1,2` or `time,0.0,0.19`."""
        cells, rows = self.cells(line), [self.cells(own) for _, own in below[:_SAMPLE]]
        while cells and not cells[-1]:
            cells.pop()
        labels = list(takewhile(lambda cell: not _is_number(cell), cells))
        numbers = np.array([number_in(cell) for cell in cells[len(labels) :]])
        numbers = numbers[np.isfinite(numbers)] if labels else numbers
        if len(numbers) < 2 or not rows or len(set(numbers)) < len(numbers):
            return False
        if any(cell and i not in self._texts and _is_text(cell) for i, cell in enumerate(labels)):
            is_mostly_numbers = len(cells) - len(labels) - len(numbers) < 2
            return is_mostly_numbers and not labels[0].startswith("#")
        steps = np.diff(numbers)
        if not ((steps > 0).all() or (steps < 0).all()):
            return False
        if labels[:1] == [""] and all(row[0] for row in rows):
            return True
        if cells[len(labels) :] in (
            [str(n + first) for n in range(len(numbers))] for first in (0, 1)
        ):
            return len(numbers) > 4 or not any("".join(row).isdigit() for row in rows)
        # Evenly spaced, as positions or times are, and far from the values below.
        values = np.array([number_in(cell) for row in rows for cell in row[len(labels) :]])
        is_even = len(numbers) > 4 and np.ptp(steps) < 0.02 * abs(steps).max()
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        return bool(is_even and max(low - numbers.min(), numbers.max() - high) > (high - low) / 2)


def _names_above(rows: _Rows, above: Sequence[Line]) -> tuple[int, list[str]] | None:
    """Of the full lines right above the rows, the first has names and the rest have units."""
    candidates: list[tuple[int, list[str]]] = []
    for number, line in reversed(above):
        cells = rows.cells(re.sub(r"^\s*[#%]+ *", "", line))
        if len(cells) != rows.width and rows.delimiter == " ":  # as in `x (m)  y (m)`
            cells = re.findall(r"\S+(?: [\[(][^\])]*[\])])?", line.lstrip("#% "))
        if sum(map(bool, cells)) > 1 or rows.width == 1 or candidates:
            candidates.append((number, cells))
    counts = [sum(map(bool, cells)) for _, cells in candidates]
    candidates = candidates[
        : len(list(takewhile(lambda count: count > 1 or rows.width < 3, counts)))
    ]
    most = max((count for count in counts[: len(candidates)] if count <= rows.width + 1), default=0)
    full = [own for own, count in zip(candidates, counts, strict=False) if count == most]

    def likeness(line: tuple[int, list[str]]) -> tuple[bool, bool]:  # a title may be as long
        return any(map(axis_named, line[1])), not any(map(_is_number, line[1]))

    return max(reversed(full), key=likeness) if full and 2 * most >= rows.width else None


def _by_position(path: Path, header: tuple[int, list[str]], first: list[str]) -> dict[int, str]:
    number, cells = header
    if len(cells) > len(first) and not cells[0]:  # a comment mark stood in a cell of its own
        cells = cells[1:]
    elif len(cells) == len(first) - 1 and first[-1] and first[0] in ("0", "1"):
        cells = ["", *cells]  # R names no column for its row numbers
    names = {index: cell for index, cell in enumerate(cells) if cell}
    if 0 not in names and first[0] and INDEX not in names.values():
        names = {0: INDEX} | names
    unnamed = [
        index
        for index in range(1, max(names))
        if index not in names and any(first[index : index + 1])
    ]
    names = dict(sorted((names | {index: f"column_{index + 1}" for index in unnamed}).items()))
    if len(set(names.values())) < len(names):
        raise InputError(f"{path}:{number}: two columns have the same name. Rename one.")
    return names


def named_rows(path: Path, lines: Sequence[Line], names: list[str], decimal: str | None) -> Arrays:
    """For formats whose header has been read already."""
    rows = _Rows(lines)
    return text_columns.parse(path, lines, rows.delimiter, dict(enumerate(names)), decimal)


def read(path: Path, text: str, options: Options) -> Arrays:
    lines = filled_lines(text)
    if not lines:
        raise InputError(f"{path} is empty, or is no text table.")
    rows = _Rows(lines)
    start = rows.start(lines)
    if start is None:
        raise InputError(f"{path} has no row of numbers.")
    body = [line for line in lines[start:] if not _COMMENT.match(line[1])]
    header, notes = _names_above(rows, lines[:start]), []
    is_named = header is not None and sum(map(bool, header[1])) >= rows.width - 1
    if not is_named and options.header is not False and len(body) > 1:
        number, line = body[0]
        if options.header or rows.is_numbered_header(line, body[1:]):
            header, body = (number, rows.cells(line)), body[1:]
            if _is_number(header[1][0]) and not options.header:
                notes.append(
                    f"The first row of numbers ({', '.join(header[1][:3])}, ...) is taken for the "
                    "columns' names. If it is data, set data.header to false."
                )
    first = rows.cells(body[0][1])
    if header:
        names = _by_position(path, header, first)
    else:
        filled = [rows.cells(line) for _, line in (*body[:_SAMPLE], *body[-_SAMPLE:])]
        width = len(first) - (not any(cells[-1] for cells in filled))
        names = {index: f"column_{index + 1}" for index in range(width)}
    table = text_columns.parse(path, body, rows.delimiter, names, options.decimal)
    return replace(table, notes=notes)
