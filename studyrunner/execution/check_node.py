"""The part of `check` that runs on each node, in one of Ray's workers."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from studyrunner.core import files, locks, machine
from studyrunner.core.errors import size_text
from studyrunner.core.wording import counted
from studyrunner.execution import capacity
from studyrunner.execution.findings import Finding, Verdict
from studyrunner.settings.cluster import Cluster

_LEAST_DISK = 1 << 30


def examine(
    cluster: Cluster, cards_asked: int, address: str, held: Path, cache_mark: Path | None
) -> list[Finding]:
    """`held` is a folder that `check` has locked, and `cache_mark` a file in its own cache."""
    name = os.environ.get("SLURMD_NODENAME") or socket.gethostname()
    found = [*devices(cluster, cards_asked), memory(), *cache(cache_mark), *held_lock(held)]
    return [replace(finding, place=f"Node {name} ({address})") for finding in found]


def devices(cluster: Cluster, cards_asked: int) -> Iterator[Finding]:
    """`cards_asked` is what the settings ask of a batch scheduler, for each node."""
    if cluster.per_run.gpus == 0:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a launch would not touch them either
    from studyrunner.training import device_check

    reports = device_check.check_devices()
    for report in reports:
        if report.problem:
            yield Finding(Verdict.PROBLEM, "device", f"{report.name}: {report.problem}")
        elif report.memory is None:
            yield Finding(Verdict.OK, "device", f"{report.name}: works")
        else:
            text = f"{report.name}: gives the CPU's numbers; {size_text(report.memory)} free"
            yield Finding(Verdict.OK, "device", text)
    cards = len(reports) - 1
    if cluster.per_run.gpus != 0 and cards < cards_asked:
        yield Finding(
            Verdict.PROBLEM,
            "device",
            f"'gpus_per_node' is {cards_asked}, but PyTorch sees {cards}, so idle "
            "cards would be billed. Install a CUDA build of PyTorch, load the site's CUDA in "
            "'setup', or ask for no cards.",
        )


def memory() -> Finding:
    total, cores = machine.memory(), machine.cpus()
    free = min(total, psutil.virtual_memory().available)
    runs = int(capacity.room_for_runs(total) // capacity.PROCESS)
    has = f"{size_text(total)} for {counted(cores, 'core')}"
    more = "Ask for more ('memory_per_node' under SLURM), or raise the container's limit."
    if runs < 1:
        return Finding(Verdict.PROBLEM, "memory", f"{has}: too little for Ray and a run. {more}")
    if free < capacity.PROCESS:
        text = f"{has}, but only {size_text(free)} is free. Stop what is using it."
        return Finding(Verdict.PROBLEM, "memory", text)
    if runs < cores:
        text = f"{has}: enough for only {counted(runs, 'small run')} at a time. {more}"
        return Finding(Verdict.NOTE, "memory", text)
    return Finding(Verdict.OK, "memory", f"{has}; {size_text(free)} free")


def cache(mark: Path | None) -> Iterator[Finding]:
    """Does what preparing data does: locks, writes, renames and maps."""
    folder, numbers = machine.cache_folder(), np.arange(1 << 18, dtype=np.float32)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch:
            path = Path(scratch) / "numbers"
            files.write(path, numbers.tobytes())
            if not np.array_equal(np.memmap(path, np.float32, "r+"), numbers):
                raise OSError("what is written there reads back changed")
            yield lock(Path(scratch))
        free = shutil.disk_usage(folder).free
    except OSError as error:
        text = f"{folder} cannot be used ({error}). Set STUDYRUNNER_CACHE to another folder."
        yield Finding(Verdict.PROBLEM, "cache", text)
        return
    room = f"{folder} has {size_text(free)} free"
    if free < _LEAST_DISK:
        yield Finding(Verdict.PROBLEM, "cache", f"{room}. {machine.MOVE_CACHE}")
    elif mark and not mark.exists():
        yield Finding(
            Verdict.NOTE,
            "cache",
            f"{room}, but is not the folder that the launch prepares the data in, so that is done "
            "again in the job. Set STUDYRUNNER_CACHE to a folder on a shared disk.",
        )
    else:
        yield Finding(Verdict.OK, "cache", room)


def lock(scratch: Path) -> Finding:
    """Whether a lock in this empty folder keeps a second taker out."""
    path, where = scratch / "lock", scratch.parent
    with locks.exclusive(path):
        try:
            with locks.exclusive(path, wait=False):
                text = f"a lock in {where} can be taken twice. Use a folder on another disk."
                return Finding(Verdict.PROBLEM, "locks", text)
        except TimeoutError:
            how = "flock" if locks.has_flock(path) else "lease files, as there is no flock"
            return Finding(Verdict.OK, "locks", f"hold in {where}, by {how}")


def held_lock(held: Path) -> Iterator[Finding]:
    """A node that cannot see the folder needs no lock on it."""
    if held.exists() and not locks.is_launched(held):
        yield Finding(
            Verdict.PROBLEM,
            "locks",
            f"a lock taken in {held.parent} on another machine does not hold here, so two launches "
            "could write to one study. Use a disk mounted with `flock`, not `localflock` or "
            "`nolock`.",
        )
