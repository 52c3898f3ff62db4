"""`dashboard`: optuna-dashboard on a study, on loopback."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from studyrunner.analysis.results import Results
from studyrunner.analysis.trials import optuna_study
from studyrunner.core.errors import InputError, require

_READ_ONLY = "this dashboard only shows the study, and would lose notes and changes."


class _Quiet(WSGIRequestHandler):
    timeout = 2  # a browser's idle spare connection must not hold up the others

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Viewer:
    """Serves a copy of the study, refuses every change to it, and follows its runs."""

    def __init__(self, path: Path) -> None:
        self._path, self._module = path, require("optuna_dashboard", "dashboard")
        self._load()

    def _stamp(self) -> int:
        table = self._path / "runs.parquet"
        return table.stat().st_mtime_ns if table.exists() else 0

    def _load(self) -> None:
        self._seen = self._stamp()
        self._app = self._module.wsgi(optuna_study(Results(self._path))[1])

    def __call__(self, request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        # Other names would be a web page's attempt to read it through DNS rebinding.
        if request.get("HTTP_HOST", "").rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
            respond("403 Forbidden", [])
            return []
        if request["REQUEST_METHOD"] not in ("GET", "HEAD"):
            respond("403 Forbidden", [("Content-Type", "application/json")])
            return [json.dumps({"reason": _READ_ONLY}).encode()]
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
