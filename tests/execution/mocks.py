"""Changes how Python behaves in a command and in all the processes that it starts."""

import os

_NO_FLOCK = """
import fcntl, os
real_flock = fcntl.flock
def flock(file, operation):
    descriptor = file if isinstance(file, int) else file.fileno()
    if not os.readlink(f"/proc/self/fd/{{descriptor}}").startswith({folder!r}):
        return real_flock(file, operation)
    if {number}:
        raise OSError({number}, os.strerror({number}))
fcntl.flock = flock
"""


def at_start(folder, source):
    """The environment in which every Python runs `source` first."""
    (folder / "site").mkdir(exist_ok=True)
    (folder / "site" / "sitecustomize.py").write_text(source)
    paths = [str(folder / "site"), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def without_flock(folder, number):
    """Below `folder`, flock fails with this errno; with 0, it succeeds and locks nothing."""
    source = _NO_FLOCK.format(folder=str(folder), number=number)
    return at_start(folder, source) | {"STUDYRUNNER_CACHE": str(folder / "cache")}


def program(folder, name, body):
    """The environment in which the command `name` is this shell script."""
    (folder / "bin").mkdir(exist_ok=True)
    (folder / "bin" / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / "bin" / name).chmod(0o755)
    return {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
