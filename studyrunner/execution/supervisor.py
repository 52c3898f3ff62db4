"""Runs the driver for a prepared study folder, shows its progress, and stops it on request."""

import contextlib
import json
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from studyrunner.core.errors import InputError, StudyError
from studyrunner.execution import child, environment
from studyrunner.settings.cluster import Cluster
from studyrunner.store.folder import StudyFolder

BAD_INPUT, NO_ROOM = 2, 3  # the driver's exit codes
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


def supervise(
    folder: StudyFolder,
    data: Path,
    cluster: Cluster,
    lock: int,
    caught: list[int],
    show: Callable[[dict[str, Any]], None],
) -> str:
    """Returns `done`, `interrupted` or `out of time`."""
    folder.logs.mkdir(exist_ok=True)
    log_path, began = folder.logs / "driver.log", time.time()
    arguments = [str(folder.path), str(data), json.dumps(cluster.plain())]

    def progress() -> dict[str, Any]:
        values = folder.optional(folder.progress.name)
        return values if values.get("updated", 0) >= began else {}

    with environment.private_home() as home, log_path.open("ab") as log:
        env = environment.for_driver(home, cluster)
        with child.spawn("studyrunner.execution.driver", arguments, env, log, lock) as driver:
            deadline = None
            while driver.poll() is None:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    driver.wait(0.25)
                show(now := progress())
                if caught and deadline is None:
                    deadline = time.monotonic() + _PATIENCE * bool(now.get("trained"))
                    driver.send_signal(signal.SIGUSR2)
                if deadline and (time.monotonic() >= deadline or caught.count(signal.SIGINT) > 1):
                    break
    state = str(progress().get("state"))
    if state in ("done", "out of time"):
        return state
    if caught:
        return "interrupted"
    if driver.returncode == BAD_INPUT:
        raise InputError(state)
    cause = f"the driver ended unexpectedly; see {log_path}"
    if driver.returncode == NO_ROOM:
        cause = f"a disk is full: that of {folder.path}, or of the cache. Make room"
    raise StudyError(f"{cause}. Finished runs are kept: repeat the command to go on.")
