"""Records work as CUDA graphs.

The graphs of a process share one stream, and so one cuBLAS workspace, which PyTorch frees when any
of them is destroyed. So they are all kept here, and are only ever destroyed together.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Protocol

import torch

Work = Callable[[], object]


class Recorder(Protocol):
    owner: object
    """Marks the run whose recordings these are."""

    def record(self, work: Work) -> Work:
        """A function that repeats the work's kernels. The work may be run several times first.

        Raises RuntimeError if it cannot be recorded.
        """

    def clear(self) -> None:
        """Ends all recordings. None may be replayed afterwards."""


@contextmanager
def waiting_forbidden() -> Iterator[None]:
    """Makes `.item()` and whatever else waits for the card raise RuntimeError."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls the feature a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


class CudaRecorder:
    def __init__(self) -> None:
        self.owner: object = None
        self._stream = torch.cuda.Stream()
        self._graphs: list[torch.cuda.CUDAGraph] = []
        self._capture_failed = False

    def record(self, work: Work) -> Work:
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                work()  # libraries set themselves up, which cannot be captured
                with waiting_forbidden():  # found out in a capture, it would spoil the stream
                    work()
                return self._capture(work)
        finally:
            torch.cuda.current_stream().wait_stream(self._stream)

    def _capture(self, work: Work) -> Work:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # a capture cannot use cached memory, nor free it
        # The graphs run one at a time and keep no results, so they can share their memory.
        pool = self._graphs[0].pool() if self._graphs else None
        graph = torch.cuda.CUDAGraph()
        self._graphs.append(graph)
        self._capture_failed = True
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            work()
        finally:
            graph.capture_end()
        self._capture_failed = False
        return graph.replay

    def clear(self) -> None:
        if self._graphs:
            torch.cuda.synchronize()
        for graph in self._graphs:
            graph.reset()
        self._graphs.clear()
        if self._capture_failed:
            # PyTorch's random generator refuses to work until some capture has ended well.
            self.record(lambda: torch.zeros(1, device="cuda").add_(1))
            self.clear()


@cache
def cuda_recorder() -> CudaRecorder:
    return CudaRecorder()
