"""Starts the driver, gives it a study folder, shows its progress, and stops it on request."""

import contextlib
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, Self

from studyrunner.core.errors import InputError, StudyError
from studyrunner.execution import child, environment
from studyrunner.execution.backends.backend import Backend
from studyrunner.execution.handover import Handover
from studyrunner.store.folder import StudyFolder
from studyrunner.store.progress import Progress, State

BAD_INPUT, NO_ROOM = 2, 3  # the driver's exit codes
RAY_AT_ONCE, _RAY_IF_NEEDED = "ray-at-once", "ray-if-needed"  # its last argument
_MODULE, _LOG = "studyrunner.execution.driver", "driver.log"
_PATIENCE = 75  # seconds that a stopping driver gets


@contextlib.contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Collect the stop signals instead of dying of them."""
    caught: list[int] = []
    wanted = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1]
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # but not under nohup
        wanted.append(signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    before = {
        n: signal.signal(n, lambda number, _: caught.append(number)) for n in wanted if in_main
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class Driver:
    """The driver process. It starts on entry, and ends with its study or on exit."""

    def __init__(self, backend: Backend[Any], *, ray_at_once: bool) -> None:
        """Without `ray_at_once`, Ray starts only once the folder is known to lack runs."""
        self._backend, self._when = backend, RAY_AT_ONCE if ray_at_once else _RAY_IF_NEEDED

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            home = stack.enter_context(environment.private_home())
            self._channel, drivers_end = map(stack.enter_context, socket.socketpair())
            arguments = [self._backend.cluster.as_json(), str(drivers_end.fileno()), self._when]
            env = self._backend.driver_environment(home)
            with drivers_end, (home / _LOG).open("ab") as log:  # until it is given the study's
                self._process = stack.enter_context(
                    child.spawn(_MODULE, arguments, env, log, [drivers_end.fileno()])
                )
            self._early_log = stack.enter_context((home / _LOG).open("rb"))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def run(
        self,
        folder: StudyFolder,
        data: Path,
        lock: int,
        caught: list[int],
        show: Callable[[Progress], None],
    ) -> State:
        """Has it run a prepared folder. Returns DONE, INTERRUPTED or OUT_OF_TIME."""
        began = time.time()

        def progress() -> Progress:
            written = folder.read_progress()
            return written if written.updated >= began else Progress()

        folder.logs.mkdir(exist_ok=True)
        with self._stack, (folder.logs / _LOG).open("ab", buffering=0) as log:
            self._copy_early_log(log)
            handover = Handover(folder.path, data, child.import_path(), lock, log.fileno())
            with contextlib.suppress(ConnectionError):  # it has died, which is told below
                handover.send(self._channel)
            self._follow(progress, caught, show)
            self._copy_early_log(log)
        return self._ending(progress(), folder, stopped=bool(caught))

    def _copy_early_log(self, log: IO[bytes]) -> None:
        with contextlib.suppress(OSError):  # the driver tells of a full disk
            log.write(self._early_log.read())

    def _follow(
        self, progress: Callable[[], Progress], caught: list[int], show: Callable[[Progress], None]
    ) -> None:
        """Until the driver ends, or is not worth waiting for after a signal."""
        deadline = None
        while self._process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(0.25)
            show(now := progress())
            if caught and deadline is None:
                deadline = time.monotonic() + (_PATIENCE if now.trained else 0)
                self._process.send_signal(signal.SIGUSR2)
            if deadline and (time.monotonic() >= deadline or caught.count(signal.SIGINT) > 1):
                return

    def _ending(self, progress: Progress, folder: StudyFolder, *, stopped: bool) -> State:
        if progress.state.is_final:
            return progress.state
        if stopped:
            return State.INTERRUPTED
        if self._process.returncode == BAD_INPUT and progress.error:
            raise InputError(progress.error)
        cause = f"the driver ended unexpectedly; see {folder.logs / _LOG}"
        if self._process.returncode == NO_ROOM:
            cause = f"a disk is full: that of {folder.path}, or of the cache. Make room"
        raise StudyError(f"{cause}. Finished runs are kept: repeat the command to go on.")
