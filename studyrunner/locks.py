"""Locks between processes: one launch per study folder, and one writer per cached file."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock

from studyrunner.errors import InputError


def exclusive(path: Path, *, wait: bool = True) -> AbstractContextManager[object]:
    """Holds the lock file at `path`. Without `wait`, a lock that is taken raises TimeoutError."""
    return FileLock(path, timeout=-1 if wait else 0)


@contextmanager
def launch_lock(study: Path, patience: float) -> Iterator[int]:
    """The lock lasts while any process holds the yielded descriptor."""
    descriptor = os.open(study / ".lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        deadline = time.monotonic() + patience
        while not _try_lock(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                raise InputError(
                    f"another launch is running in {study}. Follow it with "
                    "`studyrunner status`, or give another --out."
                )
            time.sleep(0.05)
        yield descriptor
    finally:
        os.close(descriptor)


def is_launched(study: Path) -> bool:
    try:
        with (study / ".lock").open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
