"""SLURM: the batch script, its submission, and Ray's nodes within the allocation."""

import json
import math
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from studyrunner import files, machine
from studyrunner.errors import InputError
from studyrunner.folder import StudyFolder
from studyrunner.settings.cluster import Cluster

JOB = "slurm-job.json"
_JOIN_WAIT = 20  # seconds; nodes that take longer are still used once they are there
_call = partial(machine.call, remedy="Launch from a SLURM login node.")


def _quoted(value: object) -> str:
    """For an #SBATCH line, which sbatch parses itself: no shell expands it."""
    text = str(value)
    if not text.isprintable():
        raise InputError(f"SLURM cannot take {text!r}, which has a control character.")
    return (
        text
        if re.fullmatch(r"[\w@%+=:,./-]+", text)
        else '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'
    )


def script(folder: StudyFolder, name: str, cluster: Cluster) -> str:
    slurm = cluster.slurm
    assert slurm is not None
    options = {
        "job-name": name,
        "nodes": slurm.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": slurm.cpus_per_node,
        "gpus-per-node": slurm.gpus_per_node or None,
        "mem": slurm.memory_per_node and f"{slurm.memory_per_node >> 20}M",
        "time": math.ceil(slurm.time / 60),
        "signal": f"B:USR1@{math.ceil(slurm.grace)}",
        "requeue": True,
        "no-kill": True,  # the loss of one node does not end the job
        "open-mode": "append",
        "output": str(folder.logs).replace("%", "%%") + "/slurm-%j.log",
        "partition": slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
    } | slurm.options
    directives = [
        f"#SBATCH --{option}" + ("" if value is True else f"={_quoted(value)}")
        for option, value in options.items()
        if value is not None
    ]
    command = [sys.executable, "-P", "-m", "studyrunner.execution.slurm_job", str(folder.path)]
    return "\n".join(
        [
            "#!/bin/bash",
            *directives,
            "set -e",
            f"export STUDYRUNNER_CACHE={shlex.quote(str(machine.cache_folder()))}",
            *(slurm.setup or ()),
            f"exec {shlex.join([*command, json.dumps(cluster.plain())])}\n",
        ]
    )


def queued_job(folder: StudyFolder) -> str | None:
    """The id of the study's job, if it is waiting or running."""
    job = folder.optional(JOB).get("id")
    if not job:
        return None
    try:
        listed = _call("squeue", "--noheader", "--format=%A %T", f"--jobs={job}").split()
    except InputError:  # SLURM has forgotten it, or the folder has moved to another machine
        return None
    return str(job) if listed and listed[1] != "COMPLETING" else None


def submit(folder: StudyFolder, name: str, cluster: Cluster) -> str:
    folder.logs.mkdir(exist_ok=True)
    job = _call("sbatch", "--parsable", text=script(folder, name, cluster)).split(";")[0]
    files.write_json(folder.path / JOB, {"id": job})
    return job


def requeue() -> None:
    _call("scontrol", "requeue", os.environ["SLURM_JOB_ID"])


def other_nodes() -> list[str]:
    names = _call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
    return [name for name in names if name != os.environ["SLURMD_NODENAME"]]


def _resolve(node: str) -> str:
    found = re.search(r"NodeAddr=(\S+)", _call("scontrol", "show", "node", node))
    return socket.gethostbyname(found[1] if found else node)


def own_address(peer: str) -> str:
    """This node's address as SLURM knows it, or else that of its route to a peer."""
    address = _resolve(os.environ["SLURMD_NODENAME"])
    if address not in ("127.0.0.1", "127.0.1.1"):  # where /etc/hosts puts a machine's own name
        return address
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((peer if re.fullmatch(r"[\d.]+", peer) else _resolve(peer), 9))
        return str(probe.getsockname()[0])


@contextmanager
def workers(nodes: list[str], head: str, cluster: Cluster) -> Iterator[None]:
    """Start Ray on the job's other nodes. They inherit the token, and end with the job."""
    import ray

    step = subprocess.Popen(
        [
            "srun",
            f"--nodes={len(nodes)}",
            f"--ntasks={len(nodes)}",
            f"--nodelist={','.join(nodes)}",
            f"--cpus-per-task={os.environ.get('SLURM_CPUS_PER_TASK', 1)}",
            *("--export=ALL", "--chdir=/", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"),
            *(sys.executable, "-P", "-m", "studyrunner.execution.node"),
            *(head, json.dumps(cluster.plain())),
        ],
        stdin=subprocess.DEVNULL,
    )
    deadline = time.monotonic() + _JOIN_WAIT
    while len(ray.nodes()) <= len(nodes) and time.monotonic() < deadline and step.poll() is None:
        time.sleep(0.2)
    try:
        yield
    finally:
        step.send_signal(signal.SIGUSR1)  # srun passes it on, where SIGTERM would kill outright
        with suppress(subprocess.TimeoutExpired):
            step.wait(10)
