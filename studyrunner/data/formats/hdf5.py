"""HDF5. An attribute that is one number is an array too, as `run3/@Re`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np

from studyrunner.core.errors import InputError
from studyrunner.data.formats import benchmark_layouts, cf
from studyrunner.data.formats.arrays import Array, Arrays, Opener, Options
from studyrunner.data.formats.chunked import with_holes

CHUNK_CACHE = 64 << 20  # bytes
_UNREAD = ("DIMENSION_LIST", "REFERENCE_LIST")


def _dims(dataset: h5py.Dataset) -> tuple[str, ...]:
    if not {"DIMENSION_LABELS", "DIMENSION_LIST"} & set(dataset.attrs):
        return ()
    labels = [d.label or (d[0].name.rpartition("/")[2] if len(d) else "") for d in dataset.dims]
    return tuple(labels) if all(labels) else ()


def _check_sources(dataset: h5py.Dataset) -> None:
    folder = Path(dataset.file.filename).parent
    for source in dataset.virtual_sources():
        name = source.file_name
        if (
            name != "."
            and "%" not in name
            and not any((f / name).exists() for f in (folder, Path()))
        ):
            raise InputError(f"'{dataset.name}' takes its values from {name}, which is missing.")


def _without_unwritten(array: Array, dataset: h5py.Dataset) -> Array:
    if dataset.is_virtual:
        _check_sources(dataset)
        return array
    if dataset.chunks is None:
        is_stored = dataset.external or dataset.id.get_storage_size()
        return array if is_stored else with_holes(array, dataset.shape, lambda _: False)
    counts = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    if dataset.id.get_num_chunks() >= math.prod(counts):
        return array

    @cache
    def written() -> set[tuple[int, ...]]:
        corners: list[tuple[int, ...]] = []
        dataset.id.chunk_iter(lambda chunk: corners.append(chunk.chunk_offset))
        return {tuple(np.floor_divide(corner, dataset.chunks).tolist()) for corner in corners}

    return with_holes(array, dataset.chunks, lambda chunk: chunk in written())


def _array(file: h5py.File, name: str) -> Array:
    dataset = file[name]
    if dataset.shape is None:
        return Array(np.empty(0))
    attributes = {key: dataset.attrs[key] for key in dataset.attrs if key not in _UNREAD}
    # A fill value of zero says nothing: it is the default, and zeros are measured too.
    fill = dataset.fillvalue if dataset.dtype.kind in "iuf" and dataset.fillvalue else ()
    array = cf.described(dataset, _dims(dataset), attributes, fill=fill, precision=np.float64)
    array = replace(array, fill_is_packed=True)
    return _without_unwritten(array, dataset) if array.shape and array.size else array


def _attribute(file: h5py.File, name: str, key: str) -> Array:
    return Array(np.reshape(file[name].attrs[key], ()))


def _openers(file: h5py.File) -> dict[str, Opener]:
    links = ["/"]
    file.visit_links(links.append)
    openers: dict[str, Opener] = {}
    for name in links:
        item = file.get(name)
        if item is None and isinstance(link := file.get(name, getlink=True), h5py.ExternalLink):
            raise InputError(
                f"'{name}' in {file.filename} links to {link.filename}, which is missing."
            )
        if isinstance(item, h5py.Dataset):
            openers[name] = partial(_array, file, name)
        for key in () if item is None else item.attrs:
            if key not in cf.NUMERIC_ATTRIBUTES and not key.startswith("_"):
                stored = item.attrs.get_id(key)
                is_number = stored.get_type().get_class() in (h5py.h5t.INTEGER, h5py.h5t.FLOAT)
                if is_number and stored.shape in ((), (1,)):
                    openers[f"{name}/@{key}".lstrip("/")] = partial(_attribute, file, name, key)
    return openers


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays]:
    with h5py.File(path, "r", rdcc_nbytes=CHUNK_CACHE) as file:
        yield benchmark_layouts.with_axes(Arrays(_openers(file)), file)
