"""Tables: Parquet, and text in its dialects."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import webencodings

from studyrunner.core.errors import InputError
from studyrunner.data.formats import piv, tecplot, text_table
from studyrunner.data.formats.arrays import (
    INDEX,
    ROW,
    Array,
    Arrays,
    Options,
    Steps,
    check_fits_memory,
    of_values,
)


def _parquet(path: Path) -> Arrays:
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path)

    def column(name: str) -> Array:
        return of_values(table[name].to_numpy(), (ROW,))

    own = {"__index_level_0__": INDEX}
    columns = {own.get(name, name): partial(column, name) for name in table.column_names}
    return Arrays({**columns}, is_table=True)


def _text(path: Path, options: Options) -> Arrays | Steps:
    text, _ = webencodings.decode(path.read_bytes(), "utf-8")
    if text.startswith(("#!TDV", "#!SZPLT")):
        raise InputError(f"{path} is a binary Tecplot file. Save it in Tecplot's ASCII format.")
    if "\0" in text[:1000]:
        raise InputError(f"{path} is no text table. If it is text, save it as UTF-8.")
    if tecplot.is_tecplot(text):
        return tecplot.read(path, text, options)
    if text.startswith(piv.DAVIS):
        return piv.davis(path, text, options)
    return piv.with_openpiv_flags(text_table.read(path, text, options))


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays | Steps]:
    check_fits_memory(path, 4 * path.stat().st_size)
    yield _parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _text(path, options)
