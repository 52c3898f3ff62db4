"""Ray on the nodes of a batch job other than the first."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from studyrunner.core.errors import InputError
from studyrunner.execution import environment
from studyrunner.settings.cluster import Cluster

_START_WAIT = 20  # seconds before the study starts without the nodes that have not joined yet
JOIN_WAIT = 300  # seconds before such nodes count as missing


@dataclass(frozen=True)
class Step:
    """A scheduler's way to run a command on other nodes. It must pass SIGUSR1 on."""

    prefix: list[str]  # goes before the command
    without_variables: Sequence[str] = ()  # of the environment, as they hold for this node alone

    def environment(self) -> dict[str, str]:
        env = {k: value for k, value in os.environ.items() if k not in self.without_variables}
        return env | {"TMPDIR": str(Path(env[environment.HOME]).parent)}


class OtherNodes:
    """They inherit the token, and end with the job."""

    def __init__(
        self, nodes: list[str], step: Step, head: str, cluster: Cluster, note: Callable[[str], None]
    ) -> None:
        self._nodes, self._note, self._program = nodes, note, step.prefix[0]
        self._began, self._reported = time.monotonic(), len(nodes)
        self._log = Path(os.environ[environment.HOME]) / "step.log"
        command = [sys.executable, "-P", "-m", "studyrunner.execution.batch_worker"]
        with self._log.open("wb") as log:
            self._step = subprocess.Popen(
                [*step.prefix, *command, head, cluster.as_json()],
                env=step.environment(),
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
        awaited = not ended and time.monotonic() - self._began < JOIN_WAIT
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
        said = f": {' / '.join(lines[-3:])}" if lines else " nothing."
        return f"{self._program} said{said}"

    def close(self) -> None:
        self._step.send_signal(signal.SIGUSR1)  # on SIGTERM, srun would kill outright
        with suppress(subprocess.TimeoutExpired):
            self._step.wait(10)
        with suppress(OSError):
            print(self._log.read_text(errors="replace"), end="", flush=True)
