"""An exported model's ONNX files."""

import contextlib
import io
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.core.uses import FORECAST
from studyrunner.models.forecaster import Forecaster
from studyrunner.models.trained import Model


class _InDataUnits(nn.Module):
    mean: Tensor
    scale: Tensor
    gain: Tensor

    def __init__(self, model: Model, *, encodes: bool) -> None:
        super().__init__()
        self.network, self._encodes, self._sampling = model.network, encodes, model.sampling
        for name, values in (
            ("mean", model.description.mean),
            ("scale", model.scale),
            ("gain", model.gain),
        ):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float64))

    def forward(self, values: Tensor) -> Tensor:
        if self._encodes:
            x = ((values.double() - self.mean) * self.gain).float()
            x, present = torch.where(x.isnan(), 0.0, x), ~x.isnan()
            return self.network.encode_with_gaps(self._sampling.swapped(x), present)
        x = self.network.decode(values)
        return ((self._sampling.swapped(x)).double() * self.scale + self.mean).float()


class _Block(nn.Module):
    """One block of a forecast, in the latents' and the parameters' own units."""

    def __init__(self, forecaster: Forecaster) -> None:
        super().__init__()
        self.forecaster = forecaster

    def forward(self, history: Tensor, parameters: Tensor | None = None) -> Tensor:
        places = history[:, 0, :0] if parameters is None else parameters
        return self.forecaster.in_units(
            self.forecaster(*self.forecaster.standardised(history, places))
        )


def _write(module: nn.Module, examples: dict[str, Any], output: str, path: Path) -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            module.eval(),
            tuple(torch.tensor(example, dtype=torch.float32) for example in examples.values()),
            input_names=list(examples),
            output_names=[output],
            dynamic_shapes=({0: "batch"},) * len(examples),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path)


def write_onnx(model: ReducedModel, to: Path) -> None:
    z = np.zeros((2, model.latent_dim))
    _write(_InDataUnits(model, encodes=True), {"x": model.decode(z)}, "z", to / "encoder.onnx")
    _write(_InDataUnits(model, encodes=False), {"z": z}, "x", to / "decoder.onnx")
    if model.fitted(FORECAST):
        examples = {"history": np.repeat(z[:, None], model.forecaster.history, axis=1)}
        if count := len(model.description.parameter_names):
            examples["parameters"] = np.zeros((2, count))
        _write(_Block(model.forecaster), examples, "later", to / "forecaster.onnx")
