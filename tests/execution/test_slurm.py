import os
import signal
import subprocess

import pytest
from ruamel.yaml import YAML

import studyrunner
from studyrunner import InputError, planning
from studyrunner.execution import kuberay
from tests.execution.namespace import isolated, sh
from tests.support import cli, progress, run_here, started, wait_for, write_cluster, write_study

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.2)
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/%n.pid
SlurmctldLogFile={home}/controller.log
SlurmdLogFile={home}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.2 Port=17001 CPUs=1 RealMemory=4000
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.3 Port=17002 CPUs=1 RealMemory=4000
PartitionName=short Nodes=n1,n2 Default=YES State=UP
"""


def start_slurm(home):
    home.mkdir()
    (home / "slurm.conf").write_text(
        CONFIGURATION.format(home=home, host=sh("hostname -s").strip())
    )
    os.environ["SLURM_CONF"] = str(home / "slurm.conf")
    (home / "key").write_bytes(os.urandom(128))
    sh("ip addr add 127.0.0.2/8 dev lo && ip addr add 127.0.0.3/8 dev lo")
    files = f"--key-file={home}/key --socket={home}/munge.socket --pid-file={home}/munge.pid"
    quiet = ">/dev/null 2>&1 </dev/null"
    sh(f"munged --force {files} --log-file={home}/munge.log --seed-file={home}/seed {quiet}")
    sh(f"slurmctld {quiet} && slurmd -N n1 {quiet} && slurmd -N n2 {quiet}")
    wait_for(lambda: sh("sinfo --noheader --format='%D %t'").split() == ["2", "idle"])


@pytest.mark.slow
@isolated("slurmctld", "slurmd", "sbatch", "munged")
def test_a_study_on_two_nodes_meets_its_time_limit_requeues_and_finishes(tmp_path):
    start_slurm(tmp_path / "slurm")
    models = {"own_models:Slow": {"weight": 1e-3}}
    study = write_study(
        tmp_path, {"model": models, "seeds": 2}, {"epochs": 300}, name='it\'s "$(touch pwned)" 100%'
    )
    out = tmp_path / 'a "b" $HOME 5%j'
    slurm = {
        "nodes": 2,
        "cpus_per_node": 1,
        "time": "1min",
        "grace": "15s",
        "partition": "short",
        "setup": [f"echo ran >> {tmp_path}/setup"],
    }
    cluster = write_cluster(tmp_path, kind="slurm", slurm=slurm)
    arguments = ("launch", study, "--out", out, "--cluster", cluster)
    with started(*arguments, start_new_session=True, cwd=tmp_path) as login:
        assert "Submitted SLURM job" in login.stdout.read()
        os.killpg(login.pid, signal.SIGHUP)  # the SSH session drops
    assert sh("squeue --noheader --format=%j").strip() == 'it\'s "$(touch pwned)" 100%'
    second = cli(*arguments)
    assert (second.returncode, "scancel" in second.stderr) == (2, True)

    wait_for(lambda: not sh("squeue --noheader").strip(), 600, pause=1)
    log = "".join(path.read_text() for path in out.glob("logs/*.log"))
    assert progress(out)["state"] == "done", log
    assert "requeueing" in log
    assert len((tmp_path / "setup").read_text().split()) >= 2
    assert not (tmp_path / "pwned").exists()
    runs = studyrunner.load_runs(out)
    assert sorted(runs.node) == ["n1", "n2"], log
    calm = run_here(study, tmp_path / "calm", ["search.model={beta_vae: {weight: 1e-3}}"]).runs
    assert runs.nmse.tolist() == calm.nmse.tolist()
    wait_for(lambda: "ray" not in sh("ps ax -o comm"), 30)


def test_a_dry_run_prints_a_valid_script(tmp_path):
    slurm = {
        "account": "a b",
        "time": "1-02:00:00",
        "gpus_per_node": 2,
        "options": {"exclusive": True},
    }
    cluster = write_cluster(tmp_path, kind="slurm", slurm=slurm)
    result = cli("launch", write_study(tmp_path), "--dry-run", "--cluster", cluster, cwd=tmp_path)
    script = result.stdout[result.stdout.index("#!") : result.stdout.index("Memory")]
    for line in ('--account="a b"', "--time=1560", "--gpus-per-node=2", "--exclusive", "--requeue"):
        assert f"#SBATCH {line}\n" in script
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0
    with pytest.raises(InputError, match="one line"):
        planning.read_cluster({"kind": "slurm", "slurm": {"account": "a\nrm -r x"}})


def test_the_kuberay_manifest_carries_a_study_that_loads(tmp_path):
    import ray

    result = cli(
        "launch", "ditching_m10", "--cluster", "kuberay", "--out", "/data/my study", "--dry-run"
    )
    settings, job = YAML(typ="safe").load_all(result.stdout)
    for name, text in settings["data"].items():
        (tmp_path / name).write_text(text)
    assert (
        planning.read_study(tmp_path / "study.yaml", ())[0]
        == planning.read_study("ditching_m10", ())[0]
    )
    assert planning.read_cluster(tmp_path / "cluster.yaml").address == "auto"
    assert job["spec"]["entrypoint"].endswith("--out '/data/my study'")
    assert job["spec"]["rayClusterSpec"]["rayVersion"] == kuberay.RAY_VERSION == ray.__version__
    outside = cli("launch", "ditching_m10", "--cluster", "kuberay", "--dry-run")
    assert (outside.returncode, "only has the volume at /data" in outside.stderr) == (2, True)
