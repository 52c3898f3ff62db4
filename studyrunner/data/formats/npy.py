"""NumPy's .npy and .npz, and a folder with one .npy file per array. Nothing is unpickled."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import UNNAMED, Array, Arrays, check_fits_memory


def _member(archive: np.lib.npyio.NpzFile, path: Path, name: str) -> Array:
    assert archive.zip is not None
    check_fits_memory(f"'{name}' in {path}", archive.zip.getinfo(f"{name}.npy").file_size)
    try:
        return Array(archive[name])
    except ValueError as error:
        raise InputError(
            f"'{name}' in {path} is no plain array ({error}). Pickled objects are never loaded; "
            "save each array by itself."
        ) from error


@contextmanager
def read(path: Path) -> Iterator[Mapping[str, Array]]:
    if path.is_dir():
        members = sorted(path.glob("*.npy"))
        if not members:
            raise InputError(f"{path} is a folder. Give a pattern, such as {path}/*.csv.")
        yield {member.stem: Array(np.load(member, mmap_mode="r")) for member in members}
    elif path.suffix.lower() == ".npy":
        yield {UNNAMED: Array(np.load(path, mmap_mode="r"))}
    else:
        with np.load(path) as archive:
            yield Arrays({name: partial(_member, archive, path, name) for name in archive})
