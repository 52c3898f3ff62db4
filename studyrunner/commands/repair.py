"""Before a launch goes on in a folder: rebuilds damaged files, or has their runs trained again.

What every launch writes anew anyway (the tables, the journal, data/) needs no repair here.
"""

import shutil
from pathlib import Path

from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError, InputError, warn
from studyrunner.data.description import Description
from studyrunner.search.space import Space
from studyrunner.settings.document import Document
from studyrunner.settings.study import Study
from studyrunner.store import weights
from studyrunner.store.folder import (
    DETAILS,
    FORMAT_VERSION,
    LATENTS,
    MANIFEST,
    TEST_ERRORS,
    TEST_SCORES,
    WEIGHTS,
    StudyFolder,
)
from studyrunner.store.manifest import Manifest

_READERS = {"result.json": files.read_json, WEIGHTS: weights.read_header}


def _first_damaged(run: Path) -> Path | None:
    """A file that is absent may have been deleted to make room, and does not count."""
    for name in ("result.json", WEIGHTS, DETAILS, LATENTS):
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
            stale = [folder.preview(run_id), folder.path / "runs.parquet"]
            for other in (*stale, folder.path / TEST_SCORES, folder.path / TEST_ERRORS):
                other.unlink(missing_ok=True)
            shutil.rmtree(folder.run(run_id))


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
    space = Space(study, description)
    return Manifest(
        format_version=oldest,
        first_format=oldest,
        study=study.plain(),
        objectives=space.objectives,
        planned_points=len(folder.point_files()),
        network=str(space.network),
        fields=description.fields,
        fingerprint=description.fingerprint,
    )
