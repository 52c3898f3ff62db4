"""File formats. Each reader is a context manager that yields the file's arrays by name."""

import glob
import importlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import Array

_SUFFIXES = {
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "npy": ".npy .npz",
    "matlab": ".mat",
    "netcdf": ".nc .nc4 .cdf",
    "tables": ".csv .tsv .dat .txt .parquet .pq",
    "vtk": ".vtk .vtu .vtp .vti .vtr .vts .pvtu",
}
READERS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def in_order(names: Collection[str]) -> list[str]:
    """Sorted by their numbers: 2 before 10, 1e-05 before 0.25 before 0.5, and a1.9 before a1.10."""
    shared = len(os.path.commonprefix(list(names)).rstrip("0123456789."))
    # Nobody prints a time as 1.10 beside 1.9, so a trailing zero shows a counter after the dot.
    counters = any(re.search(r"\d\.\d+0(?!\d)", name[shared:]) for name in names)
    widths = {len(digits) for name in names for digits in re.findall(r"\d\.(\d+)", name[shared:])}
    fraction = "" if counters and len(widths) > 1 else r"(?:\.\d+)?"
    number = re.compile(rf"((?:(?<![^/_=\s])-)?\d+{fraction}(?:e[-+]\d+)?)")

    def key(name: str) -> tuple[list[tuple[float, str]], str]:
        pieces = enumerate(number.split(name.lower()))
        return [(float(piece), "") if i % 2 else (0.0, piece) for i, piece in pieces], name

    return sorted(names, key=key)


def is_series(path: str) -> bool:
    return path.lower().endswith(".pvd") or (glob.has_magic(path) and not Path(path).exists())


def expand(path: str) -> list[Path]:
    """The files that a path, a pattern or a ParaView collection stands for, in order."""
    if not is_series(path) or path.lower().endswith(".pvd"):
        if not Path(path).exists():
            raise InputError(f"no such file: {path}. Paths start at the study file's folder.")
        if is_series(path):
            from studyrunner.data.formats.vtk import collection

            with _readable(Path(path)):
                return collection(Path(path))
        return [Path(path)]
    # A folder that exists is meant literally, whatever brackets its name has.
    root = next(parent for parent in Path(path).absolute().parents if parent.is_dir())
    pattern = str(Path(path).absolute().relative_to(root))
    names = in_order(glob.glob(pattern, root_dir=root))
    if not names:
        raise InputError(f"no file matches {path}. Paths start at the study file's folder.")
    return [root / name for name in names]


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"cannot read {path} ({error}). Is it complete, and of the format its name says?"
        ) from error


@contextmanager
def open_file(path: Path, decimal: str | None = None) -> Iterator[Mapping[str, Array]]:
    reader = "npy" if path.is_dir() else READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: unknown kind of file. Known: {' '.join(READERS)} .pvd.")
    module = importlib.import_module(f"{__name__}.{reader}")
    with ExitStack() as stack:
        with _readable(path):
            options = {"decimal": decimal} if reader == "tables" else {}
            arrays = stack.enter_context(module.read(path, **options))
        yield arrays
