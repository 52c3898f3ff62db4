"""Real cgroups for tests. Each lies below this process's own, so it can only tighten its limits."""

import contextlib
import os
import uuid
from pathlib import Path

import pytest

from tests.support import wait_for


@contextlib.contextmanager
def cgroup(controller, settings):
    """Yields a group with these settings, and a command's prefix that runs it one level below."""
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = [path for _, names, path in lines if controller in names.split(",")]
    if not own or not os.access(parent := Path("/sys/fs/cgroup", controller + own[0]), os.W_OK):
        pytest.skip(f"needs root, and the {controller} controller of cgroup v1")
    group = parent / f"studyrunner-test-{uuid.uuid4().hex[:8]}"
    inner = group / "inner"
    inner.mkdir(parents=True)
    try:
        for name, value in settings.items():
            (group / name).write_text(str(value))
        yield group, ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(inner / "cgroup.procs")]
    finally:
        wait_for(lambda: not (inner / "cgroup.procs").read_text())
        inner.rmdir()
        group.rmdir()
