"""Ray starts while the launcher is still checking its input."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import studyrunner
from studyrunner import InputError
from studyrunner.commands import planning
from studyrunner.execution import environment, start_hook
from tests.execution.mocks import at_start
from tests.support import alive, descendants, wait_for, write_study


def test_bad_input_found_after_ray_has_started_leaves_nothing(tmp_path, monkeypatch):
    make_plan, everyone, homes = planning.make_plan, [], []

    def slowly(*arguments, **named):
        wait_for(lambda: descendants(os.getpid(), "raylet/raylet"))
        (driver,) = descendants(os.getpid(), "execution.driver")
        homes.append(Path(driver.cwd()))
        everyone.extend(psutil.Process().children(recursive=True))
        return make_plan(*arguments, **named)

    monkeypatch.setattr(planning, "make_plan", slowly)
    study, before = write_study(tmp_path), set(psutil.Process().children(recursive=True))
    shared_memory = set(os.listdir("/dev/shm"))
    with pytest.raises(InputError, match="missing_field"):
        studyrunner.launch(study, tmp_path / "out", overrides=["data.fields=[missing_field]"])
    assert alive(set(everyone) - before) == []
    assert not homes[0].exists()
    assert not (tmp_path / "out").exists()
    assert set(os.listdir("/dev/shm")) <= shared_memory


def test_a_driver_that_dies_before_it_has_the_study_is_reported(tmp_path, monkeypatch):
    fatal = "import os, sys\nif 'studyrunner.execution.driver' in sys.orig_argv:\n"
    fatal += "    print('last words', flush=True); os._exit(2)"
    monkeypatch.setenv("PYTHONPATH", at_start(tmp_path, fatal)["PYTHONPATH"])
    with pytest.raises(studyrunner.StudyError, match="the driver ended unexpectedly"):
        studyrunner.launch(write_study(tmp_path), tmp_path / "out", quiet=True)
    assert (tmp_path / "out" / "logs" / "driver.log").read_text() == "last words\n"


@pytest.mark.parametrize(("folder", "said"), [("ray", ""), ("mine", "site\nran\n")])
def test_the_hook_skips_only_rays_helper_and_runs_the_sites_own(
    tmp_path, monkeypatch, folder, said
):
    monkeypatch.setenv("PYTHONPATH", at_start(tmp_path, "print('site')")["PYTHONPATH"])
    script = tmp_path / folder / "monitor.py"
    script.parent.mkdir()
    script.write_text("print('ran')")
    env = environment.for_new_cluster(tmp_path, several_nodes=False)
    env[start_hook.SKIPPED] = "monitor.py"
    assert subprocess.check_output([sys.executable, script], env=env, text=True) == said
