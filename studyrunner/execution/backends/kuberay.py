"""A study as a KubeRay RayJob."""

import hashlib
import re
from pathlib import Path
from typing import Any, Literal

from studyrunner.core import machine
from studyrunner.core.errors import InputError
from studyrunner.execution import check_here
from studyrunner.execution.backends.backend import Nodes, RemoteCluster
from studyrunner.execution.findings import Finding, Verdict
from studyrunner.execution.remote import launch_arguments, settings_files
from studyrunner.settings.base import Count, Natural, Section, Size
from studyrunner.settings.cluster import Cluster, Line
from studyrunner.settings.document import dump
from studyrunner.settings.study import Study

RAY_VERSION = "2.61.0"  # of constraints.txt, which the image is built with
_SETTINGS = "/etc/studyrunner"
_GROUP = 1000  # of the user in clusters/Dockerfile


class KubeRaySection(Section):
    image: Line
    """Built from clusters/Dockerfile."""
    image_pull_policy: Literal["IfNotPresent", "Always", "Never"] = "IfNotPresent"
    """`Always` if you push new images under the same tag."""
    volume_claim: Line
    """Holds the data and the study folder; mounted on the head only."""
    mount: Line = "/data"
    namespace: Line = "default"
    workers: Count = 2
    cpus_per_worker: Count = 8
    gpus_per_worker: Natural = 0
    memory_per_worker: Size = 16 << 30
    head_memory: Size = 8 << 30


class KubeRaySettings(Cluster):
    kuberay: KubeRaySection


class KubeRay(RemoteCluster[KubeRaySettings]):
    settings = KubeRaySettings

    def nodes(self) -> Nodes:
        kube = self.cluster.kuberay
        return Nodes(
            count=kube.workers,
            cpus=kube.cpus_per_worker,
            gpus=kube.gpus_per_worker,
            memory=kube.memory_per_worker or None,
        )

    def hand_over(self, study: Study, out: Path, *, quick: bool, dry_run: bool) -> str:
        """The objects take the place of those of an earlier launch of the same study."""
        text = _manifest(study, self.cluster, out, quick=quick)
        if dry_run:
            return text
        command = ("kubectl", "replace", "--force", "--filename", "-")
        return machine.call(*command, text=text, remedy="--dry-run prints the manifest.")

    def examine(self, deadline: float) -> list[Finding]:
        """Pods take minutes to start, so only the API server is asked."""
        kube = self.cluster.kuberay

        def ask(topic: str, good: str, remedy: str, *arguments: str, text: str = "") -> Finding:
            try:
                machine.call(
                    "kubectl",
                    *arguments,
                    text=text,
                    timeout=check_here.TOOL_WAIT,
                    remedy="Install it.",
                )
            except InputError as error:
                return Finding(Verdict.PROBLEM, topic, f"{error} {remedy}")
            return Finding(Verdict.OK, topic, good)

        accepted = ask(
            "manifest",
            "the API server accepts it",
            "It needs KubeRay 1.5.1 or later, and the right to create RayJobs in "
            f"'{kube.namespace}'.",
            *("create", "--dry-run=server", "--filename", "-"),
            text=_objects(check_here.NAME, self.cluster, "true", {}),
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
        return [accepted, volume, Finding(Verdict.NOTE, "nodes", untried)]


def _manifest(study: Study, cluster: KubeRaySettings, out: Path, *, quick: bool) -> str:
    """A ConfigMap with the settings, and a RayJob that launches them."""
    kube = cluster.kuberay
    for what, path in (("--out", out), ("data.path", study.data.path)):
        if path and not Path(path).is_relative_to(kube.mount):
            raise InputError(f"{what} is {path}, but the head only has the volume at {kube.mount}.")
    slug = re.sub(r"[^a-z0-9]+", "-", str(study.name).lower())[:24].strip("-")
    name = f"study-{slug}-{hashlib.sha256(str(out).encode()).hexdigest()[:6]}"
    entry_point = "python -m studyrunner.commands.kuberay_job"
    return _objects(
        name,
        cluster,
        f"{entry_point} {launch_arguments(_SETTINGS, out, quick)}",
        settings_files(study, cluster, wait=f"{cluster.wait or 600:f}s"),
    )


def _objects(
    name: str, cluster: KubeRaySettings, entry_point: str, settings: dict[str, str]
) -> str:
    kube = cluster.kuberay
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
