"""What the benchmarks share: a cold cache, and a timed command with its memory."""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

STUDYRUNNER = (sys.executable, "-m", "studyrunner")


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder, which also holds the data cache."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STUDYRUNNER_CACHE"] = f"{folder}/cache"
        yield Path(folder)


@dataclass(frozen=True)
class Measured:
    began: float  # Unix time
    seconds: float
    largest: float  # GB of private memory in the largest process, at its peak
    total: float  # and summed over all processes


def _private(process: psutil.Process) -> float:
    try:
        memory = process.memory_info()
    except psutil.Error:
        return 0
    return float(memory.rss - memory.shared) / 1e9


def timed(*command: object, env: dict[str, str] | None = None, cap: int | None = None) -> Measured:
    """`cap` limits each process's private memory, as `ulimit -d` does."""

    def limit() -> None:
        if cap:
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    began, largest, total = time.time(), 0.0, 0.0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(
            list(map(str, command)), env=env, stdout=log, stderr=log, preexec_fn=limit
        )
        while True:
            with contextlib.suppress(psutil.TimeoutExpired):
                code = process.wait(0.5)
                break
            sizes = [_private(each) for each in (process, *process.children(recursive=True))]
            largest, total = max(largest, *sizes), max(total, sum(sizes))
        if code:
            log.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{log.read()[-3000:]}")
    return Measured(began, time.time() - began, largest, total)
