"""Before a launch goes on in a folder: rebuilds damaged files, or has their runs trained again.

What every launch writes anew anyway (the tables, the journal, data/) needs no repair here.
"""

import shutil
from pathlib import Path

from studyrunner.core import files
from studyrunner.core.architecture import MODAL
from studyrunner.core.errors import DamagedFileError, InputError, warn
from studyrunner.core.uses import PREDICTION, use_file
from studyrunner.data.basis import summary_at
from studyrunner.data.description import Description
from studyrunner.search.networks import layers_for, needs_basis
from studyrunner.search.space import Space
from studyrunner.settings.document import Document
from studyrunner.settings.study import Study
from studyrunner.store import weights
from studyrunner.store.folder import (
    DETAILS,
    FORMAT_VERSION,
    LATENTS,
    MANIFEST,
    WEIGHTS,
    StudyFolder,
)
from studyrunner.store.manifest import Manifest, from_format_1

_READERS = {"result.json": files.read_json, WEIGHTS: weights.read_header}


def _first_damaged(run: Path) -> Path | None:
    """A file that is absent may have been deleted to make room, and does not count."""
    for name in ("result.json", WEIGHTS, DETAILS, LATENTS, use_file(PREDICTION)):
        try:
            _READERS.get(name, files.check_arrays)(run / name)
        except DamagedFileError as error:
            if error.existed:
                return error.path
    return None


def repair(folder: StudyFolder) -> None:
    """The folder's lock is held."""
    _save_rebuilt_points(folder)
    for run_id in folder.run_ids():
        if path := _first_damaged(folder.run(run_id)):
            warn(f"{path} is damaged, so its run is trained again.")
            _forget(folder, run_id)


def _forget(folder: StudyFolder, run_id: str) -> None:
    folder.forget_summaries()
    for path in (folder.preview(run_id), *folder.path.glob(f"previews/{run_id}-k*.npz")):
        path.unlink(missing_ok=True)
    shutil.rmtree(folder.run(run_id), ignore_errors=True)


def retrain_modal_runs(folder: StudyFolder) -> None:
    """For when their basis was lost, and came out otherwise when it was made again."""
    warn(f"{folder.basis}.npy had to be made anew, so the modal runs are trained again.")
    for record in folder.points():
        if record.point.network == MODAL:
            for checkpoint in folder.path.glob(f"checkpoints/p{record.number:04d}-*"):
                checkpoint.unlink()
            for run in folder.path.glob(f"runs/p{record.number:04d}-*"):
                _forget(folder, run.name)


def _save_rebuilt_points(folder: StudyFolder) -> None:
    for number, path in folder.point_files().items():
        try:
            files.read_json(path)
        except DamagedFileError:
            if record := folder.rebuilt_point(number):
                warn(f"{path} is damaged, and is rebuilt from its runs.")
                folder.save_point(record)
            else:
                warn(f"{path} is damaged, and has no run to rebuild it from. It is drawn anew.")
                path.unlink()
                for checkpoint in folder.path.glob(f"checkpoints/p{number:04d}-*"):
                    checkpoint.unlink()


def rebuilt_manifest(folder: StudyFolder) -> Manifest:
    """What a launch needs of a damaged study.json, from the folder's other files."""
    try:
        study = Study.from_document(Document.read(folder.path / "study.yaml"))
        description = Description.load(folder.data)
    except (InputError, OSError) as error:
        remedy = f"It cannot be rebuilt ({error}). Restore it, or give another --out."
        raise DamagedFileError(folder.path / MANIFEST, remedy) from error
    results = filter(None, map(folder.read_result, folder.run_ids()))
    oldest = min((result.format_version or 1 for result in results), default=FORMAT_VERSION)
    unstated: dict[str, str] = {}
    if oldest == 1 and not isinstance(study.network, list):
        layers = layers_for(study.network, description.shape, grid=description.geometry.is_grid)
        values, unstated = from_format_1(study.plain(), str(layers))
        study = Study.model_validate(values)
    basis = summary_at(folder.basis) if needs_basis(study) else None
    space = Space(study, description, basis=basis)
    return Manifest(
        format_version=oldest,
        first_format=oldest,
        study=study.plain(),
        objectives=space.objectives,
        planned_points=len(folder.point_files()),
        network=str(space.networks),
        basis=basis,
        unstated=unstated,
        fields=description.fields,
        fingerprint=description.fingerprint,
    )
