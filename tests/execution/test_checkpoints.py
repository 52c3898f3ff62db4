import json
from dataclasses import replace

import pytest
import safetensors.torch
import torch

import studyrunner
from studyrunner.training.device_data import DeviceData
from studyrunner.training.run import TrainingRun, UnusableCheckpointError
from tests.support import cli, opened, run_here, write_cluster, write_study


def half_trained(tmp_path, training=None):
    study = write_study(tmp_path, training=training)
    folder, plan, ledger = opened(study, tmp_path / "out")
    run, data = ledger.next_run(), DeviceData(plan.snapshots, torch.device("cpu"))
    training = TrainingRun(run.spec, data)
    training.advance(4, 1e9)
    return folder, run, data, training.checkpoint()


@pytest.mark.slow
def test_a_truncated_checkpoint_is_named_and_its_run_is_trained_again(tmp_path):
    folder, run, _, checkpoint = half_trained(tmp_path)
    folder.checkpoint(run.id).parent.mkdir()
    folder.checkpoint(run.id).write_bytes(checkpoint[:-20])
    study, cluster = tmp_path / "study.yaml", write_cluster(tmp_path, retries=0)
    result = cli("launch", study, "--out", folder.path, "--cluster", cluster)
    assert result.returncode == 0, result.stdout + result.stderr
    (row,) = studyrunner.load_runs(folder.path).itertuples()
    assert f"checkpoints/{run.id}.safetensors is damaged" in row.reason
    assert row.nmse == run_here(study, tmp_path / "calm").runs.nmse[0]


def test_no_cut_of_a_checkpoint_and_none_of_another_run_is_resumed(tmp_path):
    _, run, data, checkpoint = half_trained(tmp_path)
    for length in (0, 5, 8, 100, len(checkpoint) // 2, len(checkpoint) - 1):
        with pytest.raises(UnusableCheckpointError):
            TrainingRun(run.spec, data, checkpoint[:length])
    with pytest.raises(UnusableCheckpointError):
        TrainingRun(replace(run.spec, epochs=9), data, checkpoint)


def test_a_first_release_checkpoint_is_resumed_unless_pruning_had_aligned_it(tmp_path):
    _, run, data, checkpoint = half_trained(tmp_path)
    notes = bytearray(json.dumps({"seconds": 1, "rungs": []}), "utf-8")
    state = safetensors.torch.load(checkpoint) | {
        "notes": torch.frombuffer(notes, dtype=torch.uint8)
    }
    old = safetensors.torch.save(state)
    assert TrainingRun(replace(run.spec, prune_from_epoch=5), data, old).trainer.epoch == 4
    with pytest.raises(UnusableCheckpointError, match="aligned"):
        TrainingRun(replace(run.spec, prune_from_epoch=4), data, old)
