"""The pieces that a data set is stored in: files, groups in a file, or runs of rows in a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from studyrunner.core.errors import InputError, suggest
from studyrunner.data import formats
from studyrunner.data.formats.arrays import Array, by_group
from studyrunner.data.formats.tables import Table
from studyrunner.data.point_tables import PointTables, settle
from studyrunner.settings.data import Data

IN_MEMORY = "<arrays>"


@dataclass(frozen=True)
class Part:
    label: str
    arrays: Mapping[str, Array]
    root: Mapping[str, Array]  # the whole file, for what its groups share
    family: str  # parts of one family are the time steps of one simulation
    of: int  # about how many parts there are; 0 if the data is all in this one

    def find(self, name: str) -> Array | None:
        name = name.lstrip("/")
        return next((arrays[name] for arrays in (self.arrays, self.root) if name in arrays), None)

    def get(self, name: str, *key: str) -> Array:
        array = self.find(name)
        if array is None:
            problem = f"{self.label} has no array '{name}'. {suggest(name, self.arrays)}"
            raise InputError(problem, ("data", *key))
        if not array.is_real:
            problem = f"'{name}' in {self.label} holds {array.values.dtype}, not real numbers."
            raise InputError(problem, ("data", *key))
        return array


def settled(data: Data, path: str) -> Data:
    """The settings, completed by what the first file shows if that is a table."""
    first = formats.expand(path)[0]
    if formats.READERS.get(first.suffix.lower()) != "tables":
        return data
    with formats.open_file(first, data.decimal) as table:
        return settle(data, table)


def parts(data: Data, path: str, arrays: Mapping[str, Array] | None = None) -> Iterator[Part]:
    """Each part in order. Its file is open until the next is asked for."""
    if arrays is not None:
        yield from _groups(data, IN_MEMORY, arrays, "", 0)
        return
    files = formats.expand(path)
    count = len(files) if formats.is_series(path) else 0
    tables = PointTables(data)
    for file in files:
        with formats.open_file(file, data.decimal) as opened:
            if isinstance(opened, Table):
                frames = tables.frames(str(file), opened)
                of = max(count, 1) * len(frames) if tables.is_long else count
                for label, family, frame in frames:
                    yield Part(label, frame, frame, family or str(file.parent), of)
            else:
                yield from _groups(data, str(file), opened, str(file.parent), count)


def _groups(
    data: Data, label: str, arrays: Mapping[str, Array], family: str, files: int
) -> Iterator[Part]:
    if data.groups is None:
        yield Part(label, arrays, arrays, family, files)
        return
    pattern, groups = data.groups.strip("/"), by_group(arrays)
    names = [n for n in groups if fnmatchcase(n, pattern) and n.count("/") == pattern.count("/")]
    if not names:
        problem = f"no group in {label} matches '{pattern}'. {suggest(pattern, groups)}"
        raise InputError(problem, ("data", "groups"))
    for name in formats.in_order(names):
        parent = f"{label}:{Path(name).parent}"
        yield Part(f"{label}:{name}", groups[name], arrays, parent, max(files, 1) * len(names))
