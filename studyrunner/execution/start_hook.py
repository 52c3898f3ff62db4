"""Shortens the start of Ray's Python processes, most of which is imports.

A copy of this file is their `sitecustomize`, so it runs first and may import only Python's own
modules. Nothing depends on it: if Ray renames a helper, that helper just runs again.
"""

import gc
import importlib
import os
import sys

SKIPPED = "STUDYRUNNER_SKIPPED_HELPERS"  # the variable that lists their scripts, with spaces


def _is_skipped_helper() -> bool:
    folder, script = os.path.split(sys.argv[0])
    return script in os.environ.get(SKIPPED, "").split() and "ray" in folder.split(os.sep)


def _run_sites_own_hook() -> None:
    """The `sitecustomize` that this one hides, if there is one."""
    sys.path.remove(os.path.dirname(__file__))
    own = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    if _is_skipped_helper():
        os._exit(0)
    gc.set_threshold(100_000)  # or the collector takes a quarter of the time that imports do
    _run_sites_own_hook()
