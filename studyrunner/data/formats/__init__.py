"""File formats. Each reader is a context manager that yields the file's arrays by name."""

import glob
import importlib
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from studyrunner.data.formats.arrays import Array
from studyrunner.errors import InputError

_SUFFIXES = {
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "npy": ".npy .npz",
    "matlab": ".mat",
    "netcdf": ".nc .nc4 .cdf",
    "tables": ".csv .tsv .dat .txt .parquet .pq",
    "vtk": ".vtk .vtu .vtp .vti .vtr .vts .pvtu",
}
READERS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def natural(name: object) -> list[tuple[float, str]]:
    """A sort key under which 2 comes before 10, 0.25 before 0.5 and 1e-05 before 0.001."""
    pieces = re.split(r"((?:(?<![^/_=\s])-)?\d+(?:\.\d+)?(?:e[-+]\d+)?)", str(name).lower())
    return [(float(piece), "") if i % 2 else (0.0, piece) for i, piece in enumerate(pieces)]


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
    names = sorted(glob.glob(pattern, root_dir=root), key=lambda name: (natural(name), name))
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
