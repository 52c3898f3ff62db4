"""Tries each device that this process sees."""

from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class DeviceReport:
    name: str  # `cpu`, or the card's number and name
    memory: int | None  # free bytes on a card
    problem: str | None  # what is wrong, and what to change


def check_devices() -> list[DeviceReport]:
    """The CPU first, then every card."""
    cards = [
        DeviceReport(
            f"GPU {n}, {torch.cuda.get_device_name(n)}", torch.cuda.mem_get_info(n)[0], None
        )
        for n in range(torch.cuda.device_count())
    ]
    return [DeviceReport("cpu", None, None), *cards]
