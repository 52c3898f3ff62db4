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
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.neighbours import blend, neighbours
from studyrunner.data.sampling import sampling_of
from studyrunner.data.split import in_hull
from studyrunner.models.build import build
from studyrunner.models.network import Network
from studyrunner.store import weights
from studyrunner.store.folder import FORMAT_VERSION, LATENTS, WEIGHTS, check_version


def weights_file(network: Network, spec: ModelSpec) -> bytes:
    header = {"format_version": FORMAT_VERSION, "spec": asdict(spec), "outputs": network.outputs}
    tensors = {name: t.cpu().contiguous() for name, t in network.state_dict().items()}
    return safetensors.torch.save(tensors, {"studyrunner": json.dumps(header)})


@torch.no_grad()
def decode_steps(network: Network, spec: ModelSpec, z: NDArray[np.float32]) -> NDArray[np.float32]:
    """Standardised (time, field, *space) from predicted latents."""
    device = next(network.eval().parameters()).device
    parts = torch.from_numpy(z).to(device).split(spec.part_size(device.type))
    steps = torch.cat([network.decode(part) for part in parts]).cpu().numpy()
    sampling = sampling_of(spec.model)
    return sampling.history(sampling.swapped(steps))


class Model:
    """Samples are (field, *space), in the file's order; for lsh_vae (time, field, *space)."""

    def __init__(
        self, folder: Path, description: Description, *, tuned: bool = True, trust: bool = False
    ) -> None:
        """`trust` lets the weights' header name any code, and lets it lie in the study folder."""
        self.description, self._folder = description, folder
        header = weights.read_header(folder / WEIGHTS)
        check_version(header["format_version"], folder / WEIGHTS)
        self.spec = ModelSpec.from_plain(header["spec"])
        self.sampling = sampling_of(self.spec.model)
        # Without a number of outputs, `build` would import the penalty that the header names.
        outputs = header["outputs"] or 1
        try:
            with (
                own_code.trusted(trust),
                own_code.searching(self._code_folders()),
                torch.random.fork_rng(devices=[]),
            ):
                self.network = build(self.spec, outputs).eval()
        except ImportError as error:
            raise InputError(
                f"this model's network is {self.spec.factory}, which cannot be imported "
                f"({error}). Put its folder on PYTHONPATH."
            ) from error
        if tuned:
            self.network.tune(self.spec, training=False)
        self.network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        self.network.requires_grad_(False)
        self.scale = description.scale.reshape(-1, *(1 for _ in description.shape[1:]))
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
        return self.description.fields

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
        leading = self.sampling.leading_axes
        if x.shape[len(leading) :] != self.description.shape:
            axes = ", ".join((*leading, "field", *self.description.geometry.axes))
            raise InputError(
                f"expected ({axes}), ending in {self.description.shape}, not {x.shape}."
            )
        z = np.empty((len(x), self.latent_dim), np.float32)
        for start in range(0, len(x), self._part):
            part = torch.from_numpy(
                ((x[start : start + self._part] - self.description.mean) * self.gain).astype(
                    np.float32
                )
            )
            if part.isinf().any():
                raise InputError("the snapshots hold infinite values.")
            resampled = self.sampling.resampled(
                part.nan_to_num_().numpy(), self.spec.architecture.shape
            )
            part = torch.from_numpy(self.sampling.swapped(resampled))
            z[start : start + self._part] = self.network.encode(part)
        return z

    def decode(self, z: ArrayLike) -> NDArray[np.float64]:
        """Samples in the data's units; NaN where the data is masked."""
        z = np.array(z, np.float32)
        if z.ndim != 2 or z.shape[1] != self.latent_dim:
            raise InputError(f"expected latents of shape (n, {self.latent_dim}), not {z.shape}.")
        no_samples = self.sampling.swapped(np.empty((0, *self.spec.architecture.shape)))
        x = np.empty((len(z), *no_samples.shape[1:]))
        for start in range(0, len(z), self._part):
            part = self.network.decode(torch.from_numpy(z[start : start + self._part])).numpy()
            out = x[start : start + self._part]
            np.multiply(self.sampling.swapped(part), self.scale, out=out)
            out += self.description.mean
        return x

    def predict(
        self, at: Mapping[str, float] | None = None, /, *, extrapolate: bool = False, **named: float
    ) -> NDArray[np.float64]:
        """The history at these parameters, as (time, field, *space) in the data's units."""
        place = self._place({**(at or {}), **named}, extrapolate)
        z = self.sampling.predicted_latents(self.description, self.latents, self.spec.groups, place)
        return self.sampling.history(self.decode(z))

    def times(self, at: Mapping[str, float]) -> NDArray[np.float64]:
        """The times of the steps that `predict` gives."""
        return blend(
            self.description,
            self.description.time,
            neighbours(self.description, self._place(at, True)),
        )

    def _place(self, at: Mapping[str, Any], extrapolate: bool) -> NDArray[np.float64]:
        names = self.description.parameter_names
        if not names:
            raise InputError("this study has no parameters to predict at. See data.parameters.")
        if set(at) != set(names):
            raise InputError(f"give a value for each of {names}, not for {list(at)}.")
        place = np.array([at[name] for name in names], float)
        if not np.isfinite(place).all():
            raise InputError(f"parameters must be finite, not {dict(at)}.")
        known = self.description.parameters[self.description.simulations(TRAINING)]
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
