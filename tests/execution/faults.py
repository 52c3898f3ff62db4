"""Kills parts of a running study at random moments and fills its disk, then checks the result.

As root: unshare --net --mount sh -c 'ip link set lo up && python -m tests.execution.faults 100'
"""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pandas as pd
import psutil
import torch

import studyrunner
from tests.support import (
    alive,
    descendants,
    progress,
    results,
    run_here,
    started,
    wait_for,
    write_cluster,
    write_study,
)

VICTIMS = {
    "worker": "ray::Worker",
    "driver": "execution.driver",
    "node": "raylet/raylet",
    "launcher": None,
    "disk": None,
}


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def torment(home, faults, seed):
    """Returns how many faults of each kind struck a running launch."""
    chance, disk, struck, ended = random.Random(seed), home / "disk", Counter(), {}
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "none", disk], check=True)
    out = disk / "study"
    cluster = write_cluster(home, checkpoint_every="0.5s", retries=20, wait="1s")
    kinds = [kind for _ in range(faults) for kind in chance.sample(list(VICTIMS), len(VICTIMS))]

    def check():
        if not (out / "data" / "description.json").exists():
            return
        studyrunner.Results(out).points  # noqa: B018
        now = results(out)
        assert all(now.get(run_id) == row for run_id, row in ended.items()), (
            "a run was lost or repeated"
        )
        ended.update({run_id: row for run_id, row in now.items() if row["status"] != "failed"})

    seeds = 4
    while True:
        seeds = max(seeds, len(ended) + 4 * (struck.total() < faults))  # always work to disturb
        search = {"model": {"own_models:Slow": {"weight": 1e-3}}, "seeds": seeds}
        study, began = write_study(home, search, {"epochs": 25}), time.time()
        with started("launch", study, "--out", out, "--cluster", cluster) as launch:
            everyone = []
            if struck.total() < faults:
                kind = kinds[struck.total()]
                if (
                    kind in ("worker", "node", "disk") or chance.random() < 0.7
                ):  # else during start-up
                    wait_for(
                        lambda t=began: (
                            progress(out).get("updated", 0) > t and progress(out)["trained"]
                        )
                    )
                time.sleep(chance.uniform(0, 2))
                everyone = descendants(launch.pid)
                victims = (
                    [launch]
                    if kind == "launcher"
                    else descendants(launch.pid, VICTIMS[kind] or "\0")
                )
                if kind == "disk":
                    fill(disk)
                elif victims:
                    with contextlib.suppress(psutil.Error):
                        chance.choice(victims).kill()
                struck[kind] += launch.returncode is None and bool(victims or kind == "disk")
                if kind == "worker":  # the launch lives on: let it recover, then stop it
                    time.sleep(chance.uniform(0.5, 3))
                    launch.terminate()
            output = launch.communicate(timeout=200)[0]
        assert "Traceback" not in output, output
        wait_for(lambda old=everyone: not alive(old), 30)
        check()
        (disk / "filler").unlink(missing_ok=True)
        if launch.returncode == 0 and struck.total() >= faults:
            break
    runs = studyrunner.load_runs(out)
    calm = run_here(study, home / "calm", ["search.model={beta_vae: {weight: 1e-3}}"]).runs
    columns = ["seed", "status", "nmse", "det_r", "rms_corr", "active", "needed", "epochs"]
    subprocess.run(["umount", disk], check=True)
    pd.testing.assert_frame_equal(runs[columns], calm[columns], check_exact=True)
    return struck, len(runs)


if __name__ == "__main__":
    torch.set_num_threads(1)  # as the workers have; the order of sums depends on it
    with tempfile.TemporaryDirectory() as folder:
        struck, runs = torment(Path(folder), int(sys.argv[1]), seed=1)
    print(f"{runs} runs equal the undisturbed ones after {struck.total()} faults: {dict(struck)}")
