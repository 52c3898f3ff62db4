"""Studies that run wholly on another cluster: a Ray job, or a KubeRay RayJob.

The cluster runs `studyrunner launch` itself, so paths are as its head node sees them.
"""

import hashlib
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from studyrunner.errors import InputError
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.document import dump
from studyrunner.settings.study import Study

RAY_VERSION = "2.61.0"
_SETTINGS = "/etc/studyrunner"


def _files(study: Study, cluster: Cluster, **changes: Any) -> dict[str, str]:
    attached = cluster.plain() | {"kind": "ray", "address": "auto"} | changes
    attached.pop("kuberay", None)
    return {"study.yaml": dump(study.plain()), "cluster.yaml": dump(attached)}


def _entry_point(settings: str, out: Path, quick: bool) -> str:
    files = [f"{settings}/study.yaml", "--cluster", f"{settings}/cluster.yaml"]
    flags = ["--out", str(out), *["--quick"] * quick]
    return shlex.join(["python", "-m", "studyrunner", "launch", *files, *flags])


def ray_job(study: Study, cluster: Cluster, out: Path, *, quick: bool, dry_run: bool) -> str:
    """Submit through Ray's job API, with the token in the user's environment; returns its id."""
    entry_point = _entry_point(".", out, quick)
    if dry_run:
        return entry_point
    with tempfile.TemporaryDirectory() as folder:
        for name, text in _files(study, cluster).items():
            (Path(folder) / name).write_text(text)
        command = [sys.executable, "-P", "-m", __name__, str(cluster.address), folder, entry_point]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        cause = result.stderr.strip().splitlines()[-1]
        raise InputError(
            f"Ray at {cluster.address} did not take the job ({cause}). Check the address, and "
            "that RAY_AUTH_MODE and RAY_AUTH_TOKEN are those of the cluster."
        )
    return result.stdout.split()[-1]


def manifest(study: Study, cluster: Cluster, out: Path, *, quick: bool) -> str:
    """A ConfigMap with the settings, and a RayJob that launches them."""
    kube = cluster.kuberay
    assert kube is not None
    for what, path in (("--out", out), ("data.path", study.data.path)):
        if path and not Path(path).is_relative_to(kube.mount):
            raise InputError(f"{what} is {path}, but the head only has the volume at {kube.mount}.")
    slug = re.sub(r"[^a-z0-9]+", "-", str(study.name).lower())[:24].strip("-")
    name = f"study-{slug}-{hashlib.sha256(str(out).encode()).hexdigest()[:6]}"
    metadata = {"name": name, "namespace": kube.namespace}

    def pod(cpus: int, memory: int, gpus: int = 0, **more: Any) -> dict[str, Any]:
        limits = {"cpu": str(cpus), "memory": str(memory)} | (
            {"nvidia.com/gpu": str(gpus)} if gpus else {}
        )
        resources = {"limits": limits, "requests": dict(limits)}
        return {"containers": [{"name": "ray", "image": kube.image, "resources": resources} | more]}

    head = pod(
        2,
        kube.head_memory,
        volumeMounts=[
            {"name": "data", "mountPath": kube.mount},
            {"name": "settings", "mountPath": _SETTINGS},
        ],
        env=[{"name": "STUDYRUNNER_CACHE", "value": f"{kube.mount}/.cache/studyrunner"}],
    ) | {
        "volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": kube.volume_claim}},
            {"name": "settings", "configMap": {"name": name}},
        ]
    }
    workers = {
        "groupName": "workers",
        **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), kube.workers),
        "rayStartParams": {},
        "template": {
            "spec": pod(kube.cpus_per_worker, kube.memory_per_worker, kube.gpus_per_worker)
        },
    }
    job = {
        "entrypoint": _entry_point(_SETTINGS, out, quick),
        "shutdownAfterJobFinishes": True,
        "backoffLimit": cluster.retries,  # a new attempt resumes the study
        "rayClusterSpec": {
            "rayVersion": RAY_VERSION,
            "authOptions": {"mode": "token"},
            "headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": {"spec": head}},
            "workerGroupSpecs": [workers],
        },
    }
    settings = _files(study, cluster, wait=f"{cluster.wait or 600:f}s")
    return "---\n".join(
        map(
            dump,
            (
                {
                    "apiVersion": "v1",
                    "kind": "ConfigMap",
                    "metadata": dict(metadata),
                    "data": settings,
                },
                {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": job},
            ),
        )
    )


def apply(text: str) -> str:
    """Create the objects, in place of those of an earlier launch of the same study."""
    command = ["kubectl", "replace", "--force", "--filename", "-"]
    try:
        result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise InputError("'kubectl' is not on PATH. --dry-run prints the manifest.") from None
    if result.returncode:
        raise InputError(f"kubectl refused: {result.stderr.strip()}")
    return result.stdout.strip()


if __name__ == "__main__":
    from ray.job_submission import JobSubmissionClient

    address, settings, entry_point = sys.argv[1:]
    client = JobSubmissionClient(address)
    print(client.submit_job(entrypoint=entry_point, runtime_env={"working_dir": settings}))
