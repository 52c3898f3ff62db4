"""File formats. Each reader is a context manager that yields a file's arrays, or its steps."""

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from studyrunner.core.errors import InputError
from studyrunner.data.formats.arrays import Arrays, Options, Steps

_EXODUS = ".e .exo .ex2 .exii"
_SUFFIXES = {
    "hdf5": ".h5 .hdf5 .hdf .he5",
    "npy": ".npy .npz",
    "matlab": ".mat",
    "netcdf": ".nc .nc4 .cdf",
    "tables": ".csv .tsv .dat .txt .raw .xy .vec .v3d .tec .plt .parquet .pq",
    "meshes": ".vtk .vtu .vtp .vti .vtr .vts .pvtu .pvti .pvtr .vtm .vtkhdf .pvd .series "
    f".foam .case .encas .cgns .xdmf .xmf {_EXODUS}",
}
READERS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_HDF5, _NETCDF = b"\x89HDF", b"CDF"


def is_exodus(path: Path) -> bool:
    return path.suffix.lower() in _EXODUS.split()


def folder_reader(folder: Path) -> str | None:
    """The reader of a folder that is one data set."""
    if any((folder / name).exists() for name in (".zgroup", ".zarray", "zarr.json")):
        return "zarr_store"
    return "meshes" if (folder / "system" / "controlDict").exists() else None


def _is_whole_exodus(path: Path, start: bytes) -> bool:
    """Some programs leave out the elements, or the mark for how nodal values are stored.

    VTK would hand out arbitrary memory as such a file's values, so it is read as plain NetCDF.
    """
    if start.startswith(_HDF5):
        import h5py

        with h5py.File(path) as file:
            start = " ".join([*file, *file.attrs]).encode()
    return b"num_el_blk" in start and (b"file_size" in start or b"vals_nod_var1" not in start)


def _reader(path: Path) -> str:
    if path.is_dir():
        if folder_reader(path) or any(path.glob("*.npy")):
            return folder_reader(path) or "npy"
        raise InputError(
            f"{path} is a folder. `studyrunner inspect {path}` finds its files' pattern."
        )
    reader = READERS.get(path.suffix.lower())
    if reader == "hdf5":
        import h5py

        with h5py.File(path) as file:
            return "meshes" if "VTKHDF" in file else reader
    if reader and not is_exodus(path):
        return reader
    with path.open("rb") as file:
        start = file.read(1 << 16)
    if is_exodus(path):
        return "meshes" if _is_whole_exodus(path, start) else "netcdf"
    if start.startswith((_HDF5, _NETCDF)):
        return "hdf5" if start.startswith(_HDF5) else "netcdf"
    raise InputError(f"{path}: unknown kind of file. Known: {' '.join(READERS)} .zarr.")


@contextmanager
def readable(path: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(
            f"cannot read {path} ({error}). Is it complete, and of the format its name says?"
        ) from error


@contextmanager
def open_file(path: Path, options: Options | None = None) -> Iterator[Arrays | Steps]:
    options = options or Options()
    with ExitStack() as stack:
        with readable(path):
            module = importlib.import_module(f"{__name__}.{_reader(path)}")
            contents = stack.enter_context(module.read(path, options))
        yield contents


@contextmanager
def open_table(path: Path, decimal: str | None = None) -> Iterator[Arrays]:
    """For a file of columns, such as parameters or latents."""
    with open_file(path, Options(decimal)) as table:
        if isinstance(table, Steps):
            raise InputError(f"{path} holds a series of steps, and is no table.")
        yield table
