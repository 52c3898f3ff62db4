"""What a GPU and its driver allow, and what their errors mean."""

import ctypes
import warnings
from collections.abc import Callable

import torch

_COMPUTE_MODE, _CAPABILITY_MAJOR, _CAPABILITY_MINOR = 20, 75, 76  # the driver's attributes
_EXCLUSIVE_PROCESS = 3
_OUT_OF_MEMORY = (
    "out of memory",
    "ALLOC_FAILED",
    "ALLOCATION_FAILED",
    "unable to find an engine",  # cuDNN, when no engine's workspace fits
)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(w in str(error) for w in _OUT_OF_MEMORY)


def is_cpu_build() -> bool:
    return not torch.backends.cuda.is_built()


def _driver() -> ctypes.CDLL | None:
    """NVIDIA's driver. It tells what PyTorch does not, and answers also where PyTorch fails."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver


def _ask(question: Callable[..., int], *arguments: int) -> int:
    """The answer that a function of the driver writes into its first argument; 0 if it fails."""
    answer = ctypes.c_int()
    question(ctypes.byref(answer), *arguments)
    return answer.value


def _attribute(driver: ctypes.CDLL, attribute: int) -> int:
    return _ask(driver.cuDeviceGetAttribute, attribute, _ask(driver.cuDeviceGet, 0))


def count() -> int:
    """The cards that this process may see, whether or not its PyTorch can use them."""
    driver = _driver()
    return _ask(driver.cuDeviceGetCount) if driver else torch.cuda.device_count()


def is_exclusive() -> bool:
    """Whether the card admits one process at a time."""
    driver = _driver()
    return driver is not None and _attribute(driver, _COMPUTE_MODE) == _EXCLUSIVE_PROCESS


def wheel_advice(driver_cuda: int, capability: tuple[int, int]) -> str:
    """Which PyTorch suits a card, and a driver that supports this CUDA (12040 for 12.4)."""
    if capability < (5, 0):
        return "No current PyTorch supports this card."
    if driver_cuda >= 13000 and capability >= (7, 5):
        build = "cu130"
    elif driver_cuda >= 12000 and capability < (10, 0):
        build = "cu126"
    else:
        return "Have the NVIDIA driver updated to version 580 or later."
    return (
        "Install the build that suits this card and driver: pip install --force-reinstall "
        f"torch=={torch.__version__.partition('+')[0]} "
        f"--index-url https://download.pytorch.org/whl/{build}"
    )


def start_problem() -> str | None:
    """Why PyTorch cannot run a kernel on the card, in its own words, and what to change."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        reason = f"PyTorch {torch.__version__} says: {str(error).splitlines()[0].rstrip('.')}."
        if is_out_of_memory(error) or "busy or unavailable" in reason:
            return (
                f"{reason} Another process holds the card. Wait for it, or leave the card out of "
                "CUDA_VISIBLE_DEVICES."
            )
        driver = _driver()
        if driver is None:
            return f"{reason} No NVIDIA driver answers: see whether `nvidia-smi` works there."
        capability = _attribute(driver, _CAPABILITY_MAJOR), _attribute(driver, _CAPABILITY_MINOR)
        return f"{reason} {wheel_advice(_ask(driver.cuDriverGetVersion), capability)}"
    return None
