"""Writes that leave either the old file or the whole new one."""

import contextlib
import errno
import io
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import DamagedFileError

PARTIAL = ".partial"
FULL_DISK = (errno.ENOSPC, errno.EDQUOT)


@contextlib.contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Replace a file atomically; `durable` also waits for the disk, against power cuts."""
    with drafted(path) as partial, partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def copy(source: Path, target: Path) -> None:
    with drafted(target) as partial, partial.open("wb") as file, source.open("rb") as original:
        shutil.copyfileobj(original, file, 1 << 22)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, values: object, *, durable: bool = True) -> None:
    write(path, json.dumps(values, indent=1), durable=durable)


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise DamagedFileError(path, existed=False) from error
    except ValueError as error:
        raise DamagedFileError(path) from error


def pack(arrays: Mapping[str, Any]) -> bytes:
    """Arrays as the bytes of an .npz file."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def check_arrays(path: Path) -> None:
    """Raise if an .npz file is cut short, without reading its arrays: their index comes last."""
    if not zipfile.is_zipfile(path):
        raise DamagedFileError(path, existed=path.exists())


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except FileNotFoundError as error:
        raise DamagedFileError(path, existed=False) from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DamagedFileError(path) from error
