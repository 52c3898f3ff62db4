"""Penalties that run out of memory, plugged in as a user's own code would be."""

import time

import torch

from studyrunner.models.penalties import Variational


class Greedy(Variational):
    """Holds a gigabyte that no estimate knows of, for as long as its worker lives."""

    size = 10**9
    hoard = None

    def __call__(self, code):
        if type(self).hoard is None:
            type(self).hoard = torch.ones(self.size, dtype=torch.uint8)
        time.sleep(0.02)
        return super().__call__(code)


class Bottomless(Greedy):
    size = 4 * 10**9
    hoard = None


class Creeping(Variational):
    """Takes as much as `Greedy`, slowly enough for Ray's monitor to come before the kernel."""

    hoard = []  # noqa: RUF012

    def __call__(self, code):
        if len(self.hoard) < 200:
            self.hoard.append(torch.ones(Greedy.size // 200, dtype=torch.uint8))
        time.sleep(0.05)
        return super().__call__(code)
