"""A study as a KubeRay RayJob."""

import hashlib
import re
from pathlib import Path
from typing import Any

from studyrunner.core import machine
from studyrunner.core.errors import InputError
from studyrunner.execution.remote import launch_arguments, settings_files
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.document import dump
from studyrunner.settings.study import Study

RAY_VERSION = "2.61.0"
_SETTINGS = "/etc/studyrunner"
_GROUP = 1000  # of the user in clusters/Dockerfile


def manifest(study: Study, cluster: Cluster, out: Path, *, quick: bool) -> str:
    """A ConfigMap with the settings, and a RayJob that launches them."""
    kube = cluster.kuberay
    assert kube is not None
    for what, path in (("--out", out), ("data.path", study.data.path)):
        if path and not Path(path).is_relative_to(kube.mount):
            raise InputError(f"{what} is {path}, but the head only has the volume at {kube.mount}.")
    slug = re.sub(r"[^a-z0-9]+", "-", str(study.name).lower())[:24].strip("-")
    name = f"study-{slug}-{hashlib.sha256(str(out).encode()).hexdigest()[:6]}"
    entry_point = "python -m studyrunner.commands.kuberay_job"
    return objects(
        name,
        cluster,
        f"{entry_point} {launch_arguments(_SETTINGS, out, quick)}",
        settings_files(study, cluster, wait=f"{cluster.wait or 600:f}s"),
    )


def objects(name: str, cluster: Cluster, entry_point: str, settings: dict[str, str]) -> str:
    kube = cluster.kuberay
    assert kube is not None
    metadata = {"name": name, "namespace": kube.namespace}

    def pod(cpus: int, memory: int, gpus: int = 0, **more: Any) -> dict[str, Any]:
        limits = {"cpu": str(cpus), "memory": str(memory)} | (
            {"nvidia.com/gpu": str(gpus)} if gpus else {}
        )
        resources = {"limits": limits, "requests": dict(limits)}
        image = {"image": kube.image, "imagePullPolicy": kube.image_pull_policy}
        return {"containers": [{"name": "ray", **image, "resources": resources} | more]}

    head = pod(
        2,
        kube.head_memory,
        volumeMounts=[
            {"name": "data", "mountPath": kube.mount},
            {"name": "settings", "mountPath": _SETTINGS},
        ],
        env=[{"name": "STUDYRUNNER_CACHE", "value": f"{kube.mount}/.cache/studyrunner"}],
    ) | {
        # A new volume belongs to root, and the image's user could not write on it.
        "securityContext": {"fsGroup": _GROUP, "fsGroupChangePolicy": "OnRootMismatch"},
        "volumes": [
            {"name": "data", "persistentVolumeClaim": {"claimName": kube.volume_claim}},
            {"name": "settings", "configMap": {"name": name}},
        ],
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
        "entrypoint": entry_point,
        "shutdownAfterJobFinishes": True,
        "backoffLimit": cluster.retries,  # a new attempt resumes the study
        # KubeRay's own submitter pod has no pull policy.
        "submitterPodTemplate": {
            "spec": pod(1, 1 << 30, name="ray-job-submitter") | {"restartPolicy": "Never"}
        },
        "rayClusterSpec": {
            "rayVersion": RAY_VERSION,
            "authOptions": {"mode": "token"},
            "headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": {"spec": head}},
            "workerGroupSpecs": [workers],
        },
    }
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
    command = ("kubectl", "replace", "--force", "--filename", "-")
    return machine.call(*command, text=text, remedy="--dry-run prints the manifest.")
