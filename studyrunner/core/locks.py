"""Locks between processes: one launch per study folder, and one writer per cached file.

They are `flock` locks. Where the file system has none, as on many Lustre mounts, a lease takes
their place: a file that its holder keeps touching. The lease of a killed holder is taken over at
once on the same machine, and from another one after `LEASE` seconds.
"""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

import filelock

from studyrunner.core.errors import InputError

LEASE = 60.0  # seconds
HEARTBEAT = 1.0  # seconds between touches
_KERNEL_ENOTSUPP = 524  # has no name in libc; Cray's DVS answers with it
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, _KERNEL_ENOTSUPP}


def exclusive(path: Path, *, wait: bool = True) -> AbstractContextManager[object]:
    """Holds the lock file at `path`. Without `wait`, a lock that is taken raises TimeoutError."""
    timeout = -1 if wait else 0
    return filelock.FileLock(path, timeout=timeout) if has_flock(path) else _lease(path, timeout)


@contextmanager
def launch_lock(study: Path, patience: float) -> Iterator[int]:
    """The lock lasts while any process holds the yielded descriptor, and keeps touching it."""
    path = study / ".lock"
    with ExitStack() as stack:
        try:
            take = _take_flock if has_flock(path) else _take_lease
            descriptor = take(path, patience, stack)
        except TimeoutError:
            raise InputError(
                f"another launch is running in {study}. Follow it with "
                "`studyrunner status`, or give another --out."
            ) from None
        yield descriptor


def is_launched(study: Path) -> bool:
    path = study / ".lock"
    try:
        with path.open("rb") as file:
            if not _try_flock(file.fileno(), shared=True):
                return True
    except OSError as error:
        if error.errno not in {errno.ENOENT, *_NO_FLOCK}:
            raise
    return time.time() - _last_touch(path) < LEASE


def has_flock(path: Path) -> bool:
    """Whether `flock` works on the lock file at `path`, which is created."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        try:
            _try_flock(file.fileno(), shared=True)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            return False
    return True


def _try_flock(descriptor: int, *, shared: bool) -> bool:
    try:
        import fcntl
    except ImportError:
        raise OSError(errno.ENOSYS, "this system has no flock") from None
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # SMB says the latter
        return False
    return True


def _take_flock(path: Path, patience: float, stack: ExitStack) -> int:
    descriptor = stack.enter_context(path.open("a+b")).fileno()
    deadline = time.monotonic() + patience
    while not _try_flock(descriptor, shared=False):
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)
    return descriptor


def _take_lease(path: Path, patience: float, stack: ExitStack) -> int:
    """Gives up once the holder has shown a sign of life; one that shows none is waited out."""
    first_touch, deadline = _last_touch(path), time.monotonic() + patience

    def holder_lives() -> bool:
        return time.monotonic() > deadline and _last_touch(path) not in (0, first_touch)

    lease = _lease(path, patience + 2 * LEASE)
    stack.enter_context(lease.acquire(cancel_check=holder_lives))
    return stack.enter_context(_lease_file(path).open("rb")).fileno()


def _lease(path: Path, timeout: float) -> filelock.BaseFileLock:
    return filelock.SoftFileLease(
        _lease_file(path), lease_duration=LEASE, heartbeat_interval=HEARTBEAT, timeout=timeout
    )


def _lease_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.lease")


def _last_touch(path: Path) -> float:
    """0 if there is no lease. The file is opened, as only that makes NFS ask its server."""
    try:
        with _lease_file(path).open("rb") as file:
            return os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return 0
