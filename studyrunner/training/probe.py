"""Tries a few steps of a run, to tell what a study will cost."""

import gc
import time
from dataclasses import replace

import torch

from studyrunner.core.errors import InputError, size_text
from studyrunner.core.recipes import RunSpec
from studyrunner.models.batches import DATA_SHARE
from studyrunner.training import card
from studyrunner.training.device_data import DeviceData
from studyrunner.training.run import TrainingRun

_CONTEXT = 700 << 20  # what CUDA itself takes per process
_HEADROOM = 1.5
_STEPS = 11  # past the optimiser's first refresh
# Processes take turns on a card. A second fills the gaps that the first leaves; more gain nothing.
MOST_PER_CARD = 2


def _standing_still(spec: RunSpec) -> RunSpec:
    """A run that costs the same, and that no rate or weight can make diverge."""
    return replace(spec, learning_rate=0.0, weight=0.0)


def seconds_per_epoch(spec: RunSpec, data: DeviceData) -> float:
    """On a CPU."""
    try:
        training = TrainingRun(_standing_still(spec), data)
        training.advance(spec.epochs, seconds=0)  # the first step chooses kernels
        before, began = training.trainer.steps, time.monotonic()
        training.advance(spec.epochs, seconds=0.5)
    except Exception as error:  # a user's own code may raise anything
        raise InputError(f"a trial step of {spec.model.model} failed: {error!r}") from error
    steps = training.trainer.steps - before
    if not steps:  # that one step was the whole run
        return training.seconds
    return (time.monotonic() - began) / steps * training.trainer.batches_per_epoch


def _rehearse(spec: RunSpec, data: DeviceData) -> list[str]:
    """Trains briefly and then scores, as that may take more memory. Returns what slows it."""
    training = TrainingRun(_standing_still(spec), data)
    for _ in range(_STEPS):
        if training.advance(spec.epochs, seconds=0):
            break
    training.outcome()
    return training.trainer.slowdowns


def runs_per_card(specs: list[RunSpec], data: DeviceData) -> tuple[int, list[str]]:
    """How many such runs should share the card that this process holds, and notes for the user."""
    free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
    most, notes = MOST_PER_CARD, []
    torch.cuda.reset_peak_memory_stats()
    for spec in specs:
        name = f"{spec.model.model} with latent_dim {spec.model.latent_dim}"
        try:
            notes += [f"{name} is slowed: {slowdown}." for slowdown in _rehearse(spec, data)]
        except Exception as error:  # any other is left to the runs, which fail and say why
            if card.is_out_of_memory(error):
                most = 1
                notes.append(
                    f"{name} needs more than the {size_text(free)} that is free on the GPU, so "
                    "its runs will fail. Use a smaller network or batch size."
                )
        gc.collect()  # an error's traceback holds its run
    needed = _HEADROOM * torch.cuda.max_memory_reserved() + _CONTEXT
    needed = max(needed, data.resident_bytes / DATA_SHARE)
    return int(min(max(free // needed, 1), most)), notes
