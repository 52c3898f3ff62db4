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


def with_dropout(shape, latents, outputs):
    encoder, decoder = linear(shape, latents, outputs)
    return nn.Sequential(nn.Dropout(0.3), encoder), decoder


class Noisy(Penalty):
    def __call__(self, code):
        return (code * torch.rand_like(code)).square().mean()


class Waiting(Penalty):
    def __call__(self, code):
        return code.square().mean() / (1 + code.abs().max().item())


class Counting(Penalty):
    """Sets in after more steps than any trial takes."""

    calls = 0

    def __call__(self, code):
        self.calls += 1
        return code.square().mean() * (self.calls > 20)


class Averaging(Penalty):
    mean = 0

    def __call__(self, code):
        self.mean = 0.999 * self.mean + 0.001 * code.detach().mean(dim=0)
        return (code - self.mean).square().mean()


class Unforeseen(Penalty):
    """Spoils a capture in a way that no rehearsal shows."""

    def __call__(self, code):
        if code.is_cuda and torch.cuda.is_current_stream_capturing():
            code.sum().item()
        return code.square().mean()
