"""The part of `check` that starts or joins Ray as a launch does, and visits every node."""

import json
import os
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from studyrunner.core.errors import InputError
from studyrunner.core.wording import counted
from studyrunner.execution import backends, check_node, child, findings, resources
from studyrunner.execution.backends.backend import Backend, Connection
from studyrunner.execution.findings import Finding, Verdict

_CONNECT_WAIT = 3  # seconds
_FIREWALL = "Let the nodes reach each other on all TCP ports: Ray takes free ones."


def _visit(
    backend: Backend[Any], held: Path, mark: Path | None, deadline: float
) -> Iterator[Finding]:
    task: Any = ray.remote(num_cpus=0, max_calls=1, max_retries=0)(check_node.examine)
    visits, cards = [], backend.nodes().gpus or 0
    for node in _nodes():
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        address = node["NodeManagerAddress"]
        visit = task.options(scheduling_strategy=there).remote(
            backend.cluster, cards, address, held, mark
        )
        visits.append((f"Node {node['NodeManagerHostname']} ({address})", visit))
    for place, visit in visits:
        try:
            yield from ray.get(visit, timeout=max(0.1, deadline - time.monotonic()))
        except ray.exceptions.GetTimeoutError:
            text = f"no answer in time: a port is closed, or Python starts slowly. {_FIREWALL}"
            yield Finding(Verdict.PROBLEM, "worker", text, place)
        except ray.exceptions.RayError as error:
            text = f"failed; is this studyrunner installed there? {findings.last_words(str(error))}"
            yield Finding(Verdict.PROBLEM, "worker", text, place)


def _nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def _closed(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, _CONNECT_WAIT).close()
    except OSError:
        return True
    return False


def _ports(connection: Connection) -> Finding:
    ports = [
        (node["NodeManagerAddress"], node[service])
        for node in _nodes()
        for service in ("NodeManagerPort", "ObjectManagerPort")
    ]
    with ThreadPoolExecutor(64) as pool:
        answers = zip(ports, pool.map(_closed, ports), strict=True)
        closed = [f"{host}:{port}" for (host, port), is_closed in answers if is_closed]
    if closed:
        return Finding(Verdict.PROBLEM, "ports", f"cannot reach {', '.join(closed)}. {_FIREWALL}")
    if os.environ.get("RAY_AUTH_MODE") != "token":
        text = "Ray runs code for whoever reaches it. Start it with RAY_AUTH_MODE=token."
        return Finding(Verdict.NOTE, "ports", text)
    if not connection.one_machine:
        return Finding(Verdict.OK, "ports", f"Ray is reached on {counted(len(_nodes()), 'node')}")
    if exposed := exposed_ports():
        text = f"Ray listens beyond loopback, on {', '.join(exposed)}. Install a supported Ray."
        return Finding(Verdict.PROBLEM, "ports", text)
    return Finding(Verdict.OK, "ports", "Ray starts, and listens on loopback only")


def exposed_ports() -> list[str]:
    """Where this process or its descendants listen, other than on loopback."""
    exposed = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.Error):
            for listener in process.net_connections("tcp"):
                address = ip_address(listener.laddr.ip.removeprefix("::ffff:"))
                if listener.status == psutil.CONN_LISTEN and not address.is_loopback:
                    exposed.append(f"{address}:{listener.laddr.port}")
    return exposed


def _slots(backend: Backend[Any], connection: Connection) -> Finding:
    cluster, asked = backend.cluster, backend.nodes().count or 1
    if connection.other_nodes and len(_nodes()) < asked:
        joined = f"only {len(_nodes())} of {asked} nodes joined Ray in time"
        text = f"{joined}. {_FIREWALL} {connection.other_nodes.complaint()}"
        return Finding(Verdict.PROBLEM, "nodes", text)
    try:
        request = resources.per_run(cluster.model_copy(update={"wait": None}))
    except InputError as error:  # with `wait`, a launch would ask the autoscaler
        return Finding(Verdict.NOTE if cluster.wait else Verdict.PROBLEM, "slots", str(error))
    text = f"{resources.slots(request)}, each with {resources.describe(request)}"
    return Finding(Verdict.OK, "slots", text)


def examine(backend: Backend[Any], held: Path, mark: Path | None, seconds: float) -> int:
    deadline = time.monotonic() + seconds

    def tell(*found: Finding) -> None:
        print(findings.as_line(list(found)), flush=True)

    with ExitStack() as stack:
        try:
            connection = backend.connect(
                stack, lambda text: tell(Finding(Verdict.PROBLEM, "nodes", text))
            )
        except InputError as error:
            tell(Finding(Verdict.PROBLEM, "nodes", str(error)))
        else:
            tell(_slots(backend, connection), _ports(connection))
            tell(*_visit(backend, held, mark, deadline))
    return 0


if __name__ == "__main__":
    settings, held, mark, seconds = json.loads(sys.argv[1])
    backend = backends.from_json(settings)
    child.serve(lambda: examine(backend, Path(held), mark and Path(mark), seconds))
