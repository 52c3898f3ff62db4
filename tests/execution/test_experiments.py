"""A study that takes several Tune experiments."""

import gc
import json
import os
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

import studyrunner
from studyrunner.execution import child, environment
from tests.support import ROOT, opened, run_here, write_study


def tune_in_short_experiments(home, data, checkpoint_disk):
    from ray.tune.experiment import Trial

    from studyrunner.execution import node
    from studyrunner.execution.artifacts import ArtifactStore
    from studyrunner.execution.progress import ProgressTracker
    from studyrunner.execution.tuning import Tuning
    from studyrunner.execution.worker import Order
    from studyrunner.search.ledger import Ledger
    from studyrunner.settings.cluster import Cluster
    from studyrunner.store.folder import StudyFolder

    folder, cluster, given = StudyFolder.open(home / "out"), Cluster(dashboard=False), []
    artifacts = ArtifactStore(folder.path, data, checkpoint_disk)
    node.start_head(cluster, "127.0.0.1", 2)

    def order(run, request):
        trials = sum(type(each) is Trial for each in gc.get_objects())
        given.append([run.point_number, folder.checkpoint(run.id).exists(), trials])
        return Order(run, artifacts, data, request, 1e9, [str(home)])

    ledger, tracker = Ledger(folder, retries=0), ProgressTracker(folder)
    stop = threading.Event()
    state = Tuning(
        ledger, tracker, cluster, {"CPU": 1}, order, stop, None, runs_per_experiment=3
    ).run()
    (home / "seen.json").write_text(json.dumps([state, given]))
    return 0


@pytest.mark.parametrize("checkpoint_disk", [10**9, 0], ids=["checkpointed", "drained"])
@pytest.mark.slow
def test_a_new_experiment_frees_the_trials_and_loses_no_training(tmp_path, checkpoint_disk):
    """The first run is still at work when the third ends, and so when the experiment is full."""

    def study_of(model, folder):
        start = [
            {"model": model, "weight": weight, "epochs": epochs}
            for weight, epochs in ((1e-3, 45), (2e-3, 2), (3e-3, 2), (4e-3, 2))
        ]
        search = {"model": {model: {"weight": 1e-3}}, "sampler": "random", "start": start}
        return write_study(folder, search | {"points": 4, "halving": False})

    folder, plan, _ = opened(study_of("own_models:Slow", tmp_path), tmp_path / "out")
    arguments = [str(tmp_path), str(plan.snapshots.folder), str(checkpoint_disk)]
    with environment.private_home() as home:
        env = environment.for_new_cluster(home, several_nodes=False)
        env["PYTHONPATH"] += f"{os.pathsep}{ROOT}"
        with child.spawn("tests.execution.test_experiments", arguments, env, None) as driver:
            assert driver.wait(200) == 0
    state, given = json.loads((tmp_path / "seen.json").read_text())
    points, from_checkpoint, trials_held = zip(*given, strict=True)
    assert state == "done"
    assert trials_held[:4] == (0, 1, 2, 0)
    if checkpoint_disk:
        assert (points, from_checkpoint[3]) == ((0, 1, 2, 0, 3), True)
    else:
        assert Counter(points) == Counter(range(4))
    calm = run_here(study_of("beta_vae", tmp_path / "calm"), tmp_path / "calm" / "out").runs
    assert studyrunner.load_runs(folder.path).nmse.tolist() == calm.nmse.tolist()


if __name__ == "__main__":
    home, data, disk = sys.argv[1:]
    child.serve(lambda: tune_in_short_experiments(Path(home), Path(data), int(disk)))
