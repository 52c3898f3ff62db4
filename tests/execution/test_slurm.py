import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

import studyrunner
from studyrunner import InputError
from studyrunner.commands import planning
from studyrunner.execution.backends import kuberay
from tests.execution.mocks import program
from tests.execution.namespace import isolated, sh
from tests.execution.test_check import problems
from tests.support import (
    ROOT,
    cli,
    progress,
    results,
    run_here,
    started,
    training_at,
    wait_for,
    write_cluster,
    write_study,
)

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
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=3000
GresTypes=gpu
PrivateData=nodes
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.2 Port=17001 CPUs=1 RealMemory=4000 Gres=gpu:2
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.3 Port=17002 CPUs=1 RealMemory=4000 Gres=gpu:2
PartitionName=short Nodes=n1,n2 Default=YES State=UP
"""


def start_slurm(home):
    home.mkdir()
    (home / "slurm.conf").write_text(
        CONFIGURATION.format(home=home, host=sh("hostname -s").strip())
    )
    sh(f"mknod {home}/card0 c 1 3 && mknod {home}/card1 c 1 5")  # mocks: null and zero
    (home / "gres.conf").write_text(f"Name=gpu File={home}/card[0-1]\n")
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
        tmp_path, {"model": models, "seeds": 2}, {"epochs": 900}, name='it\'s "$(touch pwned)" 100%'
    )
    out = tmp_path / 'a "b" $HOME 5%j'
    slurm = {
        "nodes": 2,
        "cpus_per_node": 1,
        "time": "2min",  # SLURM may warn half a minute early, and a busy machine starts slowly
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

    log = job_log(out)
    assert progress(out)["state"] == "done", log
    assert "requeueing" in log
    assert len((tmp_path / "setup").read_text().split()) >= 2
    assert not (tmp_path / "pwned").exists()
    runs = studyrunner.load_runs(out)
    assert sorted(runs.node) == ["n1", "n2"], log
    calm = run_here(study, tmp_path / "calm", ["search.model={beta_vae: {weight: 1e-3}}"]).runs
    assert runs.nmse.tolist() == calm.nmse.tolist()
    wait_for(lambda: "ray" not in sh("ps ax -o comm"), 30)


def slurm_test(test):
    return pytest.mark.slow(isolated("slurmctld", "slurmd", "sbatch", "munged", "setpriv")(test))


def two_nodes(tmp_path, **more):
    return write_cluster(tmp_path, kind="slurm", slurm={"nodes": 2, "cpus_per_node": 1} | more)


def job_log(out):
    """Once the queue is empty."""
    wait_for(lambda: not sh("squeue --noheader").strip(), 600, pause=1)
    return "".join(path.read_text() for path in out.glob("logs/*.log"))


@slurm_test
def test_both_nodes_work_from_inside_an_allocation_and_with_private_node_data(tmp_path):
    sh("mount -t tmpfs none /run")
    start_slurm(Path("/run/slurm"))  # where another user can read it; nothing is private from root
    as_user = f'exec setpriv --reuid=65534 {shutil.which("scontrol")} "$@"'
    env = os.environ | program(tmp_path, "scontrol", as_user)
    denied = subprocess.run(["scontrol", "show", "node", "n1"], env=env, capture_output=True)
    assert b"NodeAddr" not in denied.stdout
    search = {"model": {"own_models:Slow": {"weight": 1e-3}}, "seeds": 2}
    study, out = write_study(tmp_path, search, {"epochs": 60}), tmp_path / "out"
    cluster = two_nodes(tmp_path, memory_per_node="3500MiB")
    allocation = ["salloc", "--mem-per-cpu=100", "--gres=gpu:1"]
    with started(
        "launch", study, "--out", out, "--cluster", cluster, prefix=allocation, env=env
    ) as launch:
        assert "Submitted SLURM job" in launch.stdout.read()
    wait_for(lambda: training_at(out, 0) or not sh("squeue --noheader").strip(), 120)
    raylets = [process for process in psutil.process_iter() if process.name() == "raylet"]
    assert [raylet.environ()["CUDA_VISIBLE_DEVICES"] for raylet in raylets] == ["", ""]
    log = job_log(out)
    assert sorted(studyrunner.load_runs(out).node) == ["n1", "n2"], log


@slurm_test
def test_a_failed_srun_stops_the_job_and_says_why(tmp_path):
    start_slurm(tmp_path / "slurm")
    out, cluster = tmp_path / "out", two_nodes(tmp_path, setup="export SLURM_MPI_TYPE=unknown")
    cli("launch", write_study(tmp_path), "--out", out, "--cluster", cluster)
    log = job_log(out)
    assert "error: Ray did not start on n2" in log
    assert "Traceback" not in log
    assert "srun said: srun: error:" in cli("status", out).stdout
    assert not results(out)
    assert problems(cli("check", "--cluster", cluster, cwd=tmp_path)) == ["nodes"]


@slurm_test
def test_a_lost_node_is_reported_and_ray_has_only_the_granted_cards(tmp_path):
    start_slurm(tmp_path / "slurm")
    study = write_study(tmp_path, {"model": {"own_models:Slow": {"weight": 1}}}, {"epochs": 9999})
    out, slurm = tmp_path / "out", {"nodes": 2, "cpus_per_node": 1, "gpus_per_node": 1}
    cluster = write_cluster(tmp_path, kind="slurm", slurm=slurm, per_run={"gpus": 0})  # mock cards
    cli("launch", study, "--out", out, "--cluster", cluster, env={"CUDA_VISIBLE_DEVICES": "0,1"})
    wait_for(lambda: progress(out).get("slots") == 2, 120)
    raylets = {
        process.environ()["SLURMD_NODENAME"]: process
        for process in psutil.process_iter()
        if process.name() == "raylet"
    }
    assert [raylet.environ()["CUDA_VISIBLE_DEVICES"] for raylet in raylets.values()] == ["0", "0"]
    raylets["n2"].kill()
    wait_for(lambda: any("Only 1 of the job's 2 nodes" in n for n in progress(out)["notes"]))
    sh("scancel --name=waves")
    assert "Stopped." in job_log(out)
    assert not Path(progress(out)["token"]).parent.exists()


@slurm_test
def test_check_runs_a_short_job_and_cancels_one_that_waits(tmp_path):
    start_slurm(tmp_path / "slurm")

    def check(**settings):
        began = time.monotonic()
        result = cli("check", "--cluster", two_nodes(tmp_path, **settings), cwd=tmp_path)
        assert time.monotonic() - began < 60
        wait_for(lambda: not sh("squeue --noheader").strip(), 20)
        return problems(result), result.stdout

    found, said = check()
    assert (found, "Node n1" in said, "Node n2" in said) == ([], True, True), said
    for settings, words in (
        ({"partition": "none"}, "sbatch refused"),
        ({"setup": "no-such-module"}, "no-such-module: command not found"),
        ({"options": {"hold": True}}, "kept waiting (PENDING JobHeld"),
    ):
        found, said = check(**settings)
        assert (found, words in said) == (["slurm"], True), said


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
    assert job["spec"]["rayClusterSpec"]["rayVersion"] == kuberay.RAY_VERSION
    assert f"ray=={kuberay.RAY_VERSION}\n" in (ROOT / "constraints.txt").read_text()
    pods = job["spec"]["rayClusterSpec"]
    templates = [pods["headGroupSpec"]["template"], pods["workerGroupSpecs"][0]["template"]]
    for template in (*templates, job["spec"]["submitterPodTemplate"]):
        assert template["spec"]["containers"][0]["imagePullPolicy"] == "IfNotPresent"
    group = templates[0]["spec"]["securityContext"]["fsGroup"]
    assert f"--gid {group} ray" in (ROOT / "clusters" / "Dockerfile").read_text()
    outside = cli("launch", "ditching_m10", "--cluster", "kuberay", "--dry-run")
    assert (outside.returncode, "only has the volume at /data" in outside.stderr) == (2, True)
