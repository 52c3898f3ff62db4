"""How `check` reaches each kind of cluster. As a module, it is the job that is sent there."""

import json
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from studyrunner.core import locks, machine
from studyrunner.core.errors import InputError
from studyrunner.execution import check_node, child, environment, findings, kuberay, remote, slurm
from studyrunner.execution.findings import Finding, Verdict
from studyrunner.settings.cluster import Cluster

_MODULE = "studyrunner.execution.check_backends"
_NAME = "studyrunner-check"
_NO_FOLDER = Path("/nonexistent", _NAME)
_HANDING_BACK = 5  # seconds that each process leaves its parent for collecting its findings
_JOB_NEEDS = 30  # seconds; a job that starts with fewer left could not finish
_TOOL_WAIT = 20  # seconds for SLURM's commands and kubectl


def examine(cluster: Cluster, deadline: float) -> list[Finding]:
    if cluster.kind == "kuberay":
        return _kubernetes(cluster)
    if cluster.submits_to_ray:
        return _ray_job(cluster, deadline)
    with ExitStack() as stack:
        try:
            held = _scratch(Path.cwd(), stack)  # where studies go, unless --out says otherwise
            found = [check_node.lock(held)]
            stack.enter_context(locks.launch_lock(held, 0))
        except OSError as error:
            text = f"no study can be kept in {Path.cwd()} ({error}). Run this where yours will be."
            held, found = _NO_FOLDER, [Finding(Verdict.PROBLEM, "folder", text)]
        if cluster.kind != "slurm":
            return found + _drive(cluster, held, None, deadline)
        if held == _NO_FOLDER:  # the job would have nowhere to put its log
            return found
        try:
            mark = _scratch(machine.cache_folder(), stack)
        except OSError:
            return found + list(check_node.cache(None))
        return found + _slurm_job(cluster, held, mark, deadline)


def _scratch(parent: Path, stack: ExitStack) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(
        prefix=f".{_NAME}-", dir=parent, ignore_cleanup_errors=True
    )
    return Path(stack.enter_context(folder))


def _drive(cluster: Cluster, held: Path, mark: Path | None, deadline: float) -> list[Finding]:
    try:
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname(), 3).close()
    except OSError as error:
        text = (
            f"Ray needs TCP on 127.0.0.1 ({error}). Bring loopback up, or open it in the firewall."
        )
        return [Finding(Verdict.PROBLEM, "ports", text)]
    seconds = deadline - time.monotonic()
    order = json.dumps([cluster.plain(), str(held), mark and str(mark), seconds - _HANDING_BACK])
    with environment.private_home() as home, tempfile.TemporaryFile(dir=home) as log:
        env = environment.for_driver(home, cluster)
        with child.spawn("studyrunner.execution.check_driver", [order], env, log) as driver:
            with suppress(subprocess.TimeoutExpired):
                driver.wait(seconds)
            code = driver.poll()
        log.seek(0)
        said = log.read().decode(errors="replace")
    found = findings.from_log(said)
    if code == 0 or any(finding.place != findings.CLUSTER for finding in found):
        return found
    how = "did not answer in time" if code is None else "failed"
    advice = " Check 'address', RAY_AUTH_MODE and RAY_AUTH_TOKEN." if cluster.address else ""
    text = f"Ray {how}.{advice} {findings.last_words(said)}"
    return [*found, Finding(Verdict.PROBLEM, "nodes", text)]


def _job(cluster: Cluster, held: Path, mark: Path | None, deadline: float) -> list[str]:
    """The module and argument that make another machine call `_drive`."""
    ends = time.time() + deadline - time.monotonic() - _HANDING_BACK
    return [_MODULE, json.dumps([cluster.plain(), str(held), mark and str(mark), ends])]


def _slurm_job(cluster: Cluster, held: Path, mark: Path, deadline: float) -> list[Finding]:
    assert cluster.slurm is not None
    brief: dict[str, object] = {"time": 2, "no-requeue": True}
    elsewhere = ("output", "error", "requeue", "time-min")
    options = {key: value for key, value in cluster.slurm.options.items() if key not in elsewhere}
    module = _job(cluster, held, mark, deadline)
    try:
        script = slurm.batch_script(_NAME, cluster.slurm, held, module, options | brief)
        job = slurm.sbatch(script, _TOOL_WAIT)
    except InputError as error:
        return [Finding(Verdict.PROBLEM, "slurm", str(error))]
    try:
        while (state := slurm.job_state(job, _TOOL_WAIT)) and time.monotonic() < deadline:
            if state.startswith("PENDING") and time.monotonic() > deadline - _JOB_NEEDS:
                text = (
                    f"job {job} was accepted but kept waiting ({state}), so it is cancelled and no "
                    "node was tried. Try later, or with a debug partition or fewer nodes."
                )
                return [Finding(Verdict.PROBLEM, "slurm", text)]
            time.sleep(1)
    finally:
        with suppress(InputError):  # it has ended
            slurm.call("scancel", job, timeout=_TOOL_WAIT)
    logs = [path.read_text(errors="replace") for path in held.glob("slurm-*.log")]
    if found := findings.from_log("".join(logs)):
        return [Finding(Verdict.OK, "slurm", f"job {job} ran"), *found]
    if state:
        text = f"job {job} did not end in time, and is cancelled."
    elif logs:
        text = f"job {job} failed. Check 'setup', and that the nodes see {sys.executable}."
    else:
        text = f"job {job} left no log in {held.parent}. Keep studies where the nodes see them."
    return [Finding(Verdict.PROBLEM, "slurm", f"{text} {findings.last_words(''.join(logs))}")]


def _ray_job(cluster: Cluster, deadline: float) -> list[Finding]:
    on_head = cluster.model_copy(update={"address": "auto"})
    # No folder is held: a study's lies on the head, and --out is not known.
    command = ["python", "-m", *_job(on_head, _NO_FOLDER, None, deadline - _HANDING_BACK)]
    seconds = deadline - time.monotonic() - _HANDING_BACK
    try:
        said = remote.submit(cluster, shlex.join(command), {}, seconds)
    except InputError as error:
        return [Finding(Verdict.PROBLEM, "job", str(error))]
    if found := findings.from_log(said):
        return [Finding(Verdict.OK, "job", f"Ray at {cluster.address} ran it"), *found]
    text = f"it found nothing; is this studyrunner on the head? {findings.last_words(said)}"
    return [Finding(Verdict.PROBLEM, "job", text)]


def _kubernetes(cluster: Cluster) -> list[Finding]:
    """Pods take minutes to start, so only the API server is asked."""
    kube = cluster.kuberay
    assert kube is not None

    def ask(topic: str, good: str, remedy: str, *arguments: str, text: str = "") -> Finding:
        try:
            machine.call("kubectl", *arguments, text=text, timeout=_TOOL_WAIT, remedy="Install it.")
        except InputError as error:
            return Finding(Verdict.PROBLEM, topic, f"{error} {remedy}")
        return Finding(Verdict.OK, topic, good)

    manifest = ask(
        "manifest",
        "the API server accepts it",
        f"It needs KubeRay 1.5.1 or later, and the right to create RayJobs in '{kube.namespace}'.",
        *("create", "--dry-run=server", "--filename", "-"),
        text=kuberay.objects(_NAME, cluster, "true", {}),
    )
    volume = ask(
        "volume",
        f"the claim '{kube.volume_claim}' exists",
        "Create that claim, or change 'volume_claim'.",
        *("get", "persistentvolumeclaim", kube.volume_claim, "--namespace", kube.namespace),
    )
    untried = (
        "not tried, nor the image, as pods take minutes to start. In a study's head pod, run: "
        "studyrunner check --cluster /etc/studyrunner/cluster.yaml"
    )
    return [manifest, volume, Finding(Verdict.NOTE, "nodes", untried)]


if __name__ == "__main__":
    settings, folder, cache_mark, end = json.loads(sys.argv[1])
    left = min(max(end - time.time(), _JOB_NEEDS - _HANDING_BACK), 60)  # clocks may differ
    result = _drive(
        Cluster.model_validate(settings),
        Path(folder),
        cache_mark and Path(cache_mark),
        time.monotonic() + left,
    )
    print(findings.as_line(result))
