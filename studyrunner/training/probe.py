"""Tries a few steps of a run, to tell what a study will cost."""

import time
from dataclasses import dataclass

import torch

from studyrunner.training.batches import Batches
from studyrunner.training.loop import Trainer
from studyrunner.training.recipes import RunSpec

_CONTEXT = 700 << 20  # what CUDA itself takes per process
_HEADROOM = 1.5
MOST_PER_CARD = 8  # processes take turns on a card, so more of them gain nothing


@dataclass(frozen=True)
class Cost:
    seconds_per_epoch: float
    runs_per_card: int


def probe(spec: RunSpec, batches: Batches) -> Cost:
    trainer = Trainer(spec, batches)
    trainer.advance(seconds=0)  # the first step chooses kernels
    before, began = trainer.epoch, time.monotonic()
    trainer.advance(seconds=0.5)
    runs = 0
    if batches.device.type == "cuda":
        torch.cuda.synchronize()
        needed = _HEADROOM * torch.cuda.max_memory_reserved() + _CONTEXT
        free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()
        runs = int(min(max(free // needed, 1), MOST_PER_CARD))
    pace = (time.monotonic() - began) / max(trainer.epoch - before, 1 / trainer.batches_per_epoch)
    return Cost(pace, runs)
