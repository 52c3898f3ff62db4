"""Decides whether runs use the cluster's GPUs, and how many share a card."""

import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from studyrunner.errors import InputError
from studyrunner.execution.depot import Depot, local_data
from studyrunner.execution.resources import Resources, nodes, slots
from studyrunner.settings.cluster import Cluster
from studyrunner.training.recipes import RunSpec


def _runs_per_card(specs: list[RunSpec], depot: Depot, data: Path, import_path: list[str]) -> int:
    """Runs on a node with a GPU; 0 if its PyTorch cannot use that."""
    import torch

    from studyrunner.training.device_data import DeviceData
    from studyrunner.training.probe import probe
    from studyrunner.training.process import claim_card

    if not torch.cuda.is_available():
        return 0
    sys.path += import_path
    on_card = DeviceData(local_data(depot, data), claim_card(1))
    return min(
        (probe(spec, on_card.batches(spec.model)).runs_per_card for spec in specs), default=1
    )


def with_card(
    request: Resources,
    cluster: Cluster,
    specs: list[RunSpec],
    depot: Depot,
    data: Path,
    note: Callable[[str], None],
) -> Resources:
    """The request, with its share of a card. `specs` are the study's largest runs."""
    wish = cluster.per_run
    if wish.gpus == 0 or not slots(request | {"GPU": 1}):
        return request
    task: Any = ray.remote(num_gpus=1, max_calls=1)(_runs_per_card)
    fit = ray.get(task.remote([] if wish.gpus else specs, depot, data, sys.path))
    if not fit and wish.gpus:
        raise InputError(
            "a GPU is asked for, but this PyTorch cannot use it. Install a CUDA build."
        )
    if not fit:
        note("There are GPUs, but this PyTorch cannot use them, so runs use CPUs.")
    elif wish.gpus is None:
        cores = min(
            node.get("CPU", 0) // wish.cpus // node["GPU"] for node in nodes() if node.get("GPU")
        )
        request["GPU"] = math.floor(1e4 / max(1, min(fit, cores))) / 1e4
    return request
