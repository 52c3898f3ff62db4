"""What each run asks of the cluster, and how many fit on it."""

import math
import time

import ray

from studyrunner.core.errors import InputError, size_text
from studyrunner.execution import capacity
from studyrunner.settings.cluster import Cluster

Resources = dict[str, float]
_MARGIN = 1 << 20  # bytes


def nodes() -> list[Resources]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def slots(request: Resources) -> int:
    return sum(_slots_on(node, request) for node in nodes())


def _slots_on(node: Resources, request: Resources) -> int:
    return min(math.floor(node.get(name, 0) / amount + 1e-6) for name, amount in request.items())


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


def with_memory(request: Resources, needed: int) -> Resources:
    """The request, with memory if runs of `needed` bytes would use that up before the cores."""
    if "memory" in request:
        return request
    usable = [node for node in nodes() if _slots_on(node, request)]
    amounts = []
    for node in usable:
        fitting = max(0, int(capacity.room_for_runs(node["memory"]) // needed))
        if fitting < _slots_on(node, request):
            # Ray knows nothing of its own share, so ask for enough that one more does not fit.
            amounts.append(max(needed, node["memory"] // (fitting + 1) + _MARGIN))
    if not amounts:
        return request
    return request | {"memory": min(max(amounts), max(node["memory"] for node in usable))}


def with_fewer_runs(request: Resources, running: int) -> Resources | None:
    """More memory, so that the most crowded node takes a third fewer runs than it had.

    None if no node had more than one.
    """
    crowds = [(node, min(running, _slots_on(node, request))) for node in nodes()]
    amounts = [node["memory"] // (2 * runs // 3) for node, runs in crowds if runs > 1]
    return request | {"memory": min(amounts)} if amounts else None


def doubled_share(share: float) -> float:
    """The share of a card with half as many runs on it, in the steps that Ray counts in."""
    runs = max(1, math.floor(1 / share + 1e-6) // 2)
    return math.floor(1e4 / runs) / 1e4
