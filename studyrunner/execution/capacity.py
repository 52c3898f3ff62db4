"""Whether a run fits a node that is known before the cluster starts."""

from dataclasses import replace

from studyrunner.core import machine
from studyrunner.core.errors import InputError, size_text
from studyrunner.core.recipes import RunSpec
from studyrunner.settings.cluster import Cluster

PROCESS = 450 << 20  # Python, PyTorch and Ray in one worker
_OWN_PROCESSES = 1200 << 20  # Ray's daemons, the driver and the launcher
_RAYS_THRESHOLD = 0.95  # of a node's memory, past which Ray kills workers
# Copies of the weights, from the peak memory of a network that is nearly all weights:
_TRAINING_COPIES = 11  # themselves, gradients, moments, the best so far, and the step's own
_CHECKPOINT_COPIES = 9  # more, while a checkpoint is gathered and serialised


def run_memory(spec: RunSpec) -> int:
    """An estimate in bytes of what training takes, the mapped data aside."""
    model, family = spec.model, spec.model.family
    learned = _TRAINING_COPIES * family.parameter_count(model)
    return PROCESS + 4 * (learned + family.batch_values(model, spec.batch_size))


def peak_memory(spec: RunSpec, samples: int) -> int:
    """With a checkpoint: runs that start together also save together."""
    sized = replace(spec, batch_size=min(spec.batch_size, samples))
    return run_memory(sized) + 4 * _CHECKPOINT_COPIES * spec.model.family.parameter_count(
        spec.model
    )


def room_for_runs(memory: float) -> float:
    """What runs can have of a node's memory."""
    return _RAYS_THRESHOLD * memory - _OWN_PROCESSES


def check_memory(needed: int, cluster: Cluster) -> None:
    """Refuse a run of `needed` bytes that a known machine cannot hold."""
    slurm = cluster.slurm
    node = machine.memory() if cluster.kind == "local" else slurm and slurm.memory_per_node
    if node and needed > node:
        raise InputError(
            f"one run needs about {size_text(needed)} of memory, and a node has {size_text(node)}. "
            "Use a smaller network or batch size.",
            ("network",),
        )


def check_request(cluster: Cluster) -> None:
    """Refuse at once what a known machine cannot give."""
    wish, slurm, kube = cluster.per_run, cluster.slurm, cluster.kuberay
    if cluster.kind == "local":
        cpus, gpus, room = min(machine.cpus(), cluster.cpus or 10**6), None, machine.memory()
        if wish.gpus:
            import torch

            from studyrunner.training.device_check import check_devices

            gpus = torch.cuda.device_count()
            for report in () if gpus else check_devices():
                if report.problem:  # PyTorch's own reason says more than the count
                    raise InputError(report.problem, ("per_run", "gpus"))
    elif slurm:
        cpus, gpus, room = slurm.cpus_per_node, slurm.gpus_per_node, slurm.memory_per_node or 0
    elif kube:
        cpus, gpus, room = kube.cpus_per_worker, kube.gpus_per_worker, kube.memory_per_worker
    else:
        return
    limits = {
        "cpus": (wish.cpus, cpus),
        "gpus": (wish.gpus, gpus),
        "memory": (wish.memory, room or None),
    }
    for name, (asked, there) in limits.items():
        if asked and there is not None and asked > there:
            asked_text, there_text = (
                size_text(n) if name == "memory" else f"{n:g}" for n in (asked, there)
            )
            problem = f"each run asks for {asked_text}, but a node has {there_text}. Ask for less."
            raise InputError(problem, ("per_run", name))
