"""SLURM: its settings, and the commands by which a job is queued, watched and spread."""

import math
import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from studyrunner.core import machine
from studyrunner.core.errors import InputError
from studyrunner.execution.backends.backend import Nodes
from studyrunner.execution.backends.batch import CHECK_MINUTES, BatchScheduler, JobState
from studyrunner.execution.backends.batch_nodes import JOIN_WAIT, Step
from studyrunner.settings.base import Count, Duration, Natural, OneOrMore, Section, Size
from studyrunner.settings.cluster import Cluster, Line

_MEMORY_VARIABLES = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU")
_CARD_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
)
_REACH_SLURM = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_ENDED = ("COMPLET", "CANCELLED", "FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY")
_NOT_FOR_CHECK = ("output", "error", "requeue", "time-min")  # of the user's options
_OWN_NAME = ("127.0.0.1", "127.0.1.1")  # where /etc/hosts puts a machine's own name
_call = partial(machine.call, remedy="Launch from a SLURM login node.")


class SlurmSection(Section):
    nodes: Count = 1
    cpus_per_node: Count = 8
    gpus_per_node: Natural = 0
    memory_per_node: Size | None = None
    time: Duration = 4 * 3600
    """The time limit of one job. The study requeues itself until it is done."""
    grace: Duration = 120
    """How long before the limit the runs are checkpointed."""
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    options: dict[Annotated[str, Field(pattern=r"^[a-z][a-z-]*$")], Line | Literal[True]] = Field(
        default={}
    )
    """Further sbatch options, such as {constraint: a100, exclusive: true}."""
    setup: OneOrMore[str] | None = None
    """Shell lines to run first, such as `module load cuda`."""

    @model_validator(mode="after")
    def _time_to_work(self) -> Self:
        if self.grace >= self.time:
            raise InputError("the time limit must be longer than 'grace'. Raise it.", ("time",))
        return self


class SlurmSettings(Cluster):
    slurm: SlurmSection


class Slurm(BatchScheduler[SlurmSettings]):
    settings = SlurmSettings
    title = "SLURM"
    cancel_program = "scancel"

    def nodes(self) -> Nodes:
        slurm = self.cluster.slurm
        return Nodes(
            count=slurm.nodes,
            cpus=slurm.cpus_per_node,
            gpus=slurm.gpus_per_node,
            memory=slurm.memory_per_node or None,
        )

    def directives(self, name: str, logs: Path, *, for_check: bool) -> list[str]:
        slurm = self.cluster.slurm
        options: dict[str, object] = {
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
        }
        if for_check:
            options |= {k: value for k, value in slurm.options.items() if k not in _NOT_FOR_CHECK}
            options |= {"time": CHECK_MINUTES, "no-requeue": True}
        else:
            options |= {
                "time": math.ceil(slurm.time / 60),
                "signal": f"B:USR1@{math.ceil(slurm.grace)}",
                "requeue": True,
                **slurm.options,
            }
        return [
            f"#SBATCH --{option}" if value is True else f"#SBATCH --{option}={_quoted(value)}"
            for option, value in options.items()
            if value is not None
        ]

    def setup(self) -> Sequence[str]:
        return self.cluster.slurm.setup or ()

    def submit_script(self, script: str, timeout: float | None = None) -> str:
        env = {name: value for name, value in os.environ.items() if not _of_allocation(name)}
        return _call("sbatch", "--parsable", text=script, env=env, timeout=timeout).split(";")[0]

    @classmethod
    def job_state(cls, job: str, timeout: float | None = None) -> JobState | None:
        try:
            text = _call("squeue", "--noheader", "--format=%T %r", f"--jobs={job}", timeout=timeout)
        except InputError:  # SLURM has forgotten it, or the folder has moved to another machine
            return None
        if not text or text.startswith(_ENDED):
            return None
        return JobState(waiting=text.startswith("PENDING"), text=text)

    def requeue(self) -> None:
        _call("scontrol", "requeue", os.environ["SLURM_JOB_ID"])

    def other_nodes(self) -> list[str]:
        names = _call("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()
        return [name for name in names if name != os.environ["SLURMD_NODENAME"]]

    def step(self, nodes: list[str]) -> Step:
        srun = [
            "srun",
            f"--nodes={len(nodes)}",
            f"--ntasks={len(nodes)}",
            f"--nodelist={','.join(nodes)}",
            f"--cpus-per-task={os.environ.get('SLURM_CPUS_PER_TASK', 1)}",
            *("--export=ALL", "--chdir=/", "--no-kill", "--kill-on-bad-exit=0", "--wait=0"),
        ]
        # The cards are this node's alone, and srun refuses more than one memory variable.
        memory = [name for name in _MEMORY_VARIABLES if name in os.environ]
        return Step(srun, without_variables=[*_CARD_VARIABLES, *memory[1:]])

    def head_address(self, peer: str) -> str:
        if address := _configured_address():
            return address
        step = self.step([peer])
        ask = [*step.prefix, "printenv", "SLURM_LAUNCH_NODE_IPADDR"]
        said = _call(*ask, text="", env=step.environment(), timeout=JOIN_WAIT)
        return str(re.findall(r"\d+(?:\.\d+){3}", said)[-1])  # a site's prolog may print too

    def worker_address(self, head: str) -> str:
        return _configured_address() or super().worker_address(head)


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


def _of_allocation(variable: str) -> bool:
    """Whether a job must not inherit it: its srun would take it for an option."""
    if variable in _MEMORY_VARIABLES + _CARD_VARIABLES:
        return True
    is_slurms = variable.startswith(("SLURM_", "SLURMD_", "SRUN_"))
    return "SLURM_JOB_ID" in os.environ and is_slurms and variable not in _REACH_SLURM


def _configured_address() -> str | None:
    """This node's address in SLURM's configuration, which `PrivateData=nodes` keeps from users."""
    with suppress(InputError, OSError):
        shown = _call("scontrol", "show", "node", os.environ["SLURMD_NODENAME"])
        if found := re.search(r"NodeAddr=(\S+)", shown):
            address = socket.gethostbyname(found[1])
            return None if address in _OWN_NAME else address
    return None
