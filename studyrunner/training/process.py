"""Sets a process up for training."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_TOP_PAD = -1, -3, -2


def claim_card(share: float) -> torch.device:
    """Runs that share a card must not take each other's memory."""
    torch.cuda.set_per_process_memory_fraction(float(share))
    torch.backends.cudnn.deterministic = True  # a run must repeat, also across checkpoints
    torch.backends.cudnn.allow_tf32 = False  # metrics must not depend on the card
    torch.set_float32_matmul_precision("highest")
    return torch.device("cuda")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """For work in a user's process, whose result must not depend on their number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def tune_process(threads: int) -> None:
    torch.set_num_threads(threads)  # an inherited OMP_NUM_THREADS would oversubscribe
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        # Keep freed memory: by default each large tensor is mapped, faulted in and unmapped again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 1 << 30)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_TOP_PAD, 1 << 24)
