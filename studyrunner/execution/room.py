"""How much room each run gets, as the study learns from runs that lacked memory."""

from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from studyrunner.core import cgroups
from studyrunner.execution import backends, capacity, resources
from studyrunner.execution.resources import Resources
from studyrunner.search.run import Run
from studyrunner.settings.cluster import Cluster

_ANSWER_WAIT = 10  # seconds for the nodes to tell their counts of kills


class Room:
    """Memory is asked of Ray to hold fewer runs on a node; more cores would change the results."""

    def __init__(self, request: Resources, cluster: Cluster, note: Callable[[str], None]) -> None:
        self.request = self._first_request = request
        self._most_runs, self._note = cluster.max_runs, note
        self._running: dict[str, Resources] = {}
        self._card_shares: dict[str, tuple[int, float]] = {}  # a run's size, and what it needed
        self._short_of_memory: set[str] = set()
        self._kills = _KernelKills(driver_is_node=backends.of(cluster).starts_ray)

    def takes_another(self, slots: int) -> bool:
        if self._most_runs and self.request == self._first_request:
            return len(self._running) < self._most_runs  # an autoscaler is asked for the rest
        # A run with a larger share of a card fills several slots.
        usual = self.request.get("GPU", 1)
        filled = sum(request.get("GPU", 1) / usual for request in self._running.values())
        return round(filled) < max(slots, 1) and len(self._running) != self._most_runs

    def admit(self, run: Run) -> Resources:
        request = self.request
        if self._card_shares:
            size = capacity.run_memory(run.spec)
            shares = [share for least, share in self._card_shares.values() if size >= least]
            request = request | {"GPU": max([request["GPU"], *shares])}
        self._running[run.id] = request
        return request

    def release(self, run: Run) -> None:
        del self._running[run.id]

    def card_was_full(self, run: Run) -> bool:
        """Whether the run, and those at least as large, now get more of a card."""
        had = self._running[run.id].get("GPU", 1)
        if had >= 1:
            return False
        share = resources.doubled_share(had)
        self._card_shares[run.id] = capacity.run_memory(run.spec), share
        self._note(
            f"{run.id} ran out of GPU memory with {100 * had:g}% of a card. It now gets "
            f"{100 * share:g}%, as do later runs that are at least as large."
        )
        return True

    def node_was_full(self, run: Run) -> bool:
        """Whether the run will have fewer beside it next time."""
        self._short_of_memory.add(run.id)
        running = len(self._running)
        if self.request != self._first_request and running > resources.slots(self.request):
            return True  # the last cut has not taken effect yet
        larger = resources.with_fewer_runs(self.request, running)
        if larger is None:
            # Its neighbours may have been killed a moment before it.
            return self._running[run.id].get("memory") != self.request.get("memory")
        self.request = larger
        self._note(
            f"Memory ran out with {running} runs at a time, so the study goes on with "
            f"{resources.slots(larger)}. {run.id} was stopped, and is taken up again."
        )
        return True

    def given_up(self, run: Run) -> None:
        """A run that no room was enough for says nothing of what the others need."""
        self._card_shares.pop(run.id, None)
        if run.id in self._short_of_memory and self.request != self._first_request:
            self.request = self._first_request
            self._note(
                f"{run.id} failed on its own too, so the study goes back to "
                f"{resources.slots(self.request)} runs at a time."
            )

    def watch_new_nodes(self) -> None:
        self._kills.watch_new_nodes()

    def kernel_killed(self) -> bool:
        """Whether the kernel's killer accounts for a worker that died without a word."""
        return self._kills.explain_one()


class _KernelKills:
    """Ray cannot tell a kill for memory from any other, but the kernel counts them."""

    def __init__(self, *, driver_is_node: bool) -> None:
        self._here = ray.get_runtime_context().get_node_id() if driver_is_node else None
        self._at_first: dict[str, Any] = {}
        self._explained: dict[str, int] = {}

    def watch_new_nodes(self) -> None:
        for node in _living_nodes():
            if node not in self._at_first:
                self._at_first[node], self._explained[node] = self._count(node), 0

    def explain_one(self) -> bool:
        now = {node: self._count(node) for node in _living_nodes() if node in self._at_first}
        ray.wait(list(now.values()), num_returns=len(now), timeout=_ANSWER_WAIT)
        for node, count in now.items():
            try:
                before, after = ray.get([self._at_first[node], count], timeout=1)
            except ray.exceptions.RayError:
                continue
            if after - before > self._explained[node]:
                self._explained[node] += 1
                return True
        return False

    def _count(self, node: str) -> Any:
        if node == self._here:  # spares a local study the start of a worker
            return ray.put(cgroups.memory_kills())
        task: Any = ray.remote(cgroups.memory_kills)
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        return task.options(num_cpus=0, scheduling_strategy=there).remote()


def _living_nodes() -> list[str]:
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]
