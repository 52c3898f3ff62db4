"""Penalties that misbehave, and a network, plugged in as a user's own code would be."""

import math
import os
import time

import torch
from torch import nn

from studyrunner.models.penalties import Penalty, Uncorrelated, Variational


class Slow(Variational):
    """Makes a run long without making it heavy."""

    def __call__(self, code):
        time.sleep(0.02)
        return super().__call__(code)


class Broken(Penalty):
    def __call__(self, code):
        raise RuntimeError("=broken on purpose <b>")


class NotANumber(Uncorrelated):
    def __call__(self, code):
        return super().__call__(code) * math.nan


class Hungry(Penalty):
    def __call__(self, code):
        return torch.empty(2**60, dtype=torch.uint8).sum()


class Fatal(Penalty):
    def __call__(self, code):
        os._exit(1)


def linear(shape, latents, outputs):
    size = math.prod(shape)
    encoder = nn.Sequential(nn.Flatten(), nn.Linear(size, outputs))
    return encoder, nn.Sequential(nn.Linear(latents, size), nn.Unflatten(1, shape))
