"""`export`: a model to take away, with its latent series and its modes."""

import contextlib
import io
import logging
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from studyrunner.analysis import preview
from studyrunner.commands.loading import Chosen, choose
from studyrunner.commands.previews import Explorer
from studyrunner.core import files
from studyrunner.core.errors import InputError, require
from studyrunner.core.families import POD
from studyrunner.core.metrics import is_metric
from studyrunner.data.basis import BASIS, Basis
from studyrunner.data.description import ROLES, UNUSED
from studyrunner.data.geometry import Geometry
from studyrunner.models.trained import Model, weights_file
from studyrunner.statistics.cuts import cut_scores
from studyrunner.store import format_1
from studyrunner.store.folder import DETAILS, FORMAT_VERSION, LATENTS, WEIGHTS
from studyrunner.store.results import Assessment, RunResult, Status

_MODES = 10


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


def _write_onnx(model: Model, to: Path) -> None:
    z = np.zeros((2, model.latent_dim), np.float32)
    examples = {"encoder": ("x", "z", model.decode(z).astype(np.float32)), "decoder": ("z", "x", z)}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    for name, (given, returned, example) in examples.items():
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            program = torch.onnx.export(
                _InDataUnits(model, encodes=name == "encoder").eval(),
                (torch.from_numpy(example),),
                input_names=[given],
                output_names=[returned],
                dynamic_shapes=({0: "batch"},),
                verbose=False,
            )
        assert program is not None
        for node in program.model.graph:
            node.metadata_props.clear()  # stack traces, with this machine's paths
        program.save(to / f"{name}.onnx")


def _latent_table(model: Model) -> pd.DataFrame:
    description = model.description
    roles, columns = (
        model.sampling.roles(description),
        dict[str, Any](model.sampling.identities(description)),
    )
    columns["split"] = np.array(ROLES)[roles]
    columns |= {f"z{index + 1}": values for index, values in enumerate(model.latents.T)}
    for name, values in zip(description.parameter_names, description.parameters.T, strict=True):
        columns[f"parameter_{name}" if name in columns else name] = values[columns["simulation"]]
    return pd.DataFrame({name: values[roles != UNUSED] for name, values in columns.items()})


def _mesh(geometry: Geometry) -> tuple[Any, str, Any]:
    """An empty VTK data set, its suffix, and which of the data's points each of its points is."""
    pyvista = require("pyvista", "export")
    numbers = np.arange(int(np.prod(geometry.shape)))
    if geometry.points is None and geometry.is_grid:
        lines = [geometry.line(a) if a in geometry.axes else np.zeros(1) for a in "xyz"]
        grid = numbers.reshape(geometry.shape).transpose(np.argsort(geometry.axes))
        grid = grid.reshape([len(line) for line in lines])[np.ix_(*map(np.argsort, lines))]
        return pyvista.RectilinearGrid(*map(np.sort, lines)), "vtr", grid.ravel("F")
    points = numbers[:, None].astype(float) if geometry.points is None else geometry.points
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    if geometry.triangles is not None and len(geometry.triangles):
        return pyvista.PolyData.from_regular_faces(points, geometry.triangles), "vtp", numbers
    return pyvista.PolyData(points), "vtp", numbers


def _write_modes(run: Explorer, to: Path) -> None:
    """modes.pvd, whose time is the share of each latent's range; an array per latent and field."""
    description = run.description
    mesh, suffix, order = _mesh(description.geometry)
    latents = np.argsort(-np.nan_to_num(run.details["removal_cost"]), kind="stable")[:_MODES]
    sweeps = {latent: run.sweep(latent, "reference") for latent in latents}
    (to / "modes").mkdir()
    entries = []
    for step, share in enumerate(np.linspace(0, 1, preview.STEPS)):
        for field, name in enumerate(description.fields):
            mesh.point_data[f"mean {name}"] = description.mean[field].ravel()[order]
            for latent, sweep in sweeps.items():
                values = description.mean[field] + description.scale[field] * sweep[step, field]
                mesh.point_data[f"z{latent + 1} {name}"] = values.ravel()[order]
        mesh.save(to / "modes" / f"step_{step}.{suffix}")
        entries.append(f'<DataSet timestep="{share}" file="modes/step_{step}.{suffix}"/>')
    collection = f"<Collection>{''.join(entries)}</Collection>"
    files.write(to / "modes.pvd", f'<VTKFile type="Collection">{collection}</VTKFile>')


def _row(chosen: Chosen) -> dict[str, Any]:
    """The run's row of the table, with the scores of the latents that are kept."""
    folder, row = chosen.folder, dict[str, Any](run_id=POD, model=POD)
    if chosen.run_id != POD:
        result = RunResult.from_row(files.read_json(folder.result(chosen.run_id)))
        row = format_1.completed(folder, result).row()
    if not chosen.latents:
        return row
    cuts = cut_scores(folder.arrays(chosen.run_id, DETAILS))
    scores = {name: float(values[chosen.latents - 1]) for name, values in cuts.items()}
    settings = {name: v for name, v in row.items() if not is_metric(name) and name != "rungs"}
    cut = Assessment(status=Status.FINISHED, scores=scores).row()
    return settings | cut | {"latent_dim": chosen.latents}


def _write_basis(model: Model, chosen: Chosen, to: Path) -> None:
    """Only the modes that the model uses."""
    basis = Basis.open(chosen.folder.basis)
    np.save((to / BASIS).with_suffix(".npy"), basis.modes[: model.spec.architecture.rank])
    basis.without_snapshots().save_beside_modes(to / BASIS)


def export(
    study: str | Path,
    to: str | Path,
    run_id: str | None = None,
    *,
    latents: int | None = None,
    trust: bool = False,
) -> Path:
    """Write the recommended (or named) run's model, latents and modes into a new folder.

    `latents` and `trust` are as for `load_model`.
    """
    chosen = choose(study, run_id, latents)
    folder = chosen.folder
    to = Path(to).absolute()
    if to.exists() and (to.is_file() or any(to.iterdir())):
        raise InputError(f"{to} exists and is not empty. Give a new folder.")
    for module in ("onnx", "onnxscript", "pyvista"):
        require(module, "export")
    model = chosen.model(tuned=False, trust=trust)
    if not model.spec.family.nested:  # for which `latents` can only have been all of them
        chosen = replace(chosen, latents=None)
    explorer, row = Explorer(chosen, model), _row(chosen)
    to.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=to.parent, prefix=".export") as scratch:
        draft = Path(scratch) / "model"
        folder.description.save(draft)
        files.write(draft / WEIGHTS, weights_file(model.learned, model.spec, chosen.latents))
        files.write(draft / LATENTS, files.pack({"z": model.latents}))
        if model.spec.basis:
            _write_basis(model, chosen, draft)
        header = {"format_version": FORMAT_VERSION, "study": folder.manifest.study["name"]}
        files.write_json(draft / "model.json", header | {"run": row})
        _latent_table(model).to_parquet(draft / "latents.parquet")
        _write_modes(explorer, draft)
        _write_onnx(model, draft)
        draft.replace(to)
    return to
