"""How a launch treats the cards that it finds. Ray takes a card's existence on trust."""

import json
import sys
from pathlib import Path

import pytest
import torch

from studyrunner import InputError
from studyrunner.commands import planning
from studyrunner.execution import child, environment
from studyrunner.execution.cards import CardTrial, card_share, with_card
from tests.support import ROOT

GOOD = CardTrial("GPU 0", runs=2)


def share(trials, runs_by_cores=8, **cluster):
    notes = []
    return card_share(trials, planning.read_cluster(cluster), runs_by_cores, notes.append), notes


def test_the_tightest_card_and_the_cores_set_the_share():
    assert share([GOOD, GOOD]) == (0.5, [])
    assert share([GOOD], runs_by_cores=1) == (1, [])
    assert share([GOOD, CardTrial("GPU 1", runs=1, notes=["slow"])]) == (1, ["slow"])


def test_a_card_that_admits_one_process_is_not_shared():
    exclusive = [CardTrial("GPU 0", exclusive=True, runs=2)]
    assert share(exclusive) == (1, [])
    with pytest.raises(InputError, match="admits one process"):
        share(exclusive, kind="ray", address="auto", per_run={"gpus": 0.25})


def test_a_card_that_cannot_be_used_stops_the_launch_with_its_reason():
    with pytest.raises(InputError, match=r"GPU 1 cannot be used: too old\. .*gpus: 0"):
        share([GOOD, CardTrial("GPU 1", "too old.")])


def ask_ray_for_a_card(answer):
    import ray

    ray.init("local", num_cpus=1, num_gpus=1, include_dashboard=False, _node_ip_address="127.0.0.1")
    seen = []
    for settings in ({}, {"kind": "slurm", "slurm": {"gpus_per_node": 1}}):
        cluster = planning.read_cluster(settings)
        try:
            seen.append(with_card({"CPU": 1}, cluster, [], None, answer, seen.append))
        except InputError as error:
            seen.append(str(error))
    answer.write_text(json.dumps(seen))
    return 0


@pytest.mark.skipif(torch.backends.cuda.is_built(), reason="needs a CPU build of PyTorch")
@pytest.mark.slow
def test_a_cpu_build_goes_on_at_home_but_holds_no_cards_of_a_cluster(tmp_path):
    with environment.private_home() as home:
        env = environment.for_new_cluster(home, several_nodes=False) | {"PYTHONPATH": str(ROOT)}
        env.pop("CUDA_VISIBLE_DEVICES", None)
        with child.spawn("tests.execution.test_cards", [f"{tmp_path}/seen"], env, None) as driver:
            assert driver.wait(200) == 0
    note, request, refusal = json.loads((tmp_path / "seen").read_text())
    assert (note.startswith("There is a GPU, but runs use CPUs"), request) == (True, {"CPU": 1})
    assert "cannot be used" in refusal
    assert "Torch not compiled with CUDA enabled" in refusal


if __name__ == "__main__":
    child.serve(lambda: ask_ray_for_a_card(Path(sys.argv[1])))
