"""NumPy's .npy and .npz, and a folder with one .npy file per array. Nothing is unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import (
    UNNAMED,
    Array,
    Arrays,
    Options,
    check_fits_memory,
    of_values,
)


def _member(archive: np.lib.npyio.NpzFile, path: Path, name: str) -> Array:
    assert archive.zip is not None
    check_fits_memory(f"'{name}' in {path}", archive.zip.getinfo(f"{name}.npy").file_size)
    try:
        return of_values(archive[name])
    except ValueError as error:
        raise InputError(
            f"'{name}' in {path} is no plain array ({error}). Pickled objects are never loaded; "
            "save each array by itself."
        ) from error


def _mapped(path: Path) -> Array:
    return of_values(np.load(path, mmap_mode="r"))


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays]:
    if path.is_dir():
        yield Arrays({member.stem: _mapped(member) for member in sorted(path.glob("*.npy"))})
    elif path.suffix.lower() == ".npy":
        yield Arrays({UNNAMED: _mapped(path)})
    else:
        with np.load(path) as archive:
            yield Arrays({name: partial(_member, archive, path, name) for name in archive})
