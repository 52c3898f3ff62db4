"""The Triton convolutions against PyTorch's in float64: on a card, or in Triton's interpreter."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from studyrunner.core.architecture import Architecture, named
from studyrunner.models import gpu
from studyrunner.models.layers import layers
from tests.training.small import CUDA, claimed

SMALL = [
    Architecture((1, 12, 10), (8, 16), (), "leaky_relu"),
    Architecture((3, 9, 7), (5, 70), (6,), "elu"),
    Architecture((2, 5, 6), (4,), (), "silu"),
    Architecture((2, 1, 6), (4, 3), (), "relu"),
]


def assert_fused_equals_plain(plan, device):
    torch.manual_seed(0)
    plain, x = nn.Sequential(*layers(plan, 3, 1)), torch.randn(5, *plan.shape)
    fused = copy.deepcopy(plain).to(device)
    gpu.fuse(plan, *fused)
    assert fused.state_dict().keys() == plain.state_dict().keys()
    output, *gradients = gpu._output_and_gradients(fused, x.to(device))
    exact, *exact_gradients = gpu._output_and_gradients(plain.double(), x.double())
    assert (output - exact).norm() <= 2e-5 * exact.norm()
    tolerance = 2e-5 if device == "cpu" else 1e-2  # a card rounds gradients to TF32 in each layer
    for got, wanted in zip(gradients, exact_gradients, strict=True):
        assert (got - wanted).norm() <= tolerance * wanted.norm()


@pytest.mark.parametrize("plan", [*SMALL, named("periodic_flow", (2, 88, 300), grid=True)], ids=str)
@pytest.mark.parametrize("device", [CUDA])
def test_on_a_card(device, plan):
    assert_fused_equals_plain(plan, claimed(device))


def test_in_the_interpreter():
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "tests.models.test_gpu_kernels"]
    environment = os.environ | {"TRITON_INTERPRET": "1"}  # it is read at import
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True)


def test_kernels_that_cannot_run_are_noticed():
    assert "Triton does not work here" in gpu.fusing_problem(SMALL[0], torch.device("cpu"))


if __name__ == "__main__":
    from studyrunner.models import gpu_kernels

    for small in SMALL:
        assert_fused_equals_plain(small, "cpu")
    assert gpu.fusing_problem(SMALL[2], torch.device("cpu")) is None
    right = gpu_kernels.convolve
    gpu_kernels.convolve = lambda *given, **more: 1.05 * right(*given, **more)
    assert "differ" in gpu.fusing_problem(SMALL[3], torch.device("cpu"))
