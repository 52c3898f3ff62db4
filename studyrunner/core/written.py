"""Writes files into a folder that the user named, replacing only those that were written so."""

import contextlib
import hashlib
from collections.abc import Mapping
from pathlib import Path

from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError, InputError

_RECORD = ".studyrunner.json"  # each file's digest, by name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _record(folder: Path) -> dict[str, str]:
    with contextlib.suppress(DamagedFileError):
        return dict(files.read_json(folder / _RECORD))
    return {}


def check_replaceable(folder: Path, names: list[str]) -> None:
    """Refuse if a file is the user's own, or one of ours that they have changed since."""
    record = _record(folder)
    theirs = [
        name
        for name in names
        if (path := folder / name).is_symlink()
        or path.is_dir()
        or (path.exists() and _digest(path.read_bytes()) != record.get(name))
    ]
    if theirs:
        raise InputError(
            f"this would replace {', '.join(theirs)} in {folder}, which studyrunner did not write "
            "or which changed since. Move that away, or give another folder."
        )


def write_all(folder: Path, contents: Mapping[str, bytes]) -> None:
    check_replaceable(folder, list(contents))
    record = _record(folder)
    try:
        for name, content in contents.items():
            files.write(folder / name, content)
            record[name] = _digest(content)
    finally:
        files.write_json(folder / _RECORD, record)
