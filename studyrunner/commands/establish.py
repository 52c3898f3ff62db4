"""Creates a study folder, or checks that an existing one can take the study."""

import os
import platform
import shutil
import socket
import sys
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.commands import repair
from studyrunner.core import files, machine, own_code
from studyrunner.core.errors import InputError, warn
from studyrunner.data import series
from studyrunner.data.description import VALIDATION, Description
from studyrunner.data.snapshots import Snapshots
from studyrunner.search.space import TRAINING_KEYS, Space
from studyrunner.settings.document import dump
from studyrunner.store import format_1
from studyrunner.store.folder import (
    BASELINE_ERRORS,
    BASELINES,
    FORMAT_VERSION,
    MANIFEST,
    REFERENCE,
    StudyFolder,
)

_REFERENCE_FRAMES, _REFERENCE_VALUES = 36, 8_000_000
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


def check_same_data(folder: StudyFolder, about: Description) -> None:
    if folder.manifest["fingerprint"] != about.fingerprint:
        problem = f"the numbers or their split differ from those in {folder.path}. {_ELSEWHERE}"
        raise InputError(problem, ("data",))


def has_runs(folder: StudyFolder) -> bool:
    """Whether any training has left something that later runs would be compared with."""
    rows = map(folder.read_result, folder.run_ids())
    saved = any(folder.path.glob("checkpoints/p*"))
    return saved or any(row and row["status"] != "failed" for row in rows)


def check_extends(folder: StudyFolder, space: Space, about: Description) -> None:
    """Refuse a change that would make the folder's runs incomparable with new ones."""
    old, new = folder.study.plain(), space.study.plain()

    def refuse(section: str, name: str) -> InputError:
        was, now = (values[section].get(name, "the default") for values in (old, new))
        problem = f"this is now {now}, but {folder.path} was made with {was}. {_ELSEWHERE}"
        return InputError(problem, (section, name))

    if folder.manifest["fingerprint"] != about.fingerprint:
        for name in old["data"] | new["data"]:
            if old["data"].get(name) != new["data"].get(name):
                raise refuse("data", name)
    check_same_data(folder, about)
    if folder.manifest["fields"] != about.fields:
        raise InputError(
            f"the fields were called {folder.manifest['fields']}. {_ELSEWHERE}", ("data", "fields")
        )
    if folder.manifest["network"] != str(space.network) or old["network"] != new["network"]:
        was = f"{old['network']} ({folder.manifest['network']})"
        raise InputError(f"{folder.path} was made with {was}. {_ELSEWHERE}", ("network",))
    for name in old["training"] | new["training"]:
        if name not in TRAINING_KEYS and old["training"].get(name) != new["training"].get(name):
            raise refuse("training", name)
    before = Space(folder.study, about, format_1.kept_epochs(folder))
    for name in TRAINING_KEYS:  # these may gain values, as any searched setting may
        if old["training"].get(name) != new["training"].get(name):
            earlier = [value for own in before.models.values() for value in own[name].bounds]
            if name == "epochs":  # defaults differ from point to point
                earlier += [point[name] for point in before.largest()[len(before.starts) :]]
            if not all(
                any(value in own[name] for own in space.models.values()) for value in earlier
            ):
                raise refuse("training", name)


def _reference(snapshots: Snapshots) -> dict[str, Any]:
    """Held-out snapshots for the report's pictures: a simulation, or part of a series."""
    about = snapshots.description
    simulation = about.simulations(VALIDATION)[0]
    members = series.members(about, simulation)
    members = members[about.role[members] == VALIDATION]
    count = min(len(members), _REFERENCE_FRAMES, max(3, _REFERENCE_VALUES // about.mean.size))
    whole = np.linspace(0, len(members) - 1, count).round().astype(int)
    chosen = members[whole] if about.simulation.any() else members[:count]
    return {"indices": chosen, "values": snapshots.samples.values[chosen]}


def _provenance() -> dict[str, Any]:
    return {
        "time": time.strftime("%Y-%m-%d %H:%M:%S %z"),
        "host": socket.gethostname(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        "cpus": machine.cpus(),
        "memory": machine.memory(),
        "packages": {name: version(name) for name in _PACKAGES},
    }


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
    about, known = snapshots.description, folder.exists
    if folder.has_damaged_manifest:
        warn(f"{folder.path / MANIFEST} is damaged, and is rebuilt without its earlier launches.")
        folder.manifest, known = repair.rebuilt_manifest(folder), True
    resumed = known and has_runs(folder)
    if resumed:
        check_extends(folder, space, about)
    elif known and folder.manifest["study"] != space.study.plain():
        for name in ("points", "runs"):  # nothing has been trained, so anything may change
            shutil.rmtree(folder.path / name, ignore_errors=True)
        for name in ("runs.parquet", BASELINES, BASELINE_ERRORS):
            (folder.path / name).unlink(missing_ok=True)
    for partial in folder.path.rglob(f".*{files.PARTIAL}"):
        partial.unlink()
    if known:
        repair.repair(folder)
    kept_epochs = format_1.kept_epochs(folder) if known and folder.points() else {}
    space = space.keeping(kept_epochs)
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "first_format": folder.first_format if resumed else FORMAT_VERSION,
        "kept_epochs": kept_epochs,
        "study": space.study.plain(),
        "objectives": space.objectives,
        "planned_points": space.planned([record["point"] for record in folder.points()]),
        "network": str(space.network),
        "fields": about.fields,
        "fingerprint": about.fingerprint,
        "cache": snapshots.folder.name,
        "code_folder": _importable(code_folder),
        "quick": shrunk,
        "launches": [*(folder.manifest["launches"] if resumed else ()), _provenance()],
    }
    files.write_json(folder.path / MANIFEST, manifest)
    files.write(folder.path / "study.yaml", dump(manifest["study"]))
    about.save(folder.data)
    files.write(folder.path / REFERENCE, files.pack(_reference(snapshots)))
    return StudyFolder.open(folder.path)
