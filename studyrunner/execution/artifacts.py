"""How workers reach the study folder and the data: directly, or through an actor beside them."""

import shutil
from pathlib import Path
from typing import Any

import ray

from studyrunner.core import files, locks, machine
from studyrunner.data.basis import SUFFIXES, cached_stem
from studyrunner.data.snapshots import FILES, Snapshots
from studyrunner.store.folder import StudyFolder
from studyrunner.store.results import RunResult

_CHUNK = 32 << 20


class ArtifactStore:
    def __init__(self, study: Path, data: Path, checkpoint_disk: int) -> None:
        self._folder, self._data, self._budget = StudyFolder(study), data, checkpoint_disk

    def data_sizes(self) -> dict[str, int]:
        return {name: (self._data / name).stat().st_size for name in FILES}

    def basis_sizes(self) -> dict[str, int]:
        """Of the files of the study's POD basis, if its runs need one."""
        basis = self._folder.manifest.basis
        paths = (
            [cached_stem(self._data, basis.digest).with_suffix(s) for s in SUFFIXES]
            if basis
            else []
        )
        return {path.name: path.stat().st_size for path in paths}

    def read_data(self, name: str, start: int) -> bytes:
        with (self._data / name).open("rb") as file:
            file.seek(start)
            return file.read(_CHUNK)

    def load_checkpoint(self, run_id: str) -> bytes | None:
        path = self._folder.checkpoint(run_id)
        return path.read_bytes() if path.exists() else None

    def save_checkpoint(self, run_id: str, content: bytes) -> bool:
        """False if it would pass the bound; the run's earlier checkpoint then stays."""
        path = self._folder.checkpoint(run_id)
        path.parent.mkdir(exist_ok=True)
        with locks.exclusive(path.with_name(".lock")):
            others = [other for other in path.parent.glob("p*") if other != path]
            if len(content) + sum(map(_size, others)) > self._budget:
                return False
            files.write(path, content)
        return True

    def save_run(self, run_id: str, contents: dict[str, bytes], result: RunResult) -> None:
        """A run that has ended keeps its files, even if a lost worker turns up with others."""
        if self._folder.read_result(run_id) is None:
            for name, content in contents.items():
                files.write(self._folder.run(run_id) / name, content)
            self._folder.save_result(result)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:  # a checkpoint goes when its run ends
        return 0


class RemoteArtifactStore:
    """A store on the driver's node, with the same methods."""

    def __init__(self, study: Path, data: Path, checkpoint_disk: int) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(ArtifactStore)
        self._actor = actor.options(
            num_cpus=0,
            max_concurrency=4,
            max_restarts=-1,
            max_task_retries=3,
            scheduling_strategy=here,
        ).remote(study, data, checkpoint_disk)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments: Any) -> Any:
            try:
                return ray.get(getattr(self._actor, name).remote(*arguments))
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None

        return call


def local_data(artifacts: ArtifactStore, original: Path) -> Snapshots:
    """The data on this node: the driver's own copy if it is in sight, else fetched once."""
    basis = artifacts.basis_sizes()
    if Snapshots.exist(original) and not _lacking(original, basis):
        return Snapshots.open(original)
    folder = machine.cache_folder() / original.name
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with locks.exclusive(folder.with_suffix(".lock")):
        if not Snapshots.exist(folder):
            shutil.rmtree(folder)
            folder.mkdir(mode=0o700)
            _fetch(artifacts, artifacts.data_sizes(), folder)
        _fetch(artifacts, _lacking(folder, basis), folder)
    return Snapshots.open(folder)


def _lacking(folder: Path, sizes: dict[str, int]) -> dict[str, int]:
    return {name: size for name, size in sizes.items() if _size(folder / name) != size}


def _fetch(artifacts: ArtifactStore, sizes: dict[str, int], folder: Path) -> None:
    machine.check_disk(folder, sum(sizes.values()), "the data", machine.MOVE_CACHE)
    for name, size in sizes.items():
        with files.drafted(folder / name) as partial, partial.open("wb") as file:
            for start in range(0, size, _CHUNK):
                file.write(artifacts.read_data(name, start))
