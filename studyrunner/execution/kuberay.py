"""A study as a KubeRay RayJob."""

import hashlib
import re
from pathlib import Path
from typing import Any

from studyrunner import machine
from studyrunner.errors import InputError
from studyrunner.execution.remote import launch_command, settings_files
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.document import dump
from studyrunner.settings.study import Study

RAY_VERSION = "2.61.0"
_SETTINGS = "/etc/studyrunner"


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
        "entrypoint": launch_command(_SETTINGS, out, quick),
        "shutdownAfterJobFinishes": True,
        "backoffLimit": cluster.retries,  # a new attempt resumes the study
        "rayClusterSpec": {
            "rayVersion": RAY_VERSION,
            "authOptions": {"mode": "token"},
            "headGroupSpec": {"rayStartParams": {"num-cpus": "0"}, "template": {"spec": head}},
            "workerGroupSpecs": [workers],
        },
    }
    settings = settings_files(study, cluster, wait=f"{cluster.wait or 600:f}s")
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
