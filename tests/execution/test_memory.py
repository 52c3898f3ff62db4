"""Studies that run out of memory: on the host for real, in a small cgroup, and on a mock card."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

import studyrunner
from studyrunner.commands import planning
from studyrunner.execution import capacity, child, environment, resources
from studyrunner.store.results import RunOutcome, Status
from tests.execution.limited import cgroup
from tests.execution.namespace import isolated, sh
from tests.support import ROOT, opened, progress, started, write_cluster, write_study

LIMIT = 2600 << 20  # holds Ray and one greedy run
two_cores = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


def launch_limited(tmp_path, models, seeds, *, in_container=False, attached=False):
    study = write_study(tmp_path, {"model": models, "seeds": seeds}, {"epochs": 30})
    shutil.copy(Path(__file__).with_name("greedy_models.py"), tmp_path)
    where = {"kind": "ray", "address": "127.0.0.2:6379"} if attached else {"cpus": 2}
    out, cluster = tmp_path / "out", write_cluster(tmp_path, retries=0, **where)
    env = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with (
        cgroup("memory", {"memory.limit_in_bytes": LIMIT}) as (group, prefix),
        ExitStack() as stack,
    ):
        if in_container:  # Ray's monitor reads the top of the mount, where Docker puts the limit
            hide = f'mount --bind {group} /sys/fs/cgroup/memory && exec "$@"'
            prefix += ["unshare", "--mount", "sh", "-c", hide, "sh"]
        if attached:
            sh("ip addr add 127.0.0.2/8 dev lo")
            node = started("node", "127.0.0.2", "--cpus", 2, prefix=prefix, env=env)
            assert any("runtime started" in line for line in stack.enter_context(node).stdout)
            prefix = ()
        arguments = ("launch", study, "--out", out, "--cluster", cluster)
        with started(*arguments, prefix=prefix, env=env) as launch:
            said = launch.communicate(timeout=400)[0]
        counts = dict(map(str.split, sh(f"cat {group}/inner/memory.oom_control").splitlines()))
    return out, said, int(counts["oom_kill"])


@pytest.mark.slow
@two_cores
@pytest.mark.parametrize("kind", ["local", "ray"])
@pytest.mark.parametrize("killer", ["kernel", "monitor"])
@isolated()
def test_the_study_goes_on_with_fewer_runs_and_uses_no_retry(tmp_path, killer, kind):
    model = "greedy_models:Greedy" if killer == "kernel" else "greedy_models:Creeping"
    out, said, kernel_kills = launch_limited(
        tmp_path,
        {model: {"weight": 1e-3}},
        3,
        in_container=killer == "monitor",
        attached=kind == "ray",
    )
    log = (out / "logs" / "driver.log").read_text()
    assert studyrunner.load_runs(out).status.tolist() == ["finished"] * 3, said + log
    assert "Slots    2," in said
    assert "Memory ran out with 2 runs at a time, so the study goes on with 1." in said
    assert kernel_kills if killer == "kernel" else "low on memory" in log
    assert studyrunner.load_runs(out).nmse.notna().all()


@pytest.mark.slow
@two_cores
@isolated()
def test_a_run_too_large_on_its_own_fails_and_the_others_get_their_slots_back(tmp_path):
    models = {"greedy_models:Bottomless": {"weight": 1}, "own_models:Slow": {"weight": [1, 2, 3]}}
    out, said, _ = launch_limited(tmp_path, models, 1)
    runs = studyrunner.load_runs(out)
    assert runs.status.tolist().count("failed") == 1, said
    assert runs.reason[0] == "the node ran out of memory"
    assert "goes back to 2 runs at a time" in said
    assert progress(out)["slots"] == 2


def test_the_estimate_covers_the_peak_of_a_run_that_checkpoints(tmp_path):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((100, 60_000), np.float32))
    data = {"path": str(tmp_path / "a.npy"), "fields": ["array"], "axes": ["time", "point"]}
    settings = {"data": data, "network": {"dense": [128, 128]}, "search": {"model": "uae"}}
    script = f"""
import re, torch
from studyrunner.commands import planning
from studyrunner.training.device_data import DeviceData
from studyrunner.training.process import tune_process
from studyrunner.training.run import TrainingRun
tune_process(1)
plan = planning.make_plan(*planning.read_study({settings}, ()), None, shrink=False)
training = TrainingRun(plan.largest[-1], DeviceData(plan.snapshots, torch.device("cpu")))
training.advance(2, 1e9)
training.checkpoint()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
    plan = planning.make_plan(*planning.read_study(settings, ()), None, shrink=False)
    measured = int(subprocess.check_output([sys.executable, "-c", script])) << 10
    assert 0.9 * measured < capacity.peak_memory(plan.largest[-1], 90) < 1.6 * measured


GB = 10**9


@pytest.mark.parametrize(
    ("nodes", "needed", "slots"),
    [
        ([(2, 25)], 10, 2),
        ([(2, 25)], 12, 1),  # two would leave nothing for Ray
        ([(2, 25)], 30, 1),  # an estimate is no reason not to try
        ([(128, 256)], 1, 128),
        ([(128, 256)], 8, 30),
        ([(0, 8), (1, 4), (16, 64)], 8, 7),
    ],
)
def test_no_node_is_given_more_runs_than_its_memory_holds(monkeypatch, nodes, needed, slots):
    offered = [{"CPU": cores, "memory": memory * GB} for cores, memory in nodes]
    monkeypatch.setattr(resources, "nodes", lambda: offered)
    assert resources.slots(resources.with_memory({"CPU": 1}, needed * GB)) == slots
    assert resources.with_memory({"CPU": 1, "memory": 5}, needed * GB)["memory"] == 5


@pytest.mark.parametrize(("running", "slots"), [(128, 85), (4, 2), (2, 1), (1, None)])
def test_the_cut_starts_from_the_runs_that_were_at_work(monkeypatch, running, slots):
    monkeypatch.setattr(resources, "nodes", lambda: [{"CPU": 128, "memory": 256 * GB}])
    larger = resources.with_fewer_runs({"CPU": 1}, running)
    assert (larger and resources.slots(larger)) == slots


def tune_on_a_mock_card(home):
    """Runs with 4 latents or more need a whole card. Ray takes the card's existence on trust."""
    import ray

    from studyrunner.execution.artifacts import ArtifactStore
    from studyrunner.execution.progress import ProgressTracker
    from studyrunner.execution.tuning import Tuning
    from studyrunner.execution.worker import Order, Report, Worker
    from studyrunner.search.ledger import Ledger

    class CardFullError(RuntimeError):
        pass

    class OnMockCard(Worker):
        def step(self):
            run, share = self._order.run, self._order.resources["GPU"]
            if run.point.latent_dim >= 4 and share < 1:
                raise CardFullError("the card is full")
            return {"report": Report(result=run.result(RunOutcome(status=Status.DIVERGED)))}

    start = [{"model": "uae", "weight": 0.1, "latent_dim": n} for n in (4, 2, 8)]
    search = {"sampler": "random", "points": 3, "start": start, "latent_dim": [2, 4, 8]}
    folder, _, _ = opened(write_study(home, search), home / "out")
    ray.init("local", num_cpus=4, num_gpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
    given, state, ledger = [], ProgressTracker(folder), Ledger(folder, retries=0)

    def order(run, request):
        given.append([run.point.latent_dim, request["GPU"]])
        return Order(run, ArtifactStore(home, home, 0), home, request, 1e9, [])

    cluster, request = planning.read_cluster({"max_runs": 1}), {"CPU": 1, "GPU": 0.25}
    Tuning(ledger, state, cluster, request, order, threading.Event(), None).run(OnMockCard)
    (home / "seen.json").write_text(json.dumps([given, state.progress.notes]))
    return 0


@pytest.mark.slow
def test_a_full_card_raises_the_share_of_that_run_and_of_larger_ones(tmp_path):
    with environment.private_home() as home:
        env = environment.for_new_cluster(home, several_nodes=False) | {"PYTHONPATH": str(ROOT)}
        env.pop("CUDA_VISIBLE_DEVICES", None)
        with child.spawn("tests.execution.test_memory", [str(tmp_path)], env, None) as driver:
            assert driver.wait(200) == 0
    given, notes = json.loads((tmp_path / "seen.json").read_text())
    assert given == [[4, 0.25], [4, 0.5], [4, 1], [2, 0.25], [8, 1]]
    assert "ran out of GPU memory with 25% of a card. It now gets 50%" in notes[0]


if __name__ == "__main__":
    child.serve(lambda: tune_on_a_mock_card(Path(sys.argv[1])))
