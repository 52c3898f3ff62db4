"""Starts Ray on one node, safely: inside a driver, or alone for `studyrunner node` and in jobs."""

import os
import signal
import socket
import subprocess
import sys
from typing import Any

from studyrunner.core import machine
from studyrunner.core.errors import InputError
from studyrunner.execution import child, environment, start_hook
from studyrunner.settings.cluster import Cluster

_OBJECT_STORE = 200 << 20  # it only carries checkpoints and pieces of data between nodes


def offer(cluster: Cluster, cpus: int | None = None) -> dict[str, Any]:
    """What a node that studyrunner starts has, as arguments of `ray.init`."""
    return {
        "num_cpus": machine.cpus() if cpus is None else cpus,
        "num_gpus": 0 if cluster.per_run.gpus == 0 else None,
        "_memory": machine.memory(),
        "object_store_memory": _OBJECT_STORE,
    }


def start_head(cluster: Cluster, address: str, cpus: int | None = None) -> str | None:
    """In a child with Ray's safe environment. Returns the dashboard's address, if there is one."""
    import ray

    # Nothing reads the workers' output, and only the dashboard reads the autoscaler's status.
    skipped = ["log_monitor.py"] if cluster.dashboard else ["log_monitor.py", "monitor.py"]
    os.environ[start_hook.SKIPPED] = " ".join(skipped)
    context = ray.init(
        "local",
        include_dashboard=cluster.dashboard,
        dashboard_host="127.0.0.1",
        log_to_driver=False,
        _node_ip_address=address,
        **offer(cluster, cpus),
    )
    del os.environ[start_hook.SKIPPED]  # `ray start` on other nodes watches its helpers
    return context.dashboard_url or None


def address_towards(host: str) -> str:
    """This machine's address on its route to `host`. No packet is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))
        return str(probe.getsockname()[0])


def serve(address: str, head: str | None, cluster: Cluster, cpus: int | None = None) -> int:
    """Be the head, or join one, until either is stopped. The token comes from the environment."""
    if not os.environ.get(environment.TOKEN):
        raise InputError(
            f"set {environment.TOKEN} to one secret on every node, for example the output of "
            "`openssl rand -hex 32`."
        )
    options: dict[str, object] = {
        n.strip("_").replace("_", "-"): v for n, v in offer(cluster, cpus).items()
    }
    options |= {"node-ip-address": address}
    # Port 0 is any free one, so that jobs can share a node.
    ports = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")
    options |= dict.fromkeys(ports, 0) | (
        {"address": head} if head else {"dashboard-host": "127.0.0.1"}
    )
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda *_: sys.exit(0))
    with environment.private_home() as home:
        env = environment.for_new_cluster(
            home, several_nodes=True, token=os.environ[environment.TOKEN]
        )
        # Jobs that are submitted to this node call `python`.
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", "")])
        flags += [f"--temp-dir={home}/ray", *([] if head else ["--head"])]
        with child.spawn(
            "studyrunner.execution.node", ["start", "--block", *flags], env, None
        ) as ray:
            return ray.wait()


if __name__ == "__main__":
    command = [sys.executable, "-m", "ray.scripts.scripts", *sys.argv[1:]]
    child.serve(lambda: subprocess.call(command, stdin=subprocess.DEVNULL))
