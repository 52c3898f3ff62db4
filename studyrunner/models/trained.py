"""A trained model in the data's own units."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray

from studyrunner.core import files, own_code
from studyrunner.core.errors import InputError
from studyrunner.core.model_spec import ModelSpec
from studyrunner.data import series
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.split import in_hull
from studyrunner.models.build import build, penalty_of
from studyrunner.models.network import Network
from studyrunner.models.prediction import blend, neighbours, predicted_latents
from studyrunner.store import weights
from studyrunner.store.folder import FORMAT_VERSION, LATENTS, WEIGHTS, check_version


def weights_file(network: Network, spec: ModelSpec) -> bytes:
    outputs = None if spec.takes_series else penalty_of(spec.model).outputs
    header = {"format_version": FORMAT_VERSION, "spec": asdict(spec), "outputs": outputs}
    tensors = {name: t.cpu().contiguous() for name, t in network.state_dict().items()}
    return safetensors.torch.save(tensors, {"studyrunner": json.dumps(header)})


@torch.no_grad()
def decode_steps(network: Network, spec: ModelSpec, z: NDArray[np.float32]) -> NDArray[np.float32]:
    """Standardised (time, field, *space) from predicted latents."""
    device = next(network.eval().parameters()).device
    parts = torch.from_numpy(z).to(device).split(spec.part_size(device.type))
    steps = torch.cat([network.decode(part) for part in parts]).cpu().numpy()
    return steps[0].swapaxes(0, 1) if spec.takes_series else steps


class Model:
    """Samples are (field, *space), in the file's order; for lsh_vae (time, field, *space)."""

    def __init__(
        self, folder: Path, about: Description, *, tuned: bool = True, trust: bool = False
    ) -> None:
        """`trust` lets the weights' header name any code, and lets it lie in the study folder."""
        self.about, self._folder = about, folder
        header = weights.read_header(folder / WEIGHTS)
        check_version(header["format_version"], folder / WEIGHTS)
        self.spec = ModelSpec.from_plain(header["spec"])
        # Without a number of outputs, `build` would import the penalty that the header names.
        outputs = header["outputs"] or 1
        try:
            with (
                own_code.trusted(trust),
                own_code.searching(self._code_folders()),
                torch.random.fork_rng(devices=[]),
            ):
                self.network = build(self.spec, outputs=outputs, tuned=tuned).eval()
        except ImportError as error:
            raise InputError(
                f"this model's network is {self.spec.factory}, which cannot be imported "
                f"({error}). Put its folder on PYTHONPATH."
            ) from error
        self.network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        self.network.requires_grad_(False)
        self.scale = about.scale.reshape(-1, *(1 for _ in about.shape[1:]))
        self.gain = np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)
        self._part = self.spec.part_size()

    def _code_folders(self) -> list[str]:
        """Where a user's own network is looked for, beyond the import path."""
        if not self.spec.factory:
            return []
        home = own_code.enclosing_study(self._folder) or self._folder
        return own_code.admit(str(self.spec.factory), [Path.cwd(), home], named_by=home)

    @property
    def fields(self) -> list[str]:
        return self.about.fields

    @property
    def latent_dim(self) -> int:
        return self.network.latent_dim

    @property
    def latents(self) -> NDArray[np.float32]:
        """Those of the study's own snapshots (for lsh_vae, simulations), in the file's order."""
        return files.read_arrays(self._folder / LATENTS)["z"]

    def encode(self, x: ArrayLike) -> NDArray[np.float32]:
        """Latents, (sample, latent). Missing values (NaN) count as the training mean."""
        x = (
            np.ma.filled(x.astype(float), np.nan)
            if isinstance(x, np.ma.MaskedArray)
            else np.asarray(x)
        )
        leading = ("simulation", "time") if self.spec.takes_series else ("snapshot",)
        if x.shape[len(leading) :] != self.about.shape:
            axes = ", ".join((*leading, "field", *self.about.geometry.axes))
            raise InputError(f"expected ({axes}), ending in {self.about.shape}, not {x.shape}.")
        z = np.empty((len(x), self.latent_dim), np.float32)
        for start in range(0, len(x), self._part):
            part = torch.from_numpy(
                ((x[start : start + self._part] - self.about.mean) * self.gain).astype(np.float32)
            )
            if part.isinf().any():
                raise InputError("the snapshots hold infinite values.")
            part = part.nan_to_num_()
            if self.spec.takes_series:
                steps = series.resample(
                    part.numpy().swapaxes(0, 1), self.spec.architecture.shape[1]
                )
                part = torch.from_numpy(np.moveaxis(steps, 0, 2))
            z[start : start + self._part] = self.network.encode(part)
        return z

    def decode(self, z: ArrayLike) -> NDArray[np.float64]:
        """Samples in the data's units; NaN where the data is masked."""
        z = np.array(z, np.float32)
        if z.ndim != 2 or z.shape[1] != self.latent_dim:
            raise InputError(f"expected latents of shape (n, {self.latent_dim}), not {z.shape}.")
        steps = self.spec.architecture.shape[1:2] if self.spec.takes_series else ()
        x = np.empty((len(z), *steps, *self.about.shape))
        for start in range(0, len(z), self._part):
            part = self.network.decode(torch.from_numpy(z[start : start + self._part])).numpy()
            out = x[start : start + self._part]
            np.multiply(part.swapaxes(1, 2) if steps else part, self.scale, out=out)
            out += self.about.mean
        return x

    def predict(
        self, at: Mapping[str, float] | None = None, /, *, extrapolate: bool = False, **named: float
    ) -> NDArray[np.float64]:
        """The history at these parameters, as (time, field, *space) in the data's units."""
        place = self._place({**(at or {}), **named}, extrapolate)
        x = self.decode(predicted_latents(self.spec, self.about, self.latents, place))
        return x[0] if self.spec.takes_series else x

    def times(self, at: Mapping[str, float]) -> NDArray[np.float64]:
        """The times of the steps that `predict` gives."""
        return blend(self.about, self.about.time, neighbours(self.about, self._place(at, True)))

    def _place(self, at: Mapping[str, Any], extrapolate: bool) -> NDArray[np.float64]:
        names = self.about.parameter_names
        if not names:
            raise InputError("this study has no parameters to predict at. See data.parameters.")
        if set(at) != set(names):
            raise InputError(f"give a value for each of {names}, not for {list(at)}.")
        place = np.array([at[name] for name in names], float)
        if not np.isfinite(place).all():
            raise InputError(f"parameters must be finite, not {dict(at)}.")
        known = self.about.parameters[self.about.simulations(TRAINING)]
        if not extrapolate and not in_hull(known, place):
            spans = (
                f"{n} from {v.min():.6g} to {v.max():.6g}"
                for n, v in zip(names, known.T, strict=True)
            )
            raise InputError(
                f"{dict(at)} lies outside the region that the training simulations enclose "
                f"({', '.join(spans)}). Ask to extrapolate if you want it all the same."
            )
        return place
