"""./run, with a mock Python that installs nothing."""

import os
import shutil
import subprocess

import pytest

from tests.execution.mocks import program
from tests.support import ROOT

_PYTHON = """
case "$1" in
  --version) echo Python 3.{minor}.1 ;;
  -c) [ {minor} -ge 11 ] ;;
  -m) mkdir -p "$4/bin" && cp "$0" "$4/bin/python"
      for name in pip pytest studyrunner; do
        printf '#!/bin/sh\\necho %s >> calls\\n' $name > "$4/bin/$name" && chmod +x "$4/bin/$name"
      done ;;
esac
"""


@pytest.fixture
def run(tmp_path):
    for name in ("run", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHON"}

    def call(*arguments, **env):
        command = [tmp_path / "run", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=inherited | env, capture_output=True, text=True
        )

    return call


def test_what_the_tests_installed_serves_every_command(run, tmp_path):
    env = program(tmp_path, "python3", _PYTHON.format(minor=11))
    for arguments in (["test"], ["status"], ["test"]):
        assert run(*arguments, **env).returncode == 0
    with (tmp_path / "constraints.txt").open("a") as file:
        file.write("# changed\n")
    run("status", **env)
    calls = ["pip", "pytest", "studyrunner", "pytest", "pip", "studyrunner"]
    assert (tmp_path / "calls").read_text().split() == calls


def test_an_old_python_is_refused_or_passed_over(run, tmp_path):
    env = program(tmp_path, "python3", _PYTHON.format(minor=9))
    refused = run("status", PYTHON="python3", **env)
    assert refused.returncode == 2
    assert "needs Python 3.11 or later, and python3 is Python 3.9.1" in refused.stderr
    assert not (tmp_path / ".venv").exists()
    program(tmp_path, "python3.11", _PYTHON.format(minor=11))
    assert run("status", **env).returncode == 0
