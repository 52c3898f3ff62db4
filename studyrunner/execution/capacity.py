"""Estimates of the memory that a run takes, and of what a node has for runs."""

from dataclasses import replace

from studyrunner.core.errors import InputError, size_text
from studyrunner.core.recipes import RunSpec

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


def check_memory(needed: int, node: int | None) -> None:
    """Refuse a run of `needed` bytes if a node is known to have less."""
    if node and needed > node:
        raise InputError(
            f"one run needs about {size_text(needed)} of memory, and a node has {size_text(node)}. "
            "Use a smaller network or batch size.",
            ("network",),
        )
