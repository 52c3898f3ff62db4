import contextlib
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from studyrunner.execution import environment, leftovers
from tests.support import alive, descendants, progress, started, training_at, wait_for, write_study


@pytest.mark.slow
@pytest.mark.parametrize("guard_too", [False, True])
def test_killing_launcher_and_driver_together_leaves_nothing(tmp_path, guard_too):
    study = write_study(tmp_path, {"model": {"own_models:Slow": {"weight": 1}}}, {"epochs": 9999})
    with started("launch", study, "--out", tmp_path / "out") as launch:
        wait_for(lambda: training_at(tmp_path / "out", 0))
        home, everyone = Path(progress(tmp_path / "out")["token"]).parent, descendants(launch.pid)
        victims = [psutil.Process(launch.pid), *descendants(launch.pid, "execution.driver")]
        if guard_too:
            victims += descendants(launch.pid, "execution.leftovers")
        for act in (psutil.Process.suspend, psutil.Process.kill):  # so that neither sees it coming
            for victim in victims:
                act(victim)
    if guard_too:
        with environment.private_home():  # as the next launch does
            pass
    wait_for(lambda: not alive(everyone) and not home.exists(), 10)


def test_only_abandoned_folders_and_their_own_processes_are_cleared(tmp_path):
    """The bystander's session has the number that the abandoned folder names."""
    abandoned, living, foreign = (tmp_path / f"sr0000000{n}" for n in range(3))
    for home in (abandoned, living, foreign):
        home.mkdir()
    script = (
        "import pathlib, sys; from studyrunner.execution import leftovers\n"
        "print(leftovers.os.getpid(), leftovers._host(), end='')"
    )
    record = subprocess.check_output([sys.executable, "-c", script], text=True)
    (abandoned / "studyrunner-owner").write_text(record)
    (foreign / "studyrunner-owner").write_text(f"{record.split()[0]} another-host 1")
    with contextlib.ExitStack() as stack:
        bystander = stack.enter_context(subprocess.Popen(["sleep", "60"], start_new_session=True))
        stack.callback(bystander.kill)
        stack.enter_context(leftovers.guarded(living))
        leftovers.note_session(abandoned, bystander.pid)
        leftovers.clear_abandoned(tmp_path)
        assert sorted(tmp_path.iterdir()) == [living, foreign]
        assert bystander.poll() is None
