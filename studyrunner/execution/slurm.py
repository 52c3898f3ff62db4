"""SLURM from the outside: the batch script, its submission, and the job's state."""

import json
import math
import os
import re
import shlex
import sys
from functools import partial
from pathlib import Path

from studyrunner.core import files, machine
from studyrunner.core.errors import InputError
from studyrunner.settings.cluster import Cluster, Slurm
from studyrunner.store.folder import StudyFolder

JOB = "slurm-job.json"
MEMORY_VARIABLES = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU")
CARD_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
)
_REACH_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_ENDED = ("COMPLET", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY")
call = partial(machine.call, remedy="Launch from a SLURM login node.")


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
    assert cluster.slurm is not None
    own_options: dict[str, object] = {
        "time": math.ceil(cluster.slurm.time / 60),
        "signal": f"B:USR1@{math.ceil(cluster.slurm.grace)}",
        "requeue": True,
    }
    command = ["studyrunner.commands.slurm_job", str(folder.path), json.dumps(cluster.plain())]
    return batch_script(
        name, cluster.slurm, folder.logs, command, own_options | cluster.slurm.options
    )


def batch_script(
    name: str, slurm: Slurm, logs: Path, module: list[str], more: dict[str, object]
) -> str:
    """A script that runs a Python module, with arguments, on the nodes that `slurm` asks for."""
    options = {
        "job-name": name,
        "nodes": slurm.nodes,
        "ntasks-per-node": 1,
        "cpus-per-task": slurm.cpus_per_node,
        "gpus-per-node": slurm.gpus_per_node or None,
        "mem": slurm.memory_per_node and f"{slurm.memory_per_node >> 20}M",
        "no-kill": True,  # the loss of one node does not end the job
        "open-mode": "append",
        "output": str(logs).replace("%", "%%") + "/slurm-%j.log",
        "partition": slurm.partition,
        "account": slurm.account,
        "qos": slurm.qos,
    } | more
    directives = [
        f"#SBATCH --{option}" + ("" if value is True else f"={_quoted(value)}")
        for option, value in options.items()
        if value is not None
    ]
    return "\n".join(
        [
            "#!/bin/bash",
            *directives,
            "set -e",
            f"export STUDYRUNNER_CACHE={shlex.quote(str(machine.cache_folder()))}",
            *(slurm.setup or ()),
            f"exec {shlex.join([sys.executable, '-P', '-m', *module])}\n",
        ]
    )


def queued_job(folder: StudyFolder) -> str | None:
    """The id of the study's job, if it is waiting or running."""
    job = folder.optional(JOB).get("id")
    return str(job) if job and job_state(job) else None


def job_state(job: str, timeout: float | None = None) -> str | None:
    """As `PENDING Resources` or `RUNNING None`; None once the job has ended."""
    try:
        state = call("squeue", "--noheader", "--format=%T %r", f"--jobs={job}", timeout=timeout)
    except InputError:  # SLURM has forgotten it, or the folder has moved to another machine
        return None
    return None if not state or state.startswith(_ENDED) else state


def submit(folder: StudyFolder, name: str, cluster: Cluster) -> str:
    folder.logs.mkdir(exist_ok=True)
    job = sbatch(script(folder, name, cluster))
    files.write_json(folder.path / JOB, {"id": job})
    return job


def sbatch(text: str, timeout: float | None = None) -> str:
    """Submits a script, and returns the job's id.

    The job inherits this environment, and its srun would take the variables of an allocation that
    this process runs in for options. They are left out.
    """
    env = dict(os.environ)
    for name in os.environ:
        of_allocation = name.startswith(("SLURM_", "SLURMD_", "SRUN_")) and name not in _REACH_SLURM
        if name in MEMORY_VARIABLES + CARD_VARIABLES or (
            of_allocation and "SLURM_JOB_ID" in os.environ
        ):
            del env[name]
    return call("sbatch", "--parsable", text=text, env=env, timeout=timeout).split(";")[0]


def requeue() -> None:
    call("scontrol", "requeue", os.environ["SLURM_JOB_ID"])
