"""`dashboard`: optuna-dashboard on a study, on loopback."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

import optuna

from studyrunner.core.errors import InputError, require
from studyrunner.search.journal import Journal
from studyrunner.search.space import Space
from studyrunner.search.standing import Standing, by_point, has_newer_runs
from studyrunner.store.folder import StudyFolder
from studyrunner.store.runs import RunTable


class _Quiet(WSGIRequestHandler):
    timeout = 2  # a browser's idle spare connection must not hold up the others

    def log_message(self, format: str, *args: Any) -> None:
        pass


def trials_of(folder: StudyFolder) -> optuna.storages.InMemoryStorage:
    """The folder's points as Optuna trials, as far as their runs have ended."""
    space = Space.of(folder)
    journal = Journal(space, storage := optuna.storages.InMemoryStorage())
    runs = RunTable(folder).results.values()
    results, extended = by_point(runs), has_newer_runs(runs)
    for record in folder.points():
        if own := results.get(record.number):
            aligned, standing = any(run.aligned for run in own), Standing.of(own, space.objectives)
            owed = record.promoted is not False and len(own) < space.study.search.seeds
            if owed and not aligned:
                continue  # its further seeds are under way
            counts = not (aligned and extended)
            journal.settle(record.number, record.point, standing, aligned=aligned, counts=counts)
    return storage


class _Viewer:
    """Serves a copy of the study, so that no click can change it, and follows its runs."""

    def __init__(self, path: Path) -> None:
        self._path, self._module = path, require("optuna_dashboard", "dashboard")
        self._load()

    def _stamp(self) -> int:
        table = self._path / "runs.parquet"
        return table.stat().st_mtime_ns if table.exists() else 0

    def _load(self) -> None:
        self._seen = self._stamp()
        self._app = self._module.wsgi(trials_of(StudyFolder.open(self._path)))

    def __call__(self, request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        # Other names would be a web page's attempt to read it through DNS rebinding.
        if request.get("HTTP_HOST", "").rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
            respond("403 Forbidden", [])
            return []
        if self._seen != self._stamp():
            self._load()
        answer: Iterable[bytes] = self._app(request, respond)
        return answer


def serve(study: str | Path, port: int, announce: Callable[[str], None]) -> None:
    viewer = _Viewer(Path(study))
    try:
        server = make_server("127.0.0.1", port, viewer, handler_class=_Quiet)
    except (OSError, OverflowError) as error:
        raise InputError(f"cannot listen on port {port} ({error}). Give another --port.") from error
    with server:
        announce(f"optuna-dashboard at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops it)")
        server.serve_forever()
