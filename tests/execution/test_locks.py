"""File systems without flock, and systems without fcntl."""

import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import studyrunner
from studyrunner import InputError
from studyrunner.core import locks
from tests.execution.mocks import at_start, without_flock
from tests.support import cli, started, training_at, wait_for, write_cluster, write_study


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP], ids=errno.errorcode.get)
def no_flock(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE", 1.5)
    monkeypatch.setattr(locks, "HEARTBEAT", 0.1)


def test_a_lease_keeps_others_out(no_flock, tmp_path):
    count = tmp_path / "count"
    count.write_text("0")

    def add_one(_):
        with locks.exclusive(tmp_path / "a.lock"):
            before = int(count.read_text())
            time.sleep(0.01)
            count.write_text(str(before + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(12)))
    assert count.read_text() == "12"
    with locks.launch_lock(tmp_path, 0):
        assert locks.is_launched(tmp_path)
        with pytest.raises(InputError, match="another launch"), locks.launch_lock(tmp_path, 0):
            pass
    assert not locks.is_launched(tmp_path)


def test_the_lease_of_a_launch_killed_on_another_machine_runs_out(no_flock, tmp_path, monkeypatch):
    lease = tmp_path / ".lock.lease"
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "elsewhere")
        with locks.launch_lock(tmp_path, 0):
            left_behind = lease.read_bytes()
    assert b"elsewhere" in left_behind
    lease.write_bytes(left_behind)
    began = time.monotonic()
    with locks.launch_lock(tmp_path, 0):
        assert time.monotonic() - began >= locks.LEASE


@pytest.mark.slow
def test_without_flock_a_study_runs_refuses_a_second_launch_and_resumes_after_a_kill(tmp_path):
    env = without_flock(tmp_path, errno.ENOSYS)
    study = write_study(tmp_path, {"model": {"own_models:Slow": {"weight": 1e-3}}}, {"epochs": 150})
    out, cluster = tmp_path / "out", write_cluster(tmp_path, checkpoint_every="1s")
    arguments = ("launch", study, "--out", out, "--cluster", cluster)
    with started(*arguments, env=env) as first:
        wait_for(lambda: training_at(out, 0) and list(out.glob("checkpoints/p*")))
        first.send_signal(signal.SIGSTOP)  # as Ctrl-Z does; the driver goes on, and holds the lease
        second = cli(*arguments, env=env)
        assert (second.returncode, "another launch" in second.stderr) == (2, True), second.stderr
        assert "waves: running" in cli("status", out, env=env).stdout
    assert (out / ".lock.lease").exists()
    again = cli(*arguments, env=env)
    assert (again.returncode, again.stderr) == (0, "")
    assert studyrunner.load_runs(out).status.tolist() == ["finished"]
    assert not list(tmp_path.rglob("*.lease"))


_WINDOWS = """
import os, signal, sys
import multiprocessing, numpy, pandas, psutil, subprocess, torch  # these ask sys.platform
for name in ("fcntl", "resource", "pwd", "grp", "termios", "ray"):
    sys.modules[name] = None
for name in [name for name in sys.modules if name.startswith("filelock")]:
    del sys.modules[name]
for name in ("SIGUSR1", "SIGUSR2", "SIGHUP", "SIGKILL"):
    delattr(signal, name)
for name in ("getsid", "killpg", "sched_getaffinity", "getuid", "fork"):
    delattr(os, name)
"""


@pytest.mark.slow
def test_a_study_opens_where_posix_is_missing(launched, tmp_path):
    out = shutil.copytree(launched[0], tmp_path / "copy")
    shutil.rmtree(out / "previews")
    env = at_start(tmp_path, _WINDOWS)
    script = (
        "import studyrunner as s, sys\nout = sys.argv[1]\n"
        "print(len(s.load_runs(out)), len(s.Results(out).points), s.load_model(out).latent_dim)"
    )
    said = subprocess.check_output([sys.executable, "-c", script, out], env=os.environ | env)
    assert said == b"10 5 2\n"
    assert "waves: done" in cli("status", out, env=env).stdout
    assert cli("report", out, env=env).stdout == f"{out / 'report.html'}\n"
    refused = cli("launch", out / "study.yaml", "--out", out, env=env)
    assert (refused.returncode, "use WSL" in refused.stderr) == (2, True)
