"""Creates a study folder, or checks that an existing one can take the study."""

import os
import platform
import shutil
import socket
import sys
import time
from importlib.metadata import version
from pathlib import Path

from studyrunner.commands import repair
from studyrunner.commands.reference import Reference
from studyrunner.core import files, machine, own_code
from studyrunner.core.errors import InputError, warn
from studyrunner.core.families import POD
from studyrunner.data.basis import cached_stem, copy_basis
from studyrunner.data.description import Description
from studyrunner.data.reading.files import matches_any
from studyrunner.data.snapshots import Snapshots
from studyrunner.search.older_epochs import kept_epochs
from studyrunner.search.space import Space
from studyrunner.settings.data import Data
from studyrunner.settings.document import dump
from studyrunner.settings.study import TRAINING_KEYS, Study
from studyrunner.store.folder import (
    BASELINE_ERRORS,
    BASELINES,
    FORMAT_VERSION,
    MANIFEST,
    StudyFolder,
)
from studyrunner.store.manifest import Launch, Manifest
from studyrunner.store.results import Status

_PACKAGES = ("studyrunner", "torch", "ray", "optuna", "numpy", "pandas")
_ELSEWHERE = "Runs made before and after would not be comparable. Undo it, or give another --out."


def check_is_ours(folder: StudyFolder) -> None:
    if folder.exists:
        StudyFolder.open(folder.path)
    elif folder.has_damaged_manifest:
        repair.rebuilt_manifest(folder)
    elif folder.path.is_file() or (
        folder.path.exists()
        and any(not n.startswith((".lock", f".{MANIFEST}")) for n in os.listdir(folder.path))
    ):
        raise InputError(f"{folder.path} exists and is no study folder. Give another --out.")


def check_same_data(folder: StudyFolder, description: Description) -> None:
    if folder.manifest.fingerprint != description.fingerprint:
        problem = f"the numbers or their split differ from those in {folder.path}. {_ELSEWHERE}"
        raise InputError(problem, ("data",))


def with_moved_data(study: Study, folder: StudyFolder) -> Study:
    """For a study file that lies in its study folder: finds data that was moved along with it."""
    if not folder.exists:
        return study
    manifest, here = folder.manifest, Path(os.path.abspath(folder.path))
    # Older folders know only where their study file was, which is most often above them.
    moves = [(manifest.location, here), *((manifest.code_folder, up) for up in here.parents[:3])]
    values = study.data.plain()
    for key, path in study.data.paths().items():
        moved = (os.path.normpath(new / os.path.relpath(path, old)) for old, new in moves if old)
        found = next((own for own in (path, *moved) if matches_any(own)), path)
        if found != path:
            warn(f"{path} has moved with the study, and is now {found}.")
            section = values if len(key) == 1 else values[key[0]]
            section[key[-1]] = found
    return study.model_copy(update={"data": Data.model_validate(values)})


def has_runs(folder: StudyFolder) -> bool:
    """Whether any training has left something that later runs would be compared with."""
    results = map(folder.read_result, folder.run_ids())
    saved = any(folder.path.glob("checkpoints/p*"))
    return saved or any(result and result.status != Status.FAILED for result in results)


def check_extends(folder: StudyFolder, space: Space, description: Description) -> None:
    """Refuse a change that would make the folder's runs incomparable with new ones."""
    old, new = folder.study.plain(), space.study.plain()

    def refuse(section: str, name: str) -> InputError:
        was, now = (values[section].get(name, "the default") for values in (old, new))
        problem = f"this is now {now}, but {folder.path} was made with {was}. {_ELSEWHERE}"
        return InputError(problem, (section, name))

    if folder.manifest.fingerprint != description.fingerprint:
        for name in old["data"] | new["data"]:
            if old["data"].get(name) != new["data"].get(name):
                raise refuse("data", name)
    check_same_data(folder, description)
    if folder.manifest.fields != description.fields:
        raise InputError(
            f"the fields were called {folder.manifest.fields}. {_ELSEWHERE}", ("data", "fields")
        )
    for name in old["training"] | new["training"]:
        if name not in TRAINING_KEYS and old["training"].get(name) != new["training"].get(name):
            raise refuse("training", name)
    before = Space(
        folder.study,
        description,
        basis=folder.manifest.basis,
        older_epochs=kept_epochs(folder),
        own_batch_margins=folder.manifest.own_batch_margins,
    )
    if not set(before.networks) <= set(space.networks):
        problem = f"{folder.path} was made with {before.networks}. {_ELSEWHERE}"
        raise InputError(problem, ("network",))
    for name in TRAINING_KEYS:
        changed = old["training"].get(name) != new["training"].get(name)
        if changed and not _keeps_values(before, space, name):
            raise refuse("training", name)


def _keeps_values(before: Space, now: Space, name: str) -> bool:
    """A setting of training may gain values, as any searched setting may, but lose none."""
    stated = [own[name] for own in now.models.values() if name in own]
    defaults = {point.settings.get(name) for point in now.bounding()}
    earlier = {point.settings.get(name) for point in before.bounding()}
    return all(
        value in defaults or (value is not None and any(value in values for values in stated))
        for value in earlier
    )


def share_basis(folder: StudyFolder, snapshots: Snapshots) -> None:
    """Workers find the folder's basis beside the snapshots, in a cache that may be a new one."""
    if basis := folder.manifest.basis:
        copy_basis(basis, folder.basis, cached_stem(snapshots.folder, basis.digest))


def _this_launch() -> Launch:
    return Launch(
        time=time.strftime("%Y-%m-%d %H:%M:%S %z"),
        host=socket.gethostname(),
        platform=platform.platform(),
        python=platform.python_version(),
        cpus=machine.cpus(),
        memory=machine.memory(),
        packages={name: version(name) for name in _PACKAGES},
    )


def _importable(code_folder: Path) -> str:
    """What a batch job puts on its import path: a study folder only if this launch did so."""
    refused = own_code.enclosing_study(code_folder) and str(code_folder) not in sys.path
    return os.devnull if refused else str(code_folder)


def establish(
    folder: StudyFolder,
    space: Space,
    snapshots: Snapshots,
    code_folder: Path,
    shrunk: list[str] | None,
) -> StudyFolder:
    """Write the study into the folder, whose lock is held."""
    description, known = snapshots.description, folder.exists
    if folder.has_damaged_manifest:
        warn(f"{folder.path / MANIFEST} is damaged, and is rebuilt without its earlier launches.")
        folder.manifest, known = repair.rebuilt_manifest(folder), True
    resumed = known and has_runs(folder)
    if resumed:
        check_extends(folder, space, description)
    elif known and (folder.manifest.study != space.study.plain() or folder.manifest.unstated):
        # Nothing has been trained, so anything may change.
        for name in ("points", "runs", "previews", f"data/{POD}"):
            shutil.rmtree(folder.path / name, ignore_errors=True)
        for name in ("runs.parquet", BASELINES, BASELINE_ERRORS):
            (folder.path / name).unlink(missing_ok=True)
    for partial in folder.path.rglob(f".*{files.PARTIAL}"):
        partial.unlink()
    if known:
        repair.repair(folder)
    older_epochs = kept_epochs(folder) if known and folder.points() else {}
    space = space.changed(older_epochs=older_epochs)
    basis = space.networks.basis
    if basis:
        copy_basis(basis, cached_stem(snapshots.folder, basis.digest), folder.basis)
    if resumed and folder.manifest.basis not in (None, basis):
        repair.retrain_modal_runs(folder)
    manifest = Manifest(
        format_version=FORMAT_VERSION,
        first_format=folder.manifest.first_format if resumed else FORMAT_VERSION,
        study=space.study.plain(),
        objectives=space.objectives,
        planned_points=space.planned([record.point for record in folder.points()]),
        network=str(space.networks),
        fields=description.fields,
        fingerprint=description.fingerprint,
        cache=snapshots.folder.name,
        code_folder=_importable(code_folder),
        location=os.path.abspath(folder.path),
        quick=shrunk,
        most_latents=max([space.sizes.bounds[1], *(p.latent_dim for p in space.starts)]),
        basis=basis,
        unstated=folder.manifest.unstated if resumed else {},
        kept_epochs=older_epochs,
        own_batch_margins=space.own_batch_margins,
        launches=[*(folder.manifest.launches if resumed else ()), _this_launch()],
    )
    files.write_json(folder.path / MANIFEST, manifest.plain())
    files.write(folder.path / "study.yaml", dump(manifest.study))
    description.save(folder.data)
    Reference.of(snapshots).save(folder)
    return StudyFolder.open(folder.path)
