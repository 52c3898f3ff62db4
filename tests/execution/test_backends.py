"""What every back end must do. A new one is tested here through its file in clusters/."""

import json
import os
import socket
import subprocess
import sys
import time

import jsonschema
import pytest
from ruamel.yaml import YAML

import studyrunner
from studyrunner import InputError
from studyrunner.commands import planning
from studyrunner.execution import backends
from studyrunner.execution.backends.backend import RemoteCluster
from studyrunner.execution.backends.batch import BatchScheduler
from studyrunner.execution.findings import Verdict
from studyrunner.store.folder import StudyFolder
from tests.execution.mocks import at_start
from tests.execution.shell_scheduler import Shell
from tests.support import ROOT, cli, progress, wait_for, write_cluster, write_study

EXAMPLES = {
    kind: YAML(typ="safe").load(ROOT / "clusters" / f"{kind}.yaml") for kind in backends.BACKENDS
} | {
    "attached": {"kind": "ray", "address": "auto"},
    "shell": {"kind": "shell", "shell": {"cpus": 1}},
}
_ADD_SHELL = f"""
import sys
if any(word.split(".")[0] == "studyrunner" for word in sys.orig_argv):
    sys.path.append({str(ROOT)!r})
    from studyrunner.execution.backends import BACKENDS
    from tests.execution.shell_scheduler import Shell
    BACKENDS["shell"] = Shell
"""


@pytest.fixture(autouse=True)
def _with_shell(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, "shell", Shell)
    backends.file_model.cache_clear()
    yield
    backends.file_model.cache_clear()


@pytest.fixture(params=EXAMPLES)
def settings(request):
    """An address is replaced by one of the test's own, where nothing listens."""
    example = dict(EXAMPLES[request.param])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        if "address" in example:
            scheme = "http://" if "://" in example["address"] else ""
            example["address"] = f"{scheme}127.0.0.1:{closed.getsockname()[1]}"
        if "kuberay" in example:
            example["kuberay"] = example["kuberay"] | {"mount": "/"}
        yield example


@pytest.fixture
def backend(settings):
    return backends.of(planning.read_cluster(settings))


def test_its_settings_reach_another_process_unchanged(backend):
    again = backends.from_json(backend.cluster.as_json())
    assert (type(again), again.cluster) == (type(backend), backend.cluster)


def test_the_schema_knows_its_keys(settings):
    schema = backends.file_model().model_json_schema()
    jsonschema.validate(settings, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(settings | {"kind": "other"}, schema)


def test_its_own_keys_are_needed_here_and_refused_elsewhere(settings, backend):
    kind = settings["kind"]
    other = EXAMPLES["slurm" if kind == "local" else "local"]
    assert backend.own_keys()
    for name, key in backend.own_keys().items():
        with pytest.raises(InputError, match=f"{name}: this belongs to 'kind: {kind}'"):
            planning.read_cluster(other | {name: settings.get(name, 1)})
        if key.is_required():
            with pytest.raises(InputError, match=f"a {kind} cluster needs '{name}'"):
                planning.read_cluster(settings | {name: None})


def test_a_run_may_have_a_whole_node_and_no_more(settings, backend):
    cpus = backend.nodes().cpus
    assert planning.read_cluster(settings | {"per_run": {"cpus": cpus or 9999}})
    if cpus:
        with pytest.raises(InputError, match=f"asks for {cpus + 1}, but a node has {cpus}"):
            planning.read_cluster(settings | {"per_run": {"cpus": cpus + 1}})


def test_a_dry_run_needs_no_cluster_and_writes_nothing(settings, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    out = tmp_path / "out"
    launched = studyrunner.launch(write_study(tmp_path), out, cluster=settings, dry_run=True)
    assert (launched.state, launched.exit_code, out.exists()) == ("planned", 0, False)
    assert str(out) in capsys.readouterr().out


def test_any_ray_that_it_starts_is_safe(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "the user's")
    env = backend.driver_environment(tmp_path)
    assert env["RAY_USAGE_STATS_ENABLED"] == "0"
    if backend.starts_ray:
        assert (env["RAY_AUTH_MODE"], len(env["RAY_AUTH_TOKEN"])) == ("token", 64)
        assert env["HOME"] == str(tmp_path)
        beyond_loopback = env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "1"
        assert beyond_loopback == ((backend.nodes().count or 1) > 1)
    else:
        assert env["RAY_AUTH_TOKEN"] == "the user's"


def test_a_cluster_out_of_reach_is_a_complaint_and_no_crash(
    settings, backend, tmp_path, monkeypatch
):
    if not isinstance(backend, BatchScheduler | RemoteCluster):
        pytest.skip("it submits nothing")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"not on PATH|did not take the job"):
        studyrunner.launch(write_study(tmp_path), tmp_path / "out", cluster=settings, quiet=True)
    assert backends.queued_job(StudyFolder(tmp_path / "out")) is None
    found = backend.examine(time.monotonic() + 50)
    assert Verdict.PROBLEM in [finding.verdict for finding in found]
    assert not list(tmp_path.glob(".studyrunner-check*"))


def test_a_batch_script_is_valid_and_carries_the_settings(backend, tmp_path):
    if not isinstance(backend, BatchScheduler):
        pytest.skip("it writes no script")
    script = backend.study_script(StudyFolder(tmp_path / "a b"), "name")
    last = script.splitlines()[-1].replace("exec", r"printf '%s\n'", 1)
    *_, folder, sent = subprocess.check_output(["bash", "-c", last], text=True).splitlines()
    assert (folder, json.loads(sent)) == (str(tmp_path / "a b"), backend.cluster.plain())
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


def test_no_back_end_brings_ray_or_pytorch_into_the_launcher():
    script = "import sys, studyrunner.execution.backends; print({'ray', 'torch'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.slow
def test_a_new_scheduler_needs_only_its_module_and_its_line(tmp_path):
    env, out = at_start(tmp_path, _ADD_SHELL), tmp_path / "out"
    cluster = write_cluster(tmp_path, **EXAMPLES["shell"])
    arguments = ("launch", write_study(tmp_path), "--out", out, "--cluster", cluster)
    assert "Submitted Shell job" in cli(*arguments, env=env).stdout
    job = backends.queued_job(StudyFolder(out))
    with pytest.raises(InputError, match=f"Shell job {job.id} is at work .* `true {job.id}`"):
        studyrunner.launch(tmp_path / "study.yaml", out, cluster=cluster)
    wait_for(lambda: not backends.queued_job(StudyFolder(out)), 120)
    assert progress(out)["state"] == "done", (out / "logs" / "shell.log").read_text()
    assert "report.html" in os.listdir(out)
    assert "waves: done" in cli("status", out, env=env).stdout
