"""Starts Ray on one further node of a job, safely: python -m studyrunner.execution.node."""

import json
import os
import signal
import subprocess
import sys

from studyrunner.execution import child, environment
from studyrunner.execution.driver import node_options
from studyrunner.settings.cluster import Cluster


def _ray_start(head: str, address: str, cluster: Cluster) -> int:
    options = {name.strip("_").replace("_", "-"): v for name, v in node_options(cluster).items()}
    options |= {"address": head, "node-ip-address": address}
    # Port 0 is any free one, so that jobs can share a node.
    options |= dict.fromkeys(
        ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port"), 0
    )
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    flags.append(f"--temp-dir={os.environ[environment.HOME]}/ray")
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *flags]
    return subprocess.call(command, stdin=subprocess.DEVNULL)


def join(head: str, address: str, settings: str) -> int:
    """Serve until the head or this process ends. The token comes from the environment."""
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda *_: sys.exit(0))
    with environment.private_home() as home:
        token = os.environ[environment.TOKEN]
        env = environment.for_new_cluster(home, several_nodes=True, token=token)
        with child.spawn(__spec__.name, ["--child", head, address, settings], env, None) as ray:
            return ray.wait()


if __name__ == "__main__":
    if sys.argv[1] == "--child":
        head, address, settings = sys.argv[2:]
        child.serve(lambda: _ray_start(head, address, Cluster.model_validate(json.loads(settings))))
    from studyrunner.execution.slurm import own_address

    head, settings = sys.argv[1:3]
    sys.exit(
        join(head, sys.argv[3] if sys.argv[3:] else own_address(head.rsplit(":", 1)[0]), settings)
    )
