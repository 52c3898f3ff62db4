"""What each run asks of the cluster, and how many fit on it."""

import math
import time

import ray

from studyrunner.errors import InputError, size_text
from studyrunner.settings.cluster import Cluster

Resources = dict[str, float]


def nodes() -> list[Resources]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def slots(request: Resources) -> int:
    return sum(
        min(math.floor(node.get(name, 0) / amount + 1e-6) for name, amount in request.items())
        for node in nodes()
    )


def describe(request: Resources) -> str:
    amounts = [f"{request.get(name, 0):g} {name}" for name in ("CPU", "GPU") if name in request]
    if "memory" in request:
        amounts.append(f"{size_text(request['memory'])} of memory")
    return ", ".join(amounts)


def per_run(cluster: Cluster) -> Resources:
    """What the cluster file asks for. Refuses a request that no node can meet."""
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
        offered = sorted({describe({"CPU": 0, "GPU": 0} | node) for node in nodes()})
        waited = f", after waiting {cluster.wait:g} s" if cluster.wait else ""
        raise InputError(
            f"each run asks for {describe(request)}, but no node has that{waited}. The nodes "
            f"have: {'; '.join(offered)}. Lower 'per_run' in the cluster file."
        )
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
