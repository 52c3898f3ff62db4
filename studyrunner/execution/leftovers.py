"""Ends Ray's processes and removes its folder, however the launch that started them has ended.

A guard does it as soon as the launcher is gone. If the guard is killed too, the next launch does.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

PREFIX = "sr"
_OWNER, _SESSION = "studyrunner-owner", "studyrunner-session"


@contextlib.contextmanager
def guarded(home: Path) -> Iterator[None]:
    """Removes `home` afterwards, and has it cleared if this process is killed."""
    # A shell does the waiting, which costs neither time nor memory.
    clearing = [sys.executable, "-P", "-m", __name__, str(home)]
    with subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; exec "$@"', "guard", *clearing],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            (home / _OWNER).write_text(f"{os.getpid()} {_host()}")
            yield
        finally:
            shutil.rmtree(home, ignore_errors=True)
            guard.kill()


def note_session(home: Path, leader: int) -> None:
    (home / _SESSION).write_text(str(leader))


def clear_abandoned(root: Path) -> None:
    """Clears this user's folders in `root` whose launcher, on this machine, is gone."""
    for record in root.glob(f"{PREFIX}????????/{_OWNER}"):
        with contextlib.suppress(OSError, ValueError):
            if record.parent.lstat().st_uid == os.getuid():
                pid, host = record.read_text().split(" ", 1)
                if host == _host() and not psutil.pid_exists(int(pid)):
                    _clear(record.parent)


def end_session(leader: int) -> None:
    """Kill the processes of a session that this program started, and no others."""
    for _ in range(100):
        members = _members(leader)
        if not members:
            return
        for member in members:
            with contextlib.suppress(psutil.Error):
                member.send_signal(signal.SIGKILL)
        time.sleep(0.01)


def _members(leader: int) -> list[psutil.Process]:
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if pid != os.getpid() and os.getsid(pid) == leader:
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
    return members


def _clear(home: Path) -> None:
    with contextlib.suppress(FileNotFoundError, ValueError):
        leader = int((home / _SESSION).read_text())
        # The number may have gone to another session since. Ours works in its home.
        if any(_works_in(member, home.resolve()) for member in _members(leader)):
            end_session(leader)
    shutil.rmtree(home, ignore_errors=True)


def _works_in(process: psutil.Process, folder: Path) -> bool:
    try:
        return Path(process.cwd()).is_relative_to(folder)
    except psutil.Error:
        return False


def _host() -> str:
    """Where a process id means something: containers may share a name and a /tmp."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.stat().st_ino if namespace.exists() else ''}"


if __name__ == "__main__":
    _clear(Path(sys.argv[1]))
