"""Whether a NetCDF-3 file is whole. The library reads whatever it lacks as zeros."""

import math
from pathlib import Path
from typing import BinaryIO

from studyrunner.core.errors import InputError

_VALUE_SIZES = dict(enumerate([1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8], 1))  # by the type's number


def _padded(size: int) -> int:
    return -(-size // 4) * 4


class _Header:
    """Reads on from the format's version, which sets the widths of counts and offsets."""

    def __init__(self, file: BinaryIO, version: int) -> None:
        self._file = file
        self._count_width, self._offset_width = 8 if version == 5 else 4, 4 if version == 1 else 8

    def _number(self, width: int) -> int:
        return int.from_bytes(self._file.read(width), "big")

    def _count(self) -> int:
        return self._number(self._count_width)

    def _list(self) -> range:
        self._number(4)  # says what is listed
        return range(self._count())

    def _skip_values(self, size: int = 1) -> None:
        self._file.seek(_padded(size * self._count()), 1)

    def _skip_attributes(self) -> None:
        for _ in self._list():
            self._skip_values()  # the name
            self._skip_values(_VALUE_SIZES[self._number(4)])

    def end_of_values(self) -> int:
        records, lengths = self._count(), []
        for _ in self._list():
            self._skip_values()
            lengths.append(self._count())  # 0 for the dimension of the records
        self._skip_attributes()
        ends, in_records = [0], []
        for _ in self._list():
            self._skip_values()
            shape = [lengths[self._count()] for _ in range(self._count())]
            self._skip_attributes()
            size = _VALUE_SIZES[self._number(4)] * math.prod(filter(None, shape))
            self._count()  # the size again, which overflows for large variables
            end = self._number(self._offset_width) + size
            in_records += [(size, end)] if 0 in shape else []
            ends += [] if 0 in shape else [end]
        sizes = [size for size, _ in in_records]
        record = sum(map(_padded, sizes)) if len(sizes) > 1 else sum(sizes)
        return max(ends + [end + (records - 1) * record for _, end in in_records if records])


def check_whole(path: Path) -> None:
    with path.open("rb") as file:
        start = file.read(4)
        promised = _Header(file, start[3]).end_of_values() if start.startswith(b"CDF") else 0
    if path.stat().st_size < promised:
        raise InputError(
            f"{path} is cut short: it has {path.stat().st_size:,} of the {promised:,} bytes that "
            "its header promises. Copy or write it again."
        )
