"""A child process that holds Ray, and that cannot outlive its parent or be outlived by Ray."""

import contextlib
import os
import select
import shutil
import subprocess
import sys
import threading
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
    lock: int | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Start it in a session of its own, and end that whole session afterwards."""
    # A user's script folder is on the path for their own models, last, so that it shadows nothing.
    paths = os.pathsep.join(os.path.abspath(path) for path in sys.path)
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        env=env
        | {"STUDYRUNNER_PATH": paths, "STUDYRUNNER_LOCK": "" if lock is None else str(lock)},
        cwd=env[environment.HOME],
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        pass_fds=() if lock is None else (lock,),
        start_new_session=True,
    )
    try:
        leftovers.note_session(Path(env[environment.HOME]), process.pid)
        yield process
    finally:
        leftovers.end_session(process.pid)
        process.communicate()


def serve(work: Callable[[], int]) -> NoReturn:
    """The child's side: run `work` until it returns or the parent goes away."""
    ending = threading.Lock()

    def watch() -> None:
        while not select.select([sys.stdin], [], [], locks.HEARTBEAT)[0]:
            if lock := os.environ["STUDYRUNNER_LOCK"]:
                with contextlib.suppress(OSError):
                    os.utime(int(lock))  # a lease must outlast Ctrl-Z, which stops only the parent
        ending.acquire()
        leftovers.end_session(os.getpid())
        shutil.rmtree(os.environ[environment.HOME], ignore_errors=True)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    known = set(sys.path)
    sys.path += [p for p in os.environ["STUDYRUNNER_PATH"].split(os.pathsep) if p not in known]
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
