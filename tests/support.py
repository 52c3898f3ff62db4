"""Small synthetic data, and ways to run the product as a user does."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import psutil
import torch

from studyrunner.commands import planning
from studyrunner.commands.establish import establish, share_basis
from studyrunner.commands.reporting import conclude
from studyrunner.commands.rescoring import rescore_runs
from studyrunner.data.cache import prepare
from studyrunner.search.ledger import Ledger
from studyrunner.settings.data import Data
from studyrunner.settings.document import dump
from studyrunner.store.folder import StudyFolder
from studyrunner.training.device_data import DeviceData
from studyrunner.training.run import TrainingRun

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "studyrunner"]


def waves(steps=120, nx=14, ny=9):
    """Two fields of (time, x, y) in very different units, and their coordinates."""
    t, x, y = np.arange(steps) * 0.37, np.linspace(0, 6, nx), np.linspace(-1, 1, ny)
    phase = x[:, None] - t[:, None, None] + 0 * y
    u = np.sin(phase) * np.cos(y) + 0.3 * np.sin(2 * phase) * y
    return {"u": u, "p": 1e5 + 40 * np.cos(phase) * y**2, "t": t, "x": x, "y": y}


def save_h5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def prepared(path, **settings):
    return prepare(Data.model_validate({"path": str(path)} | settings))


def physical(snapshots):
    """The prepared snapshots back in the data's units."""
    description = snapshots.description
    return (
        snapshots.samples.values * description.scale.reshape(-1, *[1] * (description.mean.ndim - 1))
        + description.mean
    )


def write_study(folder, search=None, training=None, **more):
    """A study of the waves that takes a second or so per run."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "waves.h5").exists():
        save_h5(folder / "waves.h5", waves())
    shutil.copy(ROOT / "tests" / "own_models.py", folder)
    study = {
        "name": "waves",
        "data": {"path": "waves.h5", "fields": ["u", "p"], "axes": ["time", "x", "y"]},
        "network": {"channels": [4], "dense": [12]},
        "search": {
            "sampler": "grid",
            "seeds": 1,
            "model": {"uae": {"weight": 0.1}},
            "latent_dim": 2,
        }
        | (search or {}),
        "training": {"epochs": 8, "batch_size": 16} | (training or {}),
    } | more
    (folder / "study.yaml").write_text(dump(study))
    return folder / "study.yaml"


def write_cluster(folder, **settings):
    (folder / "cluster.yaml").write_text(dump({"dashboard": False} | settings))
    return folder / "cluster.yaml"


def cli(*arguments, cwd=None, env=None, **options):
    command = [*COMMAND, *map(str, arguments)]
    env = os.environ | (env or {})
    return subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, timeout=900, **options
    )


@contextlib.contextmanager
def started(*arguments, prefix=(), env=None, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
    command = [*prefix, *COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, text=True, env=os.environ | (env or {}), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, seconds=60, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


def progress(out):
    return StudyFolder(out).optional("progress.json")


def training_at(out, epoch):
    """Whether some run has passed this epoch."""
    return any(run["epoch"] > epoch for run in progress(out).get("running", ()))


def descendants(pid, title=""):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def alive(processes):
    def is_alive(process):
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    return list(filter(is_alive, processes))


def results(out):
    """Each run's result file, to tell later that none was lost or repeated."""
    return {
        path.parent.name: json.loads(path.read_text()) for path in out.glob("runs/*/result.json")
    }


def opened(study, out, overrides=(), data=None):
    """A study folder and its ledger, as a launch sets them up."""
    settings, document = planning.read_study(study, overrides, data)
    with document.blamed():
        plan = planning.make_plan(settings, document, data, shrink=False, folder=StudyFolder(out))
        out.mkdir(parents=True, exist_ok=True)
        folder = establish(StudyFolder(out), plan.space, plan.snapshots, document.folder, None)
    share_basis(folder, plan.snapshots)
    list(rescore_runs(folder, plan.snapshots))
    return folder, plan, Ledger(folder, retries=1)


def run_here(study, out, overrides=(), data=None):
    """A whole study in this process: the product's own parts, with a loop in place of Ray."""
    folder, plan, ledger = opened(study, out, overrides, data)
    on_cpu = DeviceData(plan.snapshots, torch.device("cpu"))
    while run := ledger.next_run():
        training = TrainingRun(run.spec, on_cpu)
        training.advance(run.spec.epochs, 1e9)
        outcome, contents = training.outcome()
        result = run.result(replace(outcome, device="cpu", node="here"))
        folder.run(run.id).mkdir(parents=True)
        for name, content in contents.items():
            (folder.run(run.id) / name).write_bytes(content)
        folder.save_result(result)
        ledger.record(result)
    folder.progress.write_text('{"state": "done"}')
    return conclude(folder, plan.snapshots)
