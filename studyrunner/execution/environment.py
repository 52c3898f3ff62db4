"""Ray's safe start-up: the environment of every Ray process that studyrunner starts.

Left alone, Ray asks cloud metadata services who it is, listens on every interface and runs code
for whoever connects. It reads the settings against that when it is imported, so Ray only ever runs
in child processes that get this environment.
"""

import contextlib
import os
import secrets
import shutil
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path

from studyrunner.core import machine
from studyrunner.core.errors import InputError
from studyrunner.execution import leftovers, start_hook

HOME = "STUDYRUNNER_RAY_HOME"
TOKEN = "RAY_AUTH_TOKEN"
_LONGEST_ROOT = 24  # Ray adds about 80 characters, and a socket's path holds 107

_TUNE = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # the study folder holds the state
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # the searcher limits them, as nodes come and go
    "RAY_AIR_NEW_OUTPUT": "0",
}


@contextlib.contextmanager
def private_home() -> Iterator[Path]:
    """A folder for Ray's sockets and logs, and for the file that stops its metadata requests."""
    root = _short_root()
    leftovers.clear_abandoned(root)
    home = Path(tempfile.mkdtemp(prefix=leftovers.PREFIX, dir=root))
    with leftovers.guarded(home):
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
        yield home


def _short_root() -> Path:
    for root in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"):
        if len(os.fsencode(root)) <= _LONGEST_ROOT and os.access(root, os.W_OK | os.X_OK):
            return Path(root)
    raise InputError(
        f"Ray's sockets need a folder with a short path, and /tmp cannot be written. Set TMPDIR to "
        f"a path of at most {_LONGEST_ROOT} characters."
    )


def _common(home: Path) -> dict[str, str]:
    return {
        HOME: str(home),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "STUDYRUNNER_CACHE": str(machine.cache_folder()),
        "no_proxy": "*",
    } | _TUNE


def for_new_cluster(home: Path, *, several_nodes: bool, token: str | None = None) -> dict[str, str]:
    """With one node, every port is on loopback. A token is always required."""
    token = token or secrets.token_hex(32)
    (home / "token").write_text(token)
    (home / "hook").mkdir(exist_ok=True)
    shutil.copy(start_hook.__file__, home / "hook" / "sitecustomize.py")
    import_path = [str(home / "hook"), *filter(None, [os.environ.get("PYTHONPATH")])]
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RAY_") and not name.lower().endswith("_proxy")
    }
    return (
        inherited
        | _common(home)
        | machine.granted_cards()
        | {
            "HOME": str(home),
            "PYTHONPATH": os.pathsep.join(import_path),
            "PYTHONUSERBASE": site.getuserbase(),  # which would otherwise move with HOME
            "RAY_TMPDIR": str(home),
            "TMPDIR": str(home),  # Python's multiprocessing puts sockets there
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1" if several_nodes else "0",
            "RAY_AUTH_MODE": "token",
            TOKEN: token,
            # Tune's actors never take the workers that Ray starts in advance.
            "RAY_prestart_worker_first_driver": "0",
            "RAY_enable_worker_prestart": "0",
            # Ray waits a whole second whenever a socket is not ready at the first try.
            "RAY_raylet_client_connect_timeout_milliseconds": "50",
            "RAY_raylet_client_num_connect_attempts": "600",
            # Ray's helpers would each start a thread per core. Runs set their own count.
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
    )


def for_existing_cluster(home: Path) -> dict[str, str]:
    """The cluster's owner chose its addresses and token; no daemon is started."""
    return dict(os.environ) | _common(home)
