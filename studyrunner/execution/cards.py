"""Decides whether runs use the cluster's GPUs, and how many share a card."""

import math
import os
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray

from studyrunner.core import machine
from studyrunner.core.errors import InputError
from studyrunner.core.recipes import RunSpec
from studyrunner.execution import backends
from studyrunner.execution.artifacts import ArtifactStore, local_data
from studyrunner.execution.resources import Resources, nodes, slots
from studyrunner.settings.cluster import Cluster

_ON_CPUS = "To train on CPUs instead, set 'per_run: {gpus: 0}' in the cluster file."


@dataclass(frozen=True)
class CardTrial:
    """What trying one card has shown."""

    name: str
    problem: str | None = None  # why it cannot be used, and what to change
    cpu_build: bool = False  # whether that is a PyTorch without any GPU support
    exclusive: bool = False  # whether it admits one process only
    runs: int = 1  # that should share it
    notes: list[str] = field(default_factory=list)


def keep_compiled_kernels() -> None:
    """Triton would keep them in the home folder, and Ray's is a temporary one."""
    os.environ.setdefault("TRITON_CACHE_DIR", str(machine.cache_folder() / "kernels"))


def _try_card(
    specs: list[RunSpec], artifacts: ArtifactStore, data: Path, import_path: list[str]
) -> CardTrial:
    """Runs in a process that holds one whole card."""
    from studyrunner.training import card, probe
    from studyrunner.training.device_check import card_problem
    from studyrunner.training.device_data import DeviceData
    from studyrunner.training.process import claim_card, tune_process

    name = f"GPU {os.environ.get('CUDA_VISIBLE_DEVICES', 0)} of {socket.gethostname()}"
    sys.path += import_path
    tune_process(1)
    keep_compiled_kernels()
    if problem := card_problem():
        return CardTrial(name, problem, cpu_build=card.is_cpu_build())
    runs, notes = probe.runs_per_card(specs, DeviceData(local_data(artifacts, data), claim_card(1)))
    return CardTrial(name, exclusive=card.is_exclusive(), runs=runs, notes=notes)


def _try_cards(specs: list[RunSpec], artifacts: ArtifactStore, data: Path) -> list[CardTrial]:
    """Every card that is free, all at once. Workers check those that come later."""
    task: Any = ray.remote(num_gpus=1, num_cpus=0, max_calls=1, max_retries=0)(_try_card)
    count = max(1, int(ray.available_resources().get("GPU", 0)))
    try:
        return list(ray.get([task.remote(specs, artifacts, data, sys.path) for _ in range(count)]))
    except ray.exceptions.WorkerCrashedError:
        raise InputError(
            f"the process that tried a GPU died. `studyrunner check` may tell why. {_ON_CPUS}"
        ) from None
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, OSError | InputError):  # a disk's trouble, not the card's
            raise error.cause from None
        raise InputError(f"trying a GPU failed: {error.cause}. {_ON_CPUS}") from None


def card_share(
    trials: list[CardTrial], cluster: Cluster, runs_by_cores: float, note: Callable[[str], None]
) -> float:
    """The part of a card that each run gets; 0 for none. Refuses cards that cannot be used."""
    stated = cluster.per_run.gpus
    may_go_without = stated is None and backends.of(cluster).may_leave_cards_idle
    if may_go_without and all(trial.cpu_build for trial in trials):
        note(f"There is a GPU, but runs use CPUs: {trials[0].problem}")
        return 0
    for trial in trials:
        if trial.problem:
            raise InputError(f"{trial.name} cannot be used: {trial.problem} {_ON_CPUS}")
        if trial.exclusive and stated and stated <= 0.5:
            raise InputError(
                f"{trial.name} admits one process at a time, so runs cannot share it. Remove "
                "'per_run.gpus' from the cluster file, or set it to 1."
            )
    for text in dict.fromkeys(text for trial in trials for text in trial.notes):
        note(text)
    runs = min(1 if trial.exclusive else trial.runs for trial in trials)
    return stated or math.floor(1e4 / max(1, min(runs, runs_by_cores))) / 1e4


def with_card(
    request: Resources,
    cluster: Cluster,
    specs: list[RunSpec],
    artifacts: ArtifactStore,
    data: Path,
    note: Callable[[str], None],
) -> Resources:
    """The request, with its share of a card. `specs` are the study's largest runs."""
    if cluster.per_run.gpus == 0 or not slots(request | {"GPU": 1}):
        return request
    runs_by_cores = min(
        node.get("CPU", 0) // request["CPU"] // node["GPU"] for node in nodes() if node.get("GPU")
    )
    share = card_share(_try_cards(specs, artifacts, data), cluster, runs_by_cores, note)
    return request | {"GPU": share} if share else request
