"""Ray nodes in network namespaces, whose workers see neither the data nor the study folder."""

import contextlib
import json
import re
import secrets
import shlex
import subprocess
from urllib.request import Request, urlopen

import pytest

import studyrunner
from tests.execution.namespace import isolated, sh
from tests.execution.test_check import problems
from tests.support import (
    ROOT,
    cli,
    descendants,
    progress,
    results,
    run_here,
    started,
    training_at,
    wait_for,
    write_cluster,
    write_study,
)

HEAD = "10.77.0.1"
pytestmark = pytest.mark.slow


@contextlib.contextmanager
def cluster(tmp_path):
    """A head without CPUs; yields a function that starts a worker, and the clients' environment."""
    sh(
        f"mount -t tmpfs none /run && ip link add hub type bridge && ip addr add {HEAD}/24 dev "
        "hub && ip link set hub up"
    )
    env = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "PYTHONPATH": str(ROOT / "tests"),
    }
    with contextlib.ExitStack() as stack:

        def node(name, *arguments, prefix=(), **more):
            log = stack.enter_context((tmp_path / f"{name}.log").open("w"))
            process = stack.enter_context(
                started("node", *arguments, prefix=prefix, env=env | more, stdout=log, cwd="/")
            )
            wait_for(lambda: "runtime started" in (tmp_path / f"{name}.log").read_text(), 90)
            return process

        def worker(number):
            name, address = f"w{number}", f"10.77.0.{number + 1}"
            sh(
                f"ip netns add {name} && ip link add {name} type veth peer eth0 netns {name} && "
                f"ip link set {name} master hub up && ip -n {name} addr add {address}/24 dev eth0 "
                "&& "
                f"ip -n {name} link set eth0 up && ip -n {name} link set lo up"
            )
            hidden = [
                "ip",
                "netns",
                "exec",
                name,
                "sh",
                "-c",
                'mount -t tmpfs none "$0" && exec "$@"',
                str(tmp_path.parent),
            ]
            return node(
                name,
                address,
                "--join",
                f"{HEAD}:6379",
                "--cpus",
                1,
                prefix=hidden,
                STUDYRUNNER_CACHE=str(tmp_path / "own"),
            )

        node("head", HEAD, "--cpus", 0)
        yield worker, env


@isolated()
def test_a_study_survives_the_loss_of_a_node_and_uses_one_that_joins(tmp_path):
    search = {"model": {"own_models:Slow": {"weight": 1e-3}}, "seeds": 5}
    study = write_study(tmp_path, search, {"epochs": 60}, network="modal")  # nodes fetch its basis
    out = tmp_path / "out"
    attach = write_cluster(tmp_path, kind="ray", address=f"{HEAD}:6379", checkpoint_every="1s")
    with cluster(tmp_path) as (worker, env):
        first = worker(1)
        greedy = write_cluster(
            tmp_path / "..", kind="ray", address=f"{HEAD}:6379", per_run={"gpus": 1}, wait="2s"
        )
        refused = cli("launch", study, "--out", out, "--cluster", greedy, env=env)
        assert refused.returncode == 2
        assert "asks for 1 CPU, 1 GPU, but no node has that, after waiting 2 s" in refused.stderr

        with started("launch", study, "--out", out, "--cluster", attach, env=env) as launch:
            wait_for(lambda: training_at(out, 0))
            worker(2)
            wait_for(
                lambda: (
                    results(out)
                    and progress(out)["slots"] == 2
                    and all(10 < run["epoch"] < 50 for run in progress(out)["running"][:1])
                )
            )
            before = results(out)
            assert subprocess.run(
                ["nsenter", "-m", "-t", str(first.pid), "ls", study], capture_output=True
            ).returncode
            for process in [*descendants(first.pid), first]:
                with contextlib.suppress(Exception):
                    process.kill()
            assert launch.wait(300) == 0, launch.stdout.read()
    runs = studyrunner.load_runs(out)
    assert runs.node.nunique() == 2
    assert "failed:" in (out / "logs" / "driver.log").read_text()
    assert all(results(out)[run_id] == row for run_id, row in before.items())
    calm = run_here(study, tmp_path / "calm", ["search.model={beta_vae: {weight: 1e-3}}"]).runs
    assert runs.nmse.tolist() == calm.nmse.tolist()
    assert studyrunner.load_model(out).latent_dim == 2


@isolated()
def test_a_study_submitted_as_a_ray_job_goes_on_alone(tmp_path):
    study, out = write_study(tmp_path, {"seeds": 2}, {"epochs": 30}), tmp_path / "out"
    submit = write_cluster(tmp_path, kind="ray", address="http://127.0.0.1:8265")
    with cluster(tmp_path) as (worker, env):
        worker(1)
        refused = cli(
            "launch",
            study,
            "--out",
            out,
            "--cluster",
            submit,
            env=env | {"RAY_AUTH_TOKEN": "wrong"},
        )
        assert (refused.returncode, "did not take the job" in refused.stderr) == (2, True)
        submitted = cli("launch", study, "--out", out, "--cluster", submit, env=env)
        assert "ray job logs" in submitted.stdout, submitted.stderr
        assert not results(out)
        wait_for((out / "report.html").exists, 120)
    assert studyrunner.load_runs(out).status.tolist() == ["finished"] * 2


@isolated()
def test_check_visits_every_node_and_finds_a_closed_port(tmp_path):
    def check(address, **more):
        settings = write_cluster(tmp_path, kind="ray", address=address)
        return cli("check", "--cluster", settings, cwd=tmp_path, env=env | more)

    with cluster(tmp_path) as (worker, env):
        assert problems(check(f"{HEAD}:6379")) == ["slots"]  # the head has no CPU
        worker(1)
        submitted = check("http://127.0.0.1:8265")
        assert (problems(submitted), "(10.77.0.2)" in submitted.stdout) == ([], True)
        assert problems(check("http://127.0.0.1:8265", RAY_AUTH_TOKEN="wrong")) == ["job"]
        listeners = sh("ip netns exec w1 ss -Hltnp | grep raylet")
        for port in re.findall(r":(\d+) ", listeners):  # only new connections, from high ports
            sh(f"ip rule add to 10.77.0.2 ipproto tcp sport 62000-63000 dport {port} prohibit")
        sh("echo 62000 63000 > /proc/sys/net/ipv4/ip_local_port_range")
        blocked = check(f"{HEAD}:6379")
        assert "ports" in problems(blocked)
        assert "cannot reach 10.77.0.2:" in blocked.stdout


@isolated()
def test_a_kuberay_job_with_bad_input_stops_itself_rather_than_fail(tmp_path):
    """KubeRay gives a failed job a new cluster, and leaves a stopped one be."""
    study, out = write_study(tmp_path), tmp_path / "out"
    attach = write_cluster(tmp_path, kind="ray", address="auto")
    entry_point = ["python", "-m", "studyrunner.commands.kuberay_job", str(study)]
    entry_point += ["--cluster", str(attach), "--out", str(out)]
    with cluster(tmp_path) as (worker, env):

        def ask(path, body=None):
            headers = {"Authorization": f"Bearer {env['RAY_AUTH_TOKEN']}"}
            request = Request(f"http://127.0.0.1:8265/api/jobs/{path}", body, headers)
            return json.load(urlopen(request))

        def ending():
            body = json.dumps({"entrypoint": shlex.join(entry_point)}).encode()
            job = ask("", body)["submission_id"]
            wait_for(lambda: ask(job)["status"] not in ("PENDING", "RUNNING"), 120, 0.5)
            return ask(job)["status"], ask(f"{job}/logs")["logs"]

        worker(1)
        assert ending()[0] == "SUCCEEDED"
        (tmp_path / "waves.h5").unlink()
        status, log = ending()
        assert (status, "error:" in log, "waves.h5" in log) == ("STOPPED", True, True), log
