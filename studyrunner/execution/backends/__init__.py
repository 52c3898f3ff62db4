"""The places where a study can run. A new one is a module here, and a line in `BACKENDS`."""

import json
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from studyrunner.core.errors import InputError
from studyrunner.execution.backends import kuberay, local, ray, slurm
from studyrunner.execution.backends.backend import Backend
from studyrunner.execution.backends.batch import BatchScheduler, QueuedJob
from studyrunner.settings.base import Name
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.document import Document
from studyrunner.store.folder import StudyFolder

# By the cluster file's `kind`.
BACKENDS: dict[str, type[Backend[Any]]] = {
    "local": local.Local,
    "ray": ray.AttachedRay,
    "slurm": slurm.Slurm,
    "kuberay": kuberay.KubeRay,
}


def of(cluster: Cluster) -> Backend[Any]:
    return BACKENDS[cluster.kind].for_cluster(cluster)


def read(document: Document) -> Cluster:
    """A cluster file, as its back end's settings. Refuses a `per_run` that its nodes lack."""
    values = file_model().from_document(document).plain()
    with document.blamed():
        _check_own_keys(values)
        cluster = BACKENDS[values["kind"]].settings.model_validate(values)
        of(cluster).check_request()
    return cluster


def from_json(text: str) -> Backend[Any]:
    """The back end of settings that another process has checked, and sent by `Cluster.as_json`."""
    values = json.loads(text)
    return of(BACKENDS[values["kind"]].settings.model_validate(values))


def queued_job(folder: StudyFolder) -> QueuedJob | None:
    """The study's job, if it is waiting or running under any batch scheduler."""
    for kind, backend in BACKENDS.items():
        if issubclass(backend, BatchScheduler) and (job := backend.queued_job(folder, kind)):
            return job
    return None


@cache
def file_model() -> type[Cluster]:
    """What a cluster file may hold: the common keys, and every back end's own as optional ones."""
    kinds: Any = Literal[tuple(BACKENDS)]
    keys: dict[str, Any] = {"kind": (Annotated[kinds, Name], "local")}
    for backend in BACKENDS.values():
        for name, own in backend.own_keys().items():
            optional = own.rebuild_annotation() | None
            keys[name] = (optional, Field(None, description=own.description))
    return create_model("Cluster", __base__=Cluster, **keys)


def _check_own_keys(values: dict[str, Any]) -> None:
    kind = values["kind"]
    own_keys = BACKENDS[kind].own_keys()
    for owner, backend in BACKENDS.items():
        for name, key in backend.own_keys().items():
            if owner == kind and key.is_required() and name not in values:
                raise InputError(f"a {kind} cluster needs '{name}'. Add it.", ("kind",))
            if name in values and name not in own_keys:
                remedy = backend.misplaced_key_remedy
                raise InputError(f"this belongs to 'kind: {owner}'. {remedy}", (name,))
