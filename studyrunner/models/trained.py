"""A trained model in the data's own units."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike, NDArray

from studyrunner.core import files, own_code
from studyrunner.core.errors import DamagedFileError, InputError
from studyrunner.core.families import POD
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.uses import Arrays, use_file
from studyrunner.data.basis import Basis
from studyrunner.data.description import Description
from studyrunner.data.sampling import sampling_of
from studyrunner.models.build import build
from studyrunner.models.decoder import Decoder, device_of
from studyrunner.models.modal import OnBasis
from studyrunner.models.network import Cut, Network
from studyrunner.store import weights
from studyrunner.store.folder import LATENTS, WEIGHTS, check_version


def weights_file(network: Network, spec: ModelSpec, latents: int | None = None) -> bytes:
    tensors = {name: t.cpu().contiguous() for name, t in network.state_dict().items()}
    return safetensors.torch.save(tensors, weights.metadata(spec, network.outputs, latents))


@torch.no_grad()
def decode_steps(network: Network, spec: ModelSpec, z: NDArray[np.float32]) -> NDArray[np.float32]:
    """Standardised (time, field, *space) from predicted latents."""
    device = device_of(network.eval())
    parts = torch.from_numpy(z).to(device).split(spec.field_part_size(device.type))
    steps = torch.cat([network.decode(part) for part in parts]).cpu().numpy()
    sampling = sampling_of(spec.model)
    return sampling.history(sampling.swapped(steps))


class Model:
    """Samples are (field, *space), in the file's order; for lsh_vae (time, field, *space)."""

    def __init__(
        self,
        folder: Path,
        description: Description,
        basis: Path,
        *,
        latents: int | None = None,
        tuned: bool = True,
        trust: bool = False,
    ) -> None:
        """`basis` is the stem of the POD basis, and `latents` cuts an ordered or POD model.

        `trust` lets the weights' header name any code, and lets it lie in the study folder.
        """
        self.description, self._folder = description, folder
        header = weights.read_header(folder / WEIGHTS)
        check_version(header["format_version"], folder / WEIGHTS)
        self.spec = ModelSpec.from_plain(header["spec"])
        count = self._checked_count(latents, header.get("latents") or sum(self.spec.groups))
        if self.spec.model == POD:  # with gaps, its first k coefficients depend on k
            self.spec = ModelSpec.of_pod(description.shape, count, self.spec.basis)
        self.learned = self._load(header["outputs"], tuned=tuned, trust=trust)
        self.network = self._on_fields(self.learned, basis)
        is_cut = count < self.network.latent_dim
        if is_cut:
            self.network = Cut(self.network, count)
        self.cut = count if is_cut or self.spec.model == POD else None  # as its files are named
        self.network.eval().requires_grad_(False)
        self.sampling = sampling_of(self.spec.model)
        self.scale = description.scale.reshape(-1, *(1 for _ in description.shape[1:]))
        self.gain = np.divide(1, self.scale, out=np.zeros_like(self.scale), where=self.scale > 0)
        self._part = self.spec.field_part_size()

    def _checked_count(self, latents: int | None, most: int) -> int:
        if latents is None or latents == most:
            return most
        if not self.spec.family.nested:
            raise InputError(
                f"this {self.spec.family.label} has {most} latents in no order, so it cannot be "
                f"cut to {latents}. Only the models 'ordered' and 'pod' can."
            )
        if latents not in range(1, most + 1):
            raise InputError(f"this model can be cut to 1 to {most} latents, not to {latents}.")
        return int(latents)

    def _load(self, outputs: int | None, *, tuned: bool, trust: bool) -> Network:
        try:
            with (
                own_code.trusted(trust),
                own_code.searching(self._code_folders()),
                torch.random.fork_rng(devices=[]),
            ):
                # Without a number of outputs, it would import the penalty that the header names.
                network = build(self.spec, outputs or 1)
        except ImportError as error:
            raise InputError(
                f"this model's network is {self.spec.factory}, which cannot be imported "
                f"({error}). Put its folder on PYTHONPATH."
            ) from error
        if tuned:
            network.tune(self.spec, training=False)
        network.load_state_dict(safetensors.torch.load_file(self._folder / WEIGHTS))
        return network

    def _on_fields(self, network: Network, stem: Path) -> Network:
        if not self.spec.basis:
            return network
        basis = Basis.open(stem)
        if basis.summary.digest != self.spec.basis:
            raise DamagedFileError(stem.with_suffix(".npz"))
        return OnBasis(network, self.spec.architecture.rank, basis, self.description)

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

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(Cut(self.learned, self.latent_dim), self.spec, self.description)

    def saved(self, use: str) -> Arrays:
        """What was fitted for a use, and its scores; empty if it has not been."""
        path = self._folder / use_file(use, self.cut)
        return files.read_arrays(path) if path.exists() else {}

    @property
    def latents(self) -> NDArray[np.float32]:
        """Those of the study's own snapshots (for lsh_vae, simulations), in the file's order."""
        return files.read_arrays(self._folder / LATENTS)["z"][:, : self.latent_dim]

    def encode(self, x: ArrayLike) -> NDArray[np.float32]:
        """Latents, (sample, latent). NaN marks a missing value."""
        x = (
            np.ma.filled(x.astype(float), np.nan)
            if isinstance(x, np.ma.MaskedArray)
            else np.asarray(x)
        )
        leading = self.sampling.leading_axes
        x = self._with_constant_fields(x, len(leading))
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
            present = ~part.isnan() if self.spec.basis else None
            resampled = self.sampling.resampled(
                part.nan_to_num_().numpy(), self.spec.architecture.shape
            )
            part = torch.from_numpy(self.sampling.swapped(resampled))
            z[start : start + self._part] = self.network.encode_with_gaps(part, present)
        return z

    def _with_constant_fields(self, x: NDArray[Any], axis: int) -> NDArray[Any]:
        """They tell the model nothing, so they may be left out."""
        varies, shape = self.description.scale > 0, self.description.shape
        if varies.all() or x.shape[axis:] != (varies.sum(), *shape[1:]):
            return x
        whole = np.zeros((*x.shape[:axis], *shape), x.dtype)
        whole[(slice(None),) * axis + (varies,)] = x
        return whole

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
