"""`export`: a model to take away, with its latent series and its modes."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis.spectra import spectra_of_latents, why_no_spectra
from studyrunner.commands.coding import latent_columns
from studyrunner.commands.export_modes import write_modes
from studyrunner.commands.export_onnx import write_onnx
from studyrunner.commands.loading import choose, open_model
from studyrunner.commands.new_data import layout_of
from studyrunner.commands.previews import Explorer
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.commands.reference import Reference
from studyrunner.core import files
from studyrunner.core.errors import InputError, require
from studyrunner.core.families import POD
from studyrunner.core.uses import FORECAST, PREDICTION, use_file
from studyrunner.data.basis import BASIS, Basis
from studyrunner.data.description import ROLES, UNUSED
from studyrunner.models.trained import Model, weights_file
from studyrunner.store.folder import DETAILS, FORMAT_VERSION, LATENTS, WEIGHTS
from studyrunner.store.saved import HEADER, PREDICTOR


def _latent_table(model: Model) -> pd.DataFrame:
    description = model.description
    roles, columns = (
        model.sampling.roles(description),
        dict[str, Any](model.sampling.identities(description)),
    )
    columns["split"] = np.array(ROLES)[roles]
    columns |= latent_columns(model.latents)
    for name, values in zip(description.parameter_names, description.parameters.T, strict=True):
        columns[f"parameter_{name}" if name in columns else name] = values[columns["simulation"]]
    return pd.DataFrame({name: values[roles != UNUSED] for name, values in columns.items()})


def _write_model(model: ReducedModel, to: Path, uses: Iterable[str], **header: Any) -> None:
    """The files that it is loaded from, the description and the basis aside."""
    files.write(to / WEIGHTS, weights_file(model.learned, model.spec, model.cut))
    files.write(to / LATENTS, files.pack({"z": model.latents}))
    files.copy(model.origin.files / DETAILS, to / DETAILS)
    for use in uses:
        if fitted := model.fitted(use):
            files.write(to / use_file(use, model.cut), files.pack(fitted))
    header = {"format_version": FORMAT_VERSION, **header, "run": model.origin.row()}
    files.write_json(to / HEADER, header)


def _write_companions(model: ReducedModel, to: Path) -> None:
    """The model that predicts for it, the POD that `evaluate` compares with, and their modes."""
    models: list[Model] = [model]
    if model.predicting is not model:
        _write_model(model.predicting, to / PREDICTOR, [PREDICTION])
        models.append(model.predicting)
    if pod := model.pod:
        files.write(to / POD / WEIGHTS, weights_file(pod.learned, pod.spec))
        models.append(pod)
    if ranks := [each.spec.architecture.rank for each in models if each.spec.basis]:
        basis = Basis.open(model.origin.basis)
        np.save((to / BASIS).with_suffix(".npy"), basis.modes[: max(ranks)])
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
    chosen, predictor = choose(study, run_id, latents)
    to = Path(to).absolute()
    if to.exists() and (to.is_file() or any(to.iterdir())):
        raise InputError(f"{to} exists and is not empty. Give a new folder.")
    for module in ("onnx", "onnxscript", "pyvista"):
        require(module, "export")
    model = open_model(chosen, predictor, tuned=False, trust=trust)
    description, settings = model.description, chosen.settings
    kept = {"data": layout_of(settings), "forecast": settings.get("forecast")}
    to.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=to.parent, prefix=".export") as scratch:
        draft = Path(scratch) / "model"
        description.save(draft)
        _write_model(model, draft, [PREDICTION, FORECAST], study=settings["name"], settings=kept)
        _write_companions(model, draft)
        _latent_table(model).to_parquet(draft / "latents.parquet")
        if not why_no_spectra(description, settings, model.spec.model):
            spectra = spectra_of_latents(description, model.latents)
            spectra.table().to_csv(draft / "spectra.csv", index=False)
        write_modes(Explorer(model, Reference.load(chosen.folder)), draft)
        write_onnx(model, draft)
        draft.replace(to)
    return to
