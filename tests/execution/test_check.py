"""`studyrunner check` passes where all is well, and each of its checks can fail."""

import errno
import os
import socket
import time

import pytest

from studyrunner import InputError
from studyrunner.commands import planning
from studyrunner.execution import backends, check_node
from studyrunner.execution.findings import Verdict
from studyrunner.training import device_check
from studyrunner.training.device_check import DeviceReport
from tests.execution.mocks import program, without_flock
from tests.execution.namespace import isolated, sh
from tests.support import cli


def problems(result):
    """The topics of the problems that were printed."""
    topics = [line.split()[1] for line in result.stdout.splitlines() if "  PROBLEM" in line]
    assert result.returncode == bool(topics), result.stdout + result.stderr
    return topics


@pytest.mark.slow
def test_this_machine_passes_in_under_a_minute_also_without_flock(tmp_path):
    (tmp_path / "work").mkdir()
    began = time.monotonic()
    result = cli("check", cwd=tmp_path / "work", env=without_flock(tmp_path, errno.ENOLCK))
    assert time.monotonic() - began < 60
    assert problems(result) == []
    passed = {line.split()[1] for line in result.stdout.splitlines() if line.startswith("  ok")}
    assert passed >= {"device", "memory", "locks", "cache", "ports", "slots"}
    assert "by lease files" in result.stdout
    assert os.listdir(tmp_path / "work") == os.listdir(tmp_path / "cache") == []


@pytest.mark.slow
def test_little_memory_empty_locks_and_an_unusable_cache_are_found(tmp_path):
    (tmp_path / "file").touch()
    env = without_flock(tmp_path, 0)
    env |= {"SLURM_MEM_PER_NODE": "1000", "STUDYRUNNER_CACHE": str(tmp_path / "file" / "cache")}
    result = cli("check", cwd=tmp_path, env=env)
    assert problems(result) == ["locks", "memory", "cache", "locks"]
    for words in ("taken twice", "too little for Ray", "Set STUDYRUNNER_CACHE", "`localflock`"):
        assert words in result.stdout


def test_a_wrong_or_missing_card_is_found(monkeypatch):
    reports = [DeviceReport("cpu", None, None), DeviceReport("GPU 0", 10**9, "its sums are wrong")]
    monkeypatch.setattr(device_check, "check_devices", lambda: reports)
    cluster = planning.read_cluster({"kind": "slurm", "slurm": {"gpus_per_node": 2}})
    cpu, card, count = check_node.devices(cluster, backends.of(cluster).nodes().gpus)
    assert (cpu.verdict, card.verdict, count.verdict) == (Verdict.OK, *[Verdict.PROBLEM] * 2)
    assert card.text == "GPU 0: its sums are wrong"
    assert "'gpus_per_node' is 2, but PyTorch sees 1" in count.text


def test_a_card_that_pytorch_cannot_use_is_refused_with_its_reason(monkeypatch):
    reports = [DeviceReport("cpu", None, None), DeviceReport("GPU 0", None, "the driver is old")]
    monkeypatch.setattr(device_check, "check_devices", lambda: reports)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    with pytest.raises(InputError, match="the driver is old"):
        planning.read_cluster({"per_run": {"gpus": 1}})


@isolated()
@pytest.mark.slow
def test_closed_and_exposed_ports_and_a_full_disk_are_found(tmp_path):
    from studyrunner.execution.check_driver import exposed_ports

    with socket.create_server(("127.0.0.1", 0)), socket.create_server(("0.0.0.0", 7777)):
        assert exposed_ports() == ["0.0.0.0:7777"]
    sh(f"mount -t tmpfs -o size=16m none {os.environ['STUDYRUNNER_CACHE']}")
    assert [finding.verdict for finding in check_node.cache(None)] == [Verdict.OK, Verdict.PROBLEM]
    sh(f"umount {os.environ['STUDYRUNNER_CACHE']} && ip link set lo down")
    assert problems(cli("check", cwd=tmp_path)) == ["ports"]


def test_kubernetes_is_asked_about_the_manifest_and_the_volume(tmp_path):
    kubectl = f"""
case "$*" in
  "create --dry-run=server --filename -") cat > {tmp_path}/sent ;;
  *) echo 'persistentvolumeclaims "studies" not found' >&2; exit 1 ;;
esac"""
    result = cli("check", "--cluster", "kuberay", env=program(tmp_path, "kubectl", kubectl))
    assert problems(result) == ["volume"]
    assert "kind: RayJob" in (tmp_path / "sent").read_text()
    missing = cli("check", "--cluster", "kuberay", env={"PATH": str(tmp_path)})
    assert problems(missing) == ["manifest", "volume"]
