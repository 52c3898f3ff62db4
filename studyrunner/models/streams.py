"""Runs independent small jobs at once on a GPU, which one of them alone would leave mostly idle."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import cycle
from typing import TypeVar

import torch

T = TypeVar("T")
_STREAMS = 6  # cuBLAS keeps a workspace of up to 32 MB for each


@cache
def _streams(device: torch.device) -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream(device) for _ in range(_STREAMS)]


def side_by_side(jobs: Sequence[Callable[[], T]], device: torch.device) -> list[T]:
    """The jobs' results. On a CPU they run one after the other.

    The caller must hold on to the tensors that the jobs read until this returns: PyTorch would
    hand their memory out again while another stream still reads it.
    """
    if device.type != "cuda":
        return [job() for job in jobs]
    main, streams = torch.cuda.current_stream(device), _streams(device)[: len(jobs)]
    for stream in streams:
        stream.wait_stream(main)
    results = []
    try:
        for job, stream in zip(jobs, cycle(streams)):
            with torch.cuda.stream(stream):
                results.append(job())
    finally:
        for stream in streams:
            main.wait_stream(stream)
    return results
