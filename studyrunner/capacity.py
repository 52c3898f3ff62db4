"""Whether a run fits a node that is known before the cluster starts."""

import numpy as np

from studyrunner import machine
from studyrunner.errors import InputError, size_text
from studyrunner.settings.cluster import Cluster
from studyrunner.training.recipes import RunSpec

_PROCESS = 400 << 20  # Python, PyTorch and Ray in one worker


def run_memory(spec: RunSpec) -> int:
    """An estimate in bytes, the mapped data aside."""
    model, plan = spec.model, spec.model.architecture
    values = int(np.prod(plan.shape))
    if model.takes_series:
        weights = 2 * values // plan.shape[1] * model.options["width"]
        return int(_PROCESS + 4 * (8 * weights + 7 * spec.batch_size * values))
    # Weights, gradients, moments and copies; the batch's encoder, and one part's decoder.
    batch = plan.activations * (2 * spec.batch_size + 3 * min(model.part_size(), spec.batch_size))
    return _PROCESS + 4 * (8 * plan.parameters(model.latent_dim) + batch)


def fit_to_memory(needed: int, cluster: Cluster) -> Cluster:
    """The cluster, with no more runs per node than its memory holds at `needed` bytes each."""
    slurm = cluster.slurm
    node = machine.memory() if cluster.kind == "local" else slurm and slurm.memory_per_node
    if node and needed > node:
        raise InputError(
            f"one run needs about {size_text(needed)} of memory, and a node has {size_text(node)}. "
            "Use a smaller network or batch size.",
            ("network",),
        )
    cores = machine.cpus() if slurm is None else slurm.cpus_per_node
    if node and not cluster.per_run.memory and needed * cores > node * cluster.per_run.cpus:
        return cluster.model_copy(
            update={"per_run": cluster.per_run.model_copy(update={"memory": needed})}
        )
    return cluster


def check_request(cluster: Cluster) -> None:
    """Refuse at once what a known machine cannot give."""
    wish, slurm, kube = cluster.per_run, cluster.slurm, cluster.kuberay
    if cluster.kind == "local":
        cpus, gpus, room = min(machine.cpus(), cluster.cpus or 10**6), None, machine.memory()
        if wish.gpus:
            import torch

            gpus = torch.cuda.device_count()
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
