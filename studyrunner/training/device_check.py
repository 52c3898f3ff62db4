"""Trains tiny models on a device, and compares the numbers with plain PyTorch's on the CPU."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from studyrunner.core.architecture import Architecture
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RunSpec
from studyrunner.data.description import TRAINING, VALIDATION
from studyrunner.data.snapshots import Samples
from studyrunner.models.batches import Batches
from studyrunner.training import card
from studyrunner.training.loop import DivergedError, Trainer
from studyrunner.training.orthonormal import orthonormalised
from studyrunner.training.process import claim_card

_CPU = torch.device("cpu")
_TRAINED_TOLERANCE = 1e-2  # relative; rounding grows from step to step
_TOLERANCE = 1e-4  # for one pass; half precision or TF32 would miss it
_PATIENCE = 45  # seconds
_SHAPE = (2, 12, 10)
_SERIES = {"groups": 2, "group_dim": 2, "width": 8, "resamples": 0, "amplitude": 0, "offset": 0}
_MODELS = (
    ModelSpec("uae", 3, Architecture(_SHAPE, (8,), (16,), "elu")),
    ModelSpec("lsh_vae", 2, Architecture(_SHAPE, (), (), ""), options=_SERIES),
)


@dataclass(frozen=True)
class DeviceReport:
    name: str  # `cpu`, or the card's number and name
    memory: int | None  # free bytes on a card
    problem: str | None  # what is wrong, and what to change


def _waves() -> Samples:
    role = np.array([TRAINING] * 32 + [VALIDATION] * 8, np.int8)
    phase = 0.7 * np.arange(len(role))[:, None] + np.linspace(0, 9, np.prod(_SHAPE))
    values = np.sin(phase).reshape(-1, *_SHAPE).astype(np.float32)
    weight = np.ones((_SHAPE[0], 1, _SHAPE[2]), np.float32)
    return Samples(values, role, weight, np.full(_SHAPE[0], np.prod(_SHAPE[1:]), float), False)


def _comparisons(device: torch.device) -> Iterator[tuple[str, Tensor, Tensor, float]]:
    """What is compared, its value on the device and on the CPU, and the tolerance."""
    samples = _waves()
    for model in _MODELS:
        recipe = model.family.recipe("paper", network=None)
        spec = RunSpec(model, 0.1, 0, recipe, epochs=4, batch_size=16, learning_rate=3e-3)
        tried = Trainer(spec, Batches(samples, device))
        plain = Trainer(spec, Batches(samples, _CPU), tuned=False)
        tried.advance()
        plain.advance()
        losses = tried.curve[:, :2], plain.curve[:, :2]
        yield f"the losses of {model.model}", *losses, _TRAINED_TOLERANCE
        plain.network.load_state_dict(tried.network.state_dict())
        x = torch.from_numpy(samples.values)
        with torch.no_grad():
            found = tried.network.decode(tried.network.eval().encode(x.to(device)))
            wanted = plain.network.decode(plain.network.eval().encode(x))
        yield f"the reconstructions of {model.model}", found, wanted, _TOLERANCE
    matrices = torch.randn((2, 40, 40), generator=torch.Generator().manual_seed(0))
    bases = torch.stack(orthonormalised(list(matrices.to(device))))
    yield "the optimiser's bases", bases.abs(), torch.linalg.qr(matrices)[0].abs(), _TOLERANCE


def numerical_problem(device: torch.device) -> str | None:
    remedy = "Try another build of PyTorch, or have the hardware tested."
    try:
        for what, found, wanted, tolerance in _comparisons(device):
            difference = float((found.cpu() - wanted).norm() / wanted.norm())
            if not difference <= tolerance:
                return (
                    f"{what} differ from plain PyTorch's on the CPU by {difference:.2%}. {remedy}"
                )
    except (RuntimeError, DivergedError) as error:
        if card.is_out_of_memory(error):
            remedy = "Other processes fill the card. Leave it out of CUDA_VISIBLE_DEVICES."
        return f"a tiny model cannot be trained ({str(error).splitlines()[0]}). {remedy}"
    return None


def card_problem() -> str | None:
    """Why the one card that this process sees must not be used, and what to change."""
    return card.start_problem() or numerical_problem(claim_card(1))


def _check_in_own_process(card_id: str) -> DeviceReport:
    """As a worker would meet the card; and a card that fails may take its process along."""
    command, name = [sys.executable, "-P", "-m", __name__], f"GPU {card_id}"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": card_id, "OMP_NUM_THREADS": "1"}
    try:
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=_PATIENCE
        )
    except subprocess.TimeoutExpired:
        return DeviceReport(name, None, f"it gave no answer in {_PATIENCE} s. See `nvidia-smi`.")
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit code {result.returncode}"
        return DeviceReport(name, None, f"the process that tried it died ({cause}).")
    model, memory, problem = json.loads(result.stdout.splitlines()[-1])
    return DeviceReport(f"{name}, {model}" if model else name, memory, problem)


def check_devices() -> list[DeviceReport]:
    """The CPU first, then every card."""
    count, visible = card.count(), os.environ.get("CUDA_VISIBLE_DEVICES")
    ids = visible.split(",")[:count] if visible else map(str, range(count))
    with ThreadPoolExecutor(max(count, 1)) as threads:
        cards = threads.map(_check_in_own_process, ids)
        return [DeviceReport("cpu", None, numerical_problem(_CPU)), *cards]


if __name__ == "__main__":
    if found := card_problem():
        print(json.dumps([None, None, found]))
    else:
        print(json.dumps([torch.cuda.get_device_name(), torch.cuda.mem_get_info()[0], None]))
