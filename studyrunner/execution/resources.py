"""What each run asks of the cluster, and how many fit on it."""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray

from studyrunner.errors import InputError, size_text
from studyrunner.execution.depot import Depot, local_data
from studyrunner.settings.cluster import Cluster
from studyrunner.training.recipes import RunSpec

Resources = dict[str, float]


def _nodes() -> list[Resources]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def slots(request: Resources) -> int:
    return sum(
        min(math.floor(node.get(name, 0) / amount + 1e-6) for name, amount in request.items())
        for node in _nodes()
    )


def _runs_per_card(specs: list[RunSpec], depot: Depot, data: Path, import_path: list[str]) -> int:
    """Runs on a node with a GPU; 0 if its PyTorch cannot use that."""
    import torch

    from studyrunner.training.probe import probe
    from studyrunner.training.process import claim_card
    from studyrunner.training.run import DeviceData

    if not torch.cuda.is_available():
        return 0
    sys.path += import_path
    on_card = DeviceData(local_data(depot, data), claim_card(1))
    return min(
        (probe(spec, on_card.batches(spec.model)).runs_per_card for spec in specs), default=1
    )


def describe(request: Resources) -> str:
    amounts = [f"{request.get(name, 0):g} {name}" for name in ("CPU", "GPU") if name in request]
    if "memory" in request:
        amounts.append(f"{size_text(request['memory'])} of memory")
    return ", ".join(amounts)


def per_run(
    cluster: Cluster, specs: list[RunSpec], depot: Depot, data: Path, note: Callable[[str], None]
) -> Resources:
    """`specs` are the study's largest runs. Refuses a request that no node can meet."""
    wish = cluster.per_run
    stated = {"CPU": wish.cpus, "GPU": wish.gpus, "memory": wish.memory}
    request = {name: float(amount) for name, amount in stated.items() if amount}
    deadline = time.monotonic() + (cluster.wait or 0)
    if cluster.wait and not slots(request):
        from ray.autoscaler.sdk import request_resources

        request_resources(bundles=[{name: math.ceil(n) for name, n in request.items()}])
        while not slots(request) and time.monotonic() < deadline:
            time.sleep(1)
        request_resources(bundles=[])
    if not slots(request):
        offered = sorted({describe({"CPU": 0, "GPU": 0} | node) for node in _nodes()})
        waited = f", after waiting {cluster.wait:g} s" if cluster.wait else ""
        raise InputError(
            f"each run asks for {describe(request)}, but no node has that{waited}. The nodes "
            f"have: {'; '.join(offered)}. Lower 'per_run' in the cluster file."
        )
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
            node.get("CPU", 0) // wish.cpus // node["GPU"] for node in _nodes() if node.get("GPU")
        )
        request["GPU"] = math.floor(1e4 / max(1, min(fit, cores))) / 1e4
    return request


def with_more_room(request: Resources, attempts: int) -> Resources:
    """After running out of memory: twice the share of a card, or the cores of two runs."""
    name = "GPU" if "GPU" in request else "CPU"
    for doublings in range(attempts, 0, -1):
        amount = request[name] * 2**doublings
        larger = request | {name: min(amount, 1) if name == "GPU" else amount}
        if slots(larger):
            return larger
    return request
