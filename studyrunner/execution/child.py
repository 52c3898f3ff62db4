"""A child process that holds Ray, and that cannot outlive its parent or be outlived by Ray."""

import contextlib
import os
import select
import shutil
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NoReturn

from studyrunner.core import locks
from studyrunner.execution import environment, leftovers


@contextlib.contextmanager
def spawn(
    module: str,
    arguments: Sequence[str],
    env: dict[str, str],
    log: IO[bytes] | None,
    descriptors: Sequence[int] = (),
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start it in a session of its own, and end that whole session afterwards."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env=env | {"STUDYRUNNER_PATH": os.pathsep.join(import_path())},
        cwd=env[environment.HOME],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=descriptors,
        start_new_session=True,
    )
    try:
        leftovers.note_session(Path(env[environment.HOME]), process.pid)
        yield process
    finally:
        leftovers.end_session(process.pid)
        process.communicate()


def import_path() -> list[str]:
    return [os.path.abspath(path) for path in sys.path]


def extend_import_path(parents: list[str]) -> None:
    """The parent's has a user's own models. It comes last, so that it shadows nothing."""
    sys.path += [path for path in dict.fromkeys(parents) if path not in sys.path]


def keep_lock(lock: int) -> None:
    """Keeps touching the parent's lock: a lease must outlast Ctrl-Z, which stops the parent."""

    def touch() -> None:
        while True:
            time.sleep(locks.HEARTBEAT)
            with contextlib.suppress(OSError):
                os.utime(lock)

    threading.Thread(target=touch, daemon=True).start()


def serve(work: Callable[[], int]) -> NoReturn:
    """The child's side: run `work` until it returns or the parent goes away."""
    ending = threading.Lock()

    def watch() -> None:
        select.select([sys.stdin], [], [])
        ending.acquire()
        leftovers.end_session(os.getpid())
        shutil.rmtree(os.environ[environment.HOME], ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    extend_import_path(os.environ["STUDYRUNNER_PATH"].split(os.pathsep))
    code = 1
    try:
        code = work()
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        with ending:
            leftovers.end_session(os.getpid())  # a second sooner than Ray's own shutdown
            os._exit(code)
