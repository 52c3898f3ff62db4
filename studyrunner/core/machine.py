"""What this process may use of its machine."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil

from studyrunner.core import cgroups
from studyrunner.core.errors import InputError, size_text

MOVE_CACHE = "Set STUDYRUNNER_CACHE to a folder on a larger disk."


def check_system() -> None:
    if not hasattr(os, "getsid"):
        raise InputError(
            "studies cannot be run on Windows; use WSL. `report`, `status`, `load_runs` and "
            "`load_model` work here."
        )


def cpus() -> int:
    """The cores allowed by affinity, by a cgroup's quota and by SLURM."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    limits = [allowed or 1, int(granted or 0), cgroups.cpu_limit()]
    return max(1, int(min(limit for limit in limits if limit)))


def memory() -> int:
    """Bytes of memory, or the smaller limit that a cgroup, SLURM or `ulimit -d` sets."""
    limits = [psutil.virtual_memory().total, cgroups.memory_limit() or 0]
    with contextlib.suppress(ImportError):  # Windows
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_DATA)[0])
    limits.append(int(os.environ.get("SLURM_MEM_PER_NODE", 0)) << 20)
    granted_cpus = int(os.environ.get("SLURM_CPUS_ON_NODE") or cpus())
    limits.append(int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * granted_cpus << 20)
    return int(min(limit for limit in limits if limit > 0))


def granted_cards() -> dict[str, str]:
    """What must change in the environment for CUDA and Ray to see only a SLURM job's own cards.

    SLURM unsets CUDA_VISIBLE_DEVICES in a job without cards, which shows every card on the node.
    """
    if "SLURM_JOB_ID" not in os.environ:
        return {}
    granted = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS")
    if not granted:
        return {"CUDA_VISIBLE_DEVICES": ""}
    # SLURM's own list is kept, as a cgroup may renumber the cards; so is a user's shorter one.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", os.environ.get("ROCR_VISIBLE_DEVICES"))
    if visible is None or len(visible.split(",")) > len(granted.split(",")):
        return {"CUDA_VISIBLE_DEVICES": granted}
    return {}


def call(
    *command: str,
    remedy: str,
    text: str | None = None,
    env: dict[str, str] | None = None,
    timeout: float | None = None,
) -> str:
    """The output of a cluster's own tool; `remedy` is for when it is not installed."""
    try:
        result = subprocess.run(
            command, input=text, env=env, timeout=timeout, capture_output=True, text=True
        )
    except FileNotFoundError:
        raise InputError(f"'{command[0]}' is not on PATH. {remedy}") from None
    except subprocess.TimeoutExpired:
        raise InputError(f"{command[0]} gave no answer within {timeout:g} s.") from None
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
