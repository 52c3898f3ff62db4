"""What this process may use of its machine."""

import os
import shutil
import subprocess
from pathlib import Path

import psutil

from studyrunner.errors import InputError, size_text

MOVE_CACHE = "Set STUDYRUNNER_CACHE to a folder on a larger disk."


def cpus() -> int:
    """The cores allowed by affinity and by SLURM, both of which Ray would ignore."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(allowed or 1, int(granted or 10**6))


def memory() -> int:
    """Bytes of memory, or the smaller limit that SLURM or `ulimit -d` sets."""
    import resource

    limits = [psutil.virtual_memory().total, resource.getrlimit(resource.RLIMIT_DATA)[0]]
    limits.append(int(os.environ.get("SLURM_MEM_PER_NODE", 0)) << 20)
    limits.append(int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * cpus() << 20)
    return int(min(limit for limit in limits if limit > 0))


def call(*command: str, remedy: str, text: str | None = None) -> str:
    """The output of a cluster's own tool; `remedy` is for when it is not installed."""
    try:
        result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise InputError(f"'{command[0]}' is not on PATH. {remedy}") from None
    if result.returncode:
        raise InputError(f"{command[0]} refused: {result.stderr.strip()}")
    return result.stdout.strip()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "studyrunner"
    return Path(os.environ.get("STUDYRUNNER_CACHE") or default).absolute()


def check_disk(folder: Path, needed: float, what: str, remedy: str) -> None:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if needed > free:
        raise InputError(
            f"{what} needs {size_text(needed)} in {folder}, where {size_text(free)} is free. "
            f"{remedy}"
        )
