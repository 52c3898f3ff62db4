"""Runs a test again inside namespaces of its own, where no packet can leave the machine."""

import functools
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

_INSIDE = "STUDYRUNNER_TEST_ISOLATED"
_UNSHARE = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def sh(command):
    return subprocess.check_output(command, shell=True, text=True)


def isolated(*programs):
    """Every process that the test starts ends with it, since it has its own PID namespace."""

    def decorate(test):
        @functools.wraps(test)
        def run(*arguments, **named):
            if os.environ.get(_INSIDE):
                sh("ip link set lo up")
                return test(*arguments, **named)
            if missing := [name for name in ("unshare", "ip", *programs) if not shutil.which(name)]:
                pytest.skip(f"needs {', '.join(missing)}")
            if subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode:
                pytest.skip("needs root, to make network namespaces")
            node = os.environ["PYTEST_CURRENT_TEST"].rsplit(" ", 1)[0]
            again = [
                sys.executable,
                "-m",
                "pytest",
                "-q",
                "--tb=short",
                "-p",
                "no:cacheprovider",
                node,
            ]
            # A shell is process 1, so that orphans are reaped.
            command = [*_UNSHARE, "sh", "-c", '"$@"; exit $?', "sh", *again]
            env = os.environ | {_INSIDE: "1"}
            result = subprocess.run(
                command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=900
            )
            assert (result.returncode, "1 passed" in result.stdout) == (0, True), result.stdout[
                -6000:
            ]
            return None

        return run

    return decorate
