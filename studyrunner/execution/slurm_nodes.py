"""Ray's nodes within a SLURM job: their addresses, and the job step that runs them."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from studyrunner.core.errors import InputError
from studyrunner.execution import environment, slurm
from studyrunner.settings.cluster import Cluster

_START_WAIT = 20  # seconds before the study starts without the nodes that have not joined yet
_JOIN_WAIT = 300  # seconds before such nodes count as missing
_OWN_NAME = ("127.0.0.1", "127.0.1.1")  # where /etc/hosts puts a machine's own name


def other_nodes() -> list[str]:
    names = slurm.call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    return [name for name in names if name != os.environ["SLURMD_NODENAME"]]


def _configured_address() -> str | None:
    """This node's address in SLURM's configuration, which `PrivateData=nodes` keeps from users."""
    with suppress(InputError, OSError):
        shown = slurm.call("scontrol", "show", "node", os.environ["SLURMD_NODENAME"])
        if found := re.search(r"NodeAddr=(\S+)", shown):
            address = socket.gethostbyname(found[1])
            return None if address in _OWN_NAME else address
    return None


def head_address(peer: str) -> str:
    """The address of the job's first node; failing SLURM's word, the one that `peer` sees."""
    if address := _configured_address():
        return address
    ask = [*_srun([peer]), "printenv", "SLURM_LAUNCH_NODE_IPADDR"]
    said = slurm.call(*ask, text="", env=_step_environment(), timeout=_JOIN_WAIT)
    return str(re.findall(r"\d+(?:\.\d+){3}", said)[-1])  # a site's prolog may print too


def worker_address(head: str) -> str:
    """This node's address; failing SLURM's word, that of its route to the head's."""
    if address := _configured_address():
        return address
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((head, 9))
        return str(probe.getsockname()[0])


def _srun(nodes: list[str]) -> list[str]:
    return [
        "srun",
        f"--nodes={len(nodes)}",
        f"--ntasks={len(nodes)}",
        f"--nodelist={','.join(nodes)}",
        f"--cpus-per-task={os.environ.get('SLURM_CPUS_PER_TASK', 1)}",
        *("--export=ALL", "--chdir=/", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"),
    ]


def _step_environment() -> dict[str, str]:
    """The job's, less what holds for this node alone."""
    env = {name: value for name, value in os.environ.items() if name not in slurm.CARD_VARIABLES}
    for name in [name for name in slurm.MEMORY_VARIABLES if name in env][1:]:
        del env[name]  # srun refuses more than one
    return env | {"TMPDIR": str(Path(env[environment.HOME]).parent)}


class Workers:
    """Ray on the job's other nodes. They inherit the token, and end with the job."""

    def __init__(
        self, nodes: list[str], head: str, cluster: Cluster, note: Callable[[str], None]
    ) -> None:
        self._nodes, self._note = nodes, note
        self._began, self._reported = time.monotonic(), len(nodes)
        self._log = Path(os.environ[environment.HOME]) / "srun.log"
        command = [sys.executable, "-P", "-m", "studyrunner.execution.node"]
        with self._log.open("wb") as log:
            self._step = subprocess.Popen(
                [*_srun(nodes), *command, head, json.dumps(cluster.plain())],
                env=_step_environment(),
                stdin=subprocess.DEVNULL,
                stderr=log,
            )

    def wait(self) -> None:
        """Until all have joined, for a short while. Those that take longer are still used."""
        import ray

        deadline = self._began + _START_WAIT
        while len(ray.nodes()) <= len(self._nodes) and time.monotonic() < deadline:
            if self._step.poll() is not None:
                break
            time.sleep(0.2)
        self.watch()

    def watch(self) -> None:
        """Tells of nodes that are billed but do no work, and stops the job if none ever came."""
        import ray

        known = ray.nodes()
        joined, working = len(known) - 1, sum(node["Alive"] for node in known) - 1
        ended = self._step.poll() is not None
        awaited = not ended and time.monotonic() - self._began < _JOIN_WAIT
        if joined < len(self._nodes) and awaited:
            return
        if not joined:
            raise InputError(
                f"Ray did not start on {', '.join(self._nodes)}, so the job stops rather than be "
                f"billed for idle nodes. {self.complaint()}"
            )
        if working < self._reported:
            self._reported = working
            self._note(
                f"Only {working + 1} of the job's {len(self._nodes) + 1} nodes are at work, and "
                f"all are billed. {self.complaint()}"
            )

    def complaint(self) -> str:
        lines = self._log.read_text(errors="replace").strip().splitlines()
        return f"srun said: {' / '.join(lines[-3:])}" if lines else "srun said nothing."

    def close(self) -> None:
        self._step.send_signal(signal.SIGUSR1)  # srun passes it on; SIGTERM would kill outright
        with suppress(subprocess.TimeoutExpired):
            self._step.wait(10)
        with suppress(OSError):
            print(self._log.read_text(errors="replace"), end="", flush=True)
