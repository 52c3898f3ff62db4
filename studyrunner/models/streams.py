"""Runs independent small jobs at once on a GPU, which one of them alone would leave mostly idle.

A process trains on one card. On a CPU, the jobs run one after the other.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")
_STREAMS = 6  # cuBLAS keeps a workspace of up to 32 MB for each

_started: list[Callable[[], object]] | None = None  # the jobs of the open block


@cache
def _streams() -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream() for _ in range(_STREAMS)]


@contextmanager
def parallel_block(device: torch.device) -> Iterator[None]:
    """Within it, `start` does not wait for its jobs. They have all ended by the work after it."""
    global _started
    if device.type != "cuda":
        yield
        return
    started: list[Callable[[], object]] = []
    _started = started
    try:
        yield
    finally:
        _started = None
        for stream in _streams()[: len(started)]:
            torch.cuda.current_stream().wait_stream(stream)


def start(job: Callable[[], T]) -> T:
    """Does a job after all work so far. Nothing may use its result before the block's end.

    The job is kept until then, and with it the tensors that it reads: PyTorch would otherwise
    hand their memory out again too early.
    """
    if _started is None:
        return job()
    stream = _streams()[len(_started) % _STREAMS]
    _started.append(job)
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        return job()


def side_by_side(jobs: Sequence[Callable[[], T]], device: torch.device) -> list[T]:
    """The results of jobs that do not depend on each other."""
    with parallel_block(device):
        return [start(job) for job in jobs]
