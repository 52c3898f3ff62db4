"""Prepares a study's data once, in a cache that all runs on a node map into memory.

A folder there is named by what it holds. A small file per set of settings and source files points
at it, so data that is touched, moved or copied is read again but not stored again.
"""

import contextlib
import hashlib
import json
import shutil
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.core import files, locks, machine
from studyrunner.core.errors import DamagedFileError, InputError
from studyrunner.data import builtin
from studyrunner.data.description import Description
from studyrunner.data.formats.arrays import Array
from studyrunner.data.formats.companions import files_of
from studyrunner.data.reading.files import expand
from studyrunner.data.snapshots import VALUES, Snapshots
from studyrunner.settings.data import Data

_VERSION = 3
_KEY_LENGTH = 24
_KEYS = "[0-9a-f]" * _KEY_LENGTH
_POINTER = ".source"
_KEPT_DAYS = 30  # since the last launch that used it
_OF_THE_FILES = ("origin", "simulation_names", "notes")  # which change when files are renamed


def prepare(data: Data, arrays: Mapping[str, Array] | None = None) -> Snapshots:
    """The standardised snapshots, from the cache unless the settings or the files changed."""
    try:
        draft = machine.cache_folder() / _key(data, arrays)
        draft.parent.mkdir(parents=True, exist_ok=True)
        with locks.exclusive(draft.with_suffix(".lock")):
            pointer = _followed(draft.with_suffix(_POINTER)) or _prepared(data, arrays, draft)
    except InputError as error:
        raise InputError(str(error), error.key or ("data", "path")) from None
    snapshots = Snapshots.open(draft.with_name(pointer["folder"]))
    own = {name: pointer[name] for name in _OF_THE_FILES}
    return replace(snapshots, description=replace(snapshots.description, **own))


def _followed(path: Path) -> dict[str, Any] | None:
    """The pointer, if its folder is whole; which is then marked as used."""
    with contextlib.suppress(DamagedFileError):
        pointer: dict[str, Any] = files.read_json(path)
        folder = path.with_name(pointer["folder"])
        with locks.exclusive(folder.with_suffix(".lock")):
            if Snapshots.exist(folder):
                folder.touch()
                return pointer
    return None


def _prepared(data: Data, arrays: Mapping[str, Array] | None, draft: Path) -> dict[str, Any]:
    from studyrunner.data.preparing.building import build  # which data in the cache does without

    _drop_unused(draft.parent)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    try:
        description = build(data, arrays, draft)
        description.save(draft)
        folder = draft.with_name(_content_key(description))
        with locks.exclusive(folder.with_suffix(".lock")):
            if not Snapshots.exist(folder):
                shutil.rmtree(folder, ignore_errors=True)
                draft.rename(folder)
            folder.touch()
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    pointer = {"folder": folder.name} | {name: getattr(description, name) for name in _OF_THE_FILES}
    files.write_json(draft.with_suffix(_POINTER), pointer, durable=False)
    return pointer


def _drop_unused(cache: Path) -> None:
    """Only what this module made: the cache may lie among a user's own files."""
    for values in cache.glob(f"{_KEYS}/{VALUES}"):
        folder = values.parent
        with contextlib.suppress(OSError), locks.exclusive(folder.with_suffix(".lock"), wait=False):
            if time.time() - folder.stat().st_mtime > _KEPT_DAYS * 86400:
                shutil.rmtree(folder)
    for pointer in cache.glob(f"{_KEYS}{_POINTER}"):
        with contextlib.suppress(OSError, DamagedFileError):
            if not pointer.with_name(files.read_json(pointer)["folder"]).exists():
                pointer.unlink()


def _key(data: Data, arrays: Mapping[str, Array] | None) -> str:
    digest = hashlib.sha256(json.dumps([_VERSION, builtin.VERSION, data.plain()]).encode())
    for name, array in (arrays or {}).items():
        digest.update(repr((name, array.shape, array.dims, array.units)).encode())
        values = array.read() if array.is_real else np.asarray(array.values)
        digest.update(
            np.ascontiguousarray(values.astype(str) if values.dtype.hasobject else values).data
        )
    paths = [path for key, path in data.paths().items() if arrays is None or key != ("path",)]
    for file in (file for path in paths for named in expand(path) for file in files_of(named)):
        stat = file.stat()
        digest.update(repr((str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return digest.hexdigest()[:_KEY_LENGTH]


def _content_key(description: Description) -> str:
    geometry = description.geometry
    words = description.fields, description.units, description.parameter_names, geometry.labels
    digest = hashlib.sha256(repr((description.fingerprint, geometry.axes, *words)).encode())
    for name, values in (geometry.arrays() | {"time": description.time}).items():
        digest.update(name.encode() + values.tobytes())
    return digest.hexdigest()[:_KEY_LENGTH]
