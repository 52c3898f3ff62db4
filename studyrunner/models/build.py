"""From a model's specification to its network."""

import pkgutil

import torch

from studyrunner.core.model_spec import ModelSpec
from studyrunner.models.network import Network


def build(spec: ModelSpec, outputs: int | None = None) -> Network:
    """A new network on the CPU, with PyTorch's plain layers."""
    kind: type[Network] = pkgutil.resolve_name(spec.family.code)
    return kind.from_spec(spec, outputs)


def build_for_training(spec: ModelSpec, seed: int, device: torch.device, *, tuned: bool) -> Network:
    """Its first weights follow from the seed alone. `tuned` takes the device's fastest layers."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build(spec).to(device)
    if tuned:
        network.tune(spec, training=True)
    return network
