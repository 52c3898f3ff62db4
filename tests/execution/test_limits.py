"""What a process may use: cgroups of both versions, and the cards that SLURM granted."""

import os
import subprocess
import sys

import pytest

from studyrunner.core import cgroups, machine
from tests.execution.limited import cgroup

GIB = 1 << 30
V2 = "30 20 0:26 {root} {top} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = (
    "31 20 0:27 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 20 0:28 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 20 0:29 {root} {top}/memory rw - cgroup cgroup rw,memory"
)
CASES = {
    "v2 in a container": (
        "0::/",
        V2,
        "/",
        {"cpu.max": "400000 100000", "memory.max": 8 * GIB, "memory.high": "max"},
        (4, 8 * GIB),
    ),
    "v2 with the limits on ancestors": (
        "0::/job/step/task",
        V2,
        "/",
        {
            "job/cpu.max": "250000 100000",
            "job/step/cpu.max": "800000 100000",
            "job/step/task/cpu.max": "max 100000",
            "job/memory.max": 8 * GIB,
            "job/step/memory.high": 6 * GIB,
            "job/step/task/memory.max": "max",
            "other/memory.max": GIB,
        },
        (2.5, 6 * GIB),
    ),
    "v2 without limits": ("0::/a", V2, "/", {"a/cpu.max": "max 100000"}, (None, None)),
    "v1 in a container, whose pod is out of sight": (
        "4:memory:/pod/box\n3:cpuset:/elsewhere\n2:cpu,cpuacct:/pod/box",
        V1,
        "/pod/box",
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 50000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/memory.stat": f"cache 0\nhierarchical_memory_limit {GIB}",
        },
        (0.5, GIB),
    ),
    "v1 without a quota": (
        "2:cpu,cpuacct:/",
        V1,
        "/",
        {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000},
        (None, None),
    ),
    "not Linux": ("", "", "/", {}, (None, None)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_tightest_limit_in_sight_counts(tmp_path, monkeypatch, case):
    own, mounts, root, contents, expected = CASES[case]
    top = tmp_path / "c group"
    for name, content in contents.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{content}\n")
    (tmp_path / "cgroup").write_text(own)
    escaped = str(top).replace(" ", r"\040")
    (tmp_path / "mountinfo").write_text(mounts.format(root=root, top=escaped))
    monkeypatch.setattr(cgroups, "_SELF", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(128))
    assert (cgroups.cpu_limit(), cgroups.memory_limit()) == expected
    assert machine.cpus() == max(1, int(expected[0] or 128))


@pytest.mark.parametrize(
    ("controller", "setting", "offered"),
    [
        ("cpu", {"cpu.cfs_quota_us": 150_000}, "'num_cpus': 1,"),
        ("memory", {"memory.limit_in_bytes": GIB}, f"'_memory': {GIB},"),
    ],
)
def test_ray_is_offered_what_a_real_parent_group_allows(controller, setting, offered):
    script = "from studyrunner.execution.node import Cluster, offer; print(offer(Cluster()))"
    with cgroup(controller, setting) as (_, prefix):
        said = subprocess.check_output([*prefix, sys.executable, "-c", script], text=True)
    assert offered in said


@pytest.mark.parametrize(
    ("variables", "visible"),
    [
        ({}, ""),
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, ""),
        ({"SLURM_JOB_GPUS": "2,3", "CUDA_VISIBLE_DEVICES": "0,1"}, "0,1"),
        ({"SLURM_JOB_GPUS": "2,3", "CUDA_VISIBLE_DEVICES": "3"}, "3"),
        ({"SLURM_JOB_GPUS": "2", "CUDA_VISIBLE_DEVICES": "0,1,2,3"}, "2"),
        ({"SLURM_JOB_GPUS": "2,3", "SLURM_STEP_GPUS": "3"}, "3"),
    ],
)
def test_a_slurm_job_sees_no_card_but_its_own(monkeypatch, variables, visible):
    monkeypatch.setattr(os, "environ", dict(variables))
    assert machine.granted_cards() == {}
    os.environ["SLURM_JOB_ID"] = "7"
    assert (variables | machine.granted_cards())["CUDA_VISIBLE_DEVICES"] == visible
