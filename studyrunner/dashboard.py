"""`dashboard`: optuna-dashboard on a study, on loopback."""

import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from studyrunner.errors import InputError, require
from studyrunner.folder import StudyFolder


class _Quiet(WSGIRequestHandler):
    timeout = 2  # a browser's idle spare connection must not hold up the others

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Viewer:
    """Serves a copy of the journal, so that no click can change the study, and follows it."""

    def __init__(self, journal: Path, copy: Path) -> None:
        self._journal, self._copy = journal, copy
        self._module = require("optuna_dashboard", "dashboard")
        self._seen: tuple[int, int] | None = None

    def __call__(self, request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        # Other names would be a web page's attempt to read it through DNS rebinding.
        if request.get("HTTP_HOST", "").rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
            respond("403 Forbidden", [])
            return []
        stat = self._journal.stat()
        if self._seen != (stat.st_ino, stat.st_size):
            self._seen = stat.st_ino, stat.st_size
            shutil.copyfile(self._journal, self._copy)
            self._app = self._module.wsgi(JournalStorage(JournalFileBackend(str(self._copy))))
        answer: Iterable[bytes] = self._app(request, respond)
        return answer


def serve(study: str | Path, port: int, announce: Callable[[str], None]) -> None:
    folder = StudyFolder.open(study)
    if not folder.journal.exists():
        raise InputError(
            f"{folder.path} has no Optuna journal yet. It appears when the study starts."
        )
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        viewer = _Viewer(folder.journal, Path(scratch) / "journal")
        try:
            server = make_server("127.0.0.1", port, viewer, handler_class=_Quiet)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"cannot listen on port {port} ({error}). Give another --port."
            ) from error
        with server:
            announce(
                f"optuna-dashboard at http://127.0.0.1:{server.server_port}/ (Ctrl-C stops it)"
            )
            server.serve_forever()
