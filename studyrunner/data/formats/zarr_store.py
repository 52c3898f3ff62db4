"""Zarr 2 and 3, with or without the dimension names that xarray adds."""

import base64
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from studyrunner.core.errors import require
from studyrunner.data.formats import cf
from studyrunner.data.formats.arrays import UNNAMED, Array, Arrays, Options
from studyrunner.data.formats.chunked import with_holes


def _array(root: Path, stored: Any) -> Array:
    attributes, metadata = dict(stored.attrs), stored.metadata
    dims = attributes.get("_ARRAY_DIMENSIONS") or getattr(metadata, "dimension_names", None) or ()
    if isinstance(marker := attributes.get("_FillValue"), str) and stored.dtype.kind == "f":
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(marker))  # by xarray
    fill = stored.fill_value if stored.dtype.kind in "iuf" and stored.fill_value else ()
    array = cf.described(stored, tuple(dims) if all(dims) else (), attributes, fill=fill)
    pieces = stored.shards or stored.chunks
    if stored.fill_value or len(array.shape) < 2 or stored.nchunks_initialized >= stored.nchunks:
        return array
    if stored.fill_value is None:  # what is not stored is undefined
        folder = root / stored.path
        return with_holes(
            array, pieces, lambda at: (folder / metadata.encode_chunk_key(at)).exists()
        )
    return replace(
        array,
        note=f"Some chunks of '{stored.path or UNNAMED}' are not stored, which in Zarr means that "
        "they are zero. If they were never written or copied, set data.fill_value to 0.",
    )


@contextmanager
def read(path: Path, options: Options) -> Iterator[Arrays]:
    zarr = require("zarr", "zarr")
    root = zarr.open(path, mode="r")
    members = [(UNNAMED, root)] if isinstance(root, zarr.Array) else root.members(max_depth=None)
    found = {name: member for name, member in members if isinstance(member, zarr.Array)}
    yield Arrays({name: partial(_array, path, found[name]) for name in sorted(found)})
