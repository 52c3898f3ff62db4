"""Reads and checks everything that a launch is given, before anything starts."""

import pkgutil
import re
import sys
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from studyrunner.baselines.basis import find_basis
from studyrunner.commands import quick
from studyrunner.commands.console import Console
from studyrunner.commands.establish import has_runs
from studyrunner.core import own_code
from studyrunner.core.architecture import AUTO, CONVOLUTIONAL
from studyrunner.core.errors import DamagedFileError, InputError, Key
from studyrunner.core.families import is_custom
from studyrunner.core.recipes import RunSpec
from studyrunner.data.basis import BasisSummary, summary_at
from studyrunner.data.cache import prepare
from studyrunner.data.description import ROLES, TEST, TRAINING, VALIDATION, Description
from studyrunner.data.formats import memory
from studyrunner.data.guessing import guess
from studyrunner.data.snapshots import Snapshots
from studyrunner.execution import backends, capacity
from studyrunner.models.penalties import Penalty
from studyrunner.search.batch_limits import batch_margins, check_stated_batch
from studyrunner.search.dimension import bounds_of
from studyrunner.search.networks import needs_basis, own_networks
from studyrunner.search.space import Space
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.data import Simulations
from studyrunner.settings.document import Document, find
from studyrunner.settings.study import Study
from studyrunner.store.folder import StudyFolder

Settings = str | Path | Mapping[str, Any]


def _document(settings: Settings, bundle: str) -> Document:
    if isinstance(settings, Mapping):
        return Document("settings", deepcopy(dict(settings)), Path.cwd())
    return Document.read(find(settings, bundle))


def read_cluster(settings: Settings | None) -> Cluster:
    return backends.read(_document(settings or {}, "clusters"))


def read_study(
    settings: Settings, overrides: Sequence[str], data: Any = None
) -> tuple[Study, Document]:
    document = _document(settings, "search_spaces")
    if data is not None:
        stated = document.values.get("data") or {}
        guessed = guess(memory.wrap(data)).settings
        guessed = {"fields": guessed["fields"]} if "axes" in stated else guessed
        document.values["data"] = guessed | stated | {"path": memory.IN_MEMORY}
    for assignment in overrides:
        document.override(assignment)
    study = Study.from_document(document)
    study.name = study.name or ("study" if isinstance(settings, Mapping) else Path(settings).stem)
    return study, document


def default_folder(study: Study, *, shrunk: bool) -> Path:
    name = re.sub(r"[^\w.+-]+", "_", str(study.name)).strip("._") or "study"
    return Path("studies") / (f"{name}-quick" if shrunk else name)


@dataclass(frozen=True)
class Plan:
    space: Space
    snapshots: Snapshots
    shrunk: list[str] | None  # what --quick changed

    @property
    def largest(self) -> list[RunSpec]:
        return [self.space.run_spec(point, 0) for point in self.space.largest()]

    @property
    def memory_per_run(self) -> int:
        count = len(self.snapshots.description.indices(TRAINING))
        sized = (replace(spec, batch_size=min(spec.batch_size, count)) for spec in self.largest)
        return max(map(capacity.run_memory, sized), default=0)


def _import_own(name: str, folder: Path, key: Key, arguments: int = 3) -> Any:
    """`arguments` is how many it takes, if it is a function."""
    try:
        if name.startswith("__main__:"):
            raise ImportError("workers cannot import the script that launched them")
        named_by = own_code.enclosing_study(folder)
        places = own_code.admit(name, [folder, Path.cwd()], named_by=named_by, arguments=arguments)
        sys.path += [place for place in places if place not in sys.path]
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        problem = f"cannot import {name} ({error}). Put its module beside the study file."
        raise InputError(problem, key) from error
    except InputError as error:
        raise InputError(str(error), key) from None


def _check_own_code(study: Study, folder: Path) -> None:
    for name in filter(is_custom, study.search.models):
        found = _import_own(name, folder, key := ("search", "model", name))
        if not (isinstance(found, type) and issubclass(found, Penalty)):
            raise InputError(f"{name} is no subclass of studyrunner.Penalty. Make it one.", key)
    for name in own_networks(study):
        _import_own(name, folder, ("network",))
    for name in study.asked.own_metrics:
        setting = "metrics" if name in (study.search.metrics or ()) else "objectives"
        _import_own(name, folder, ("search", setting), arguments=2)


def _with_its_old_network(study: Study, folder: StudyFolder) -> Study:
    """What `auto` stood for in version 1 is now called `convolutional`."""
    if study.network == AUTO and folder.manifest.unstated.get("network") == CONVOLUTIONAL:
        return study.model_copy(update={"network": CONVOLUTIONAL})
    return study


def _with_its_old_split(study: Study, found: Description, folder: StudyFolder) -> Study | None:
    """Version 1 held out other simulations of parametric data, and a folder keeps its own."""
    if not found.parameter_names or folder.manifest.fingerprint == found.fingerprint:
        return None
    try:
        old, named = folder.description, {}
    except DamagedFileError:  # the study file inside the folder may still name them
        return None
    for role in (VALIDATION, TEST):
        held, stated = old.simulations(role), getattr(study.data, ROLES[role])
        if len(held) != len(found.simulations(role)):
            return None
        if len(held) and isinstance(stated, float | None):
            named[ROLES[role]] = Simulations(simulations=held.tolist())
    return study.model_copy(update={"data": study.data.model_copy(update=named)})


def _basis(study: Study, snapshots: Snapshots, resumed: StudyFolder | None) -> BasisSummary:
    """A folder keeps the basis that its runs were trained on."""
    kept = resumed.manifest.basis if resumed else None
    if resumed and kept and summary_at(resumed.basis) == kept:
        return kept
    starts = (start.latent_dim for start in study.search.start or () if start.latent_dim)
    largest = max(bounds_of(sizes)[1] for sizes in (study.search.latent_dim, *starts))
    return find_basis(snapshots, kept.modes if kept else largest, modal=True)


def make_plan(
    study: Study,
    document: Document,
    data: Any,
    *,
    shrink: bool,
    folder: StudyFolder | None = None,
    console: Console | None = None,
) -> Plan:
    """`folder` is where the study will go, which may hold some of its runs already."""
    arrays, console = None if data is None else memory.wrap(data), console or Console(quiet=True)
    resumed = folder if folder and folder.exists and has_runs(folder) else None
    study = _with_its_old_network(study, resumed) if resumed else study
    _check_own_code(study, document.folder)
    check_stated_batch(study)
    try:
        smaller = quick.with_less_data(study, arrays) if shrink else study
    except InputError as error:
        raise InputError(str(error), error.key or ("data", "path")) from None
    with console.working("Reading and standardising the data"):
        snapshots = prepare(smaller.data, arrays)
        if resumed and (kept := _with_its_old_split(smaller, snapshots.description, resumed)):
            smaller, snapshots = kept, prepare(kept.data, arrays)
    if study.asked.own_metrics:
        from studyrunner.training.uses.own_metrics import rehearse

        rehearse(study.asked.own_metrics, snapshots)
    with console.working("Finding the POD modes"):
        basis = _basis(study, snapshots, resumed) if needs_basis(study) else None
    margins = batch_margins(filter(is_custom, study.search.models))
    space = Space(smaller, snapshots.description, basis=basis, own_batch_margins=margins)
    shrunk = None
    if shrink:
        space, shrunk = quick.with_less_work(space, snapshots.description)
    space.planned()  # refuses a grid that cannot be listed
    return Plan(space, snapshots, shrunk)
