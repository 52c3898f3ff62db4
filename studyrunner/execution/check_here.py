"""The part of `check` that tries the folder and Ray from the machine that it runs on."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studyrunner.core import locks
from studyrunner.execution import check_node, child, environment, findings
from studyrunner.execution.findings import Finding, Verdict
from studyrunner.settings.cluster import Cluster

if TYPE_CHECKING:
    from studyrunner.execution.backends.backend import Backend

NAME = "studyrunner-check"
NO_FOLDER = Path("/nonexistent", NAME)
HANDING_BACK = 5  # seconds that each process leaves its parent for collecting its findings
JOB_NEEDS = 30  # seconds; a job that starts with fewer left could not finish
TOOL_WAIT = 20  # seconds for a scheduler's commands and kubectl


def examine(backend: "Backend[Any]", deadline: float) -> list[Finding]:
    with ExitStack() as stack:
        held, found = hold_folder(stack)
        return found + try_ray(backend, held, None, deadline)


def hold_folder(stack: ExitStack) -> tuple[Path, list[Finding]]:
    """A locked folder where studies go by default, or `NO_FOLDER`; and what making it showed."""
    try:
        held = scratch(Path.cwd(), stack)
        found = [check_node.lock(held)]
        stack.enter_context(locks.launch_lock(held, 0))
    except OSError as error:
        text = f"no study can be kept in {Path.cwd()} ({error}). Run this where yours will be."
        return NO_FOLDER, [Finding(Verdict.PROBLEM, "folder", text)]
    return held, found


def scratch(parent: Path, stack: ExitStack) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(prefix=f".{NAME}-", dir=parent, ignore_cleanup_errors=True)
    return Path(stack.enter_context(folder))


def try_ray(
    backend: "Backend[Any]", held: Path, mark: Path | None, deadline: float
) -> list[Finding]:
    """Starts or joins Ray as a launch does, and visits every node."""
    try:
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname(), 3).close()
    except OSError as error:
        text = (
            f"Ray needs TCP on 127.0.0.1 ({error}). Bring loopback up, or open it in the firewall."
        )
        return [Finding(Verdict.PROBLEM, "ports", text)]
    seconds = deadline - time.monotonic()
    settings = backend.cluster.as_json()
    order = json.dumps([settings, str(held), mark and str(mark), seconds - HANDING_BACK])
    with environment.private_home() as home, tempfile.TemporaryFile(dir=home) as log:
        env = backend.driver_environment(home)
        with child.spawn("studyrunner.execution.check_driver", [order], env, log) as driver:
            with suppress(subprocess.TimeoutExpired):
                driver.wait(seconds)
            code = driver.poll()
        log.seek(0)
        said = log.read().decode(errors="replace")
    found = findings.from_log(said)
    if code == 0 or any(finding.place != findings.CLUSTER for finding in found):
        return found
    how = "did not answer in time" if code is None else "failed"
    advice = "" if backend.starts_ray else " Check 'address', RAY_AUTH_MODE and RAY_AUTH_TOKEN."
    text = f"Ray {how}.{advice} {findings.last_words(said)}"
    return [*found, Finding(Verdict.PROBLEM, "nodes", text)]


def job(cluster: Cluster, held: Path, mark: Path | None, deadline: float) -> list[str]:
    """The module and argument that make another machine call `try_ray`."""
    ends = time.time() + deadline - time.monotonic() - HANDING_BACK
    order = json.dumps([cluster.as_json(), str(held), mark and str(mark), ends])
    return ["studyrunner.execution.check_job", order]
