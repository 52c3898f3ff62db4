"""A Ray cluster that is already running: attached to from one of its nodes, or sent a job."""

import shlex
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from studyrunner.core.errors import InputError
from studyrunner.execution import check_here, environment, findings, remote
from studyrunner.execution.backends.backend import Backend, Connection, Nodes, Note, RemoteCluster
from studyrunner.execution.findings import Finding, Verdict
from studyrunner.settings.cluster import Cluster, Line
from studyrunner.settings.study import Study


class RaySettings(Cluster):
    address: Line
    """ray: http://HOST:8265 submits a job; HOST:6379 or `auto` attaches from one of its nodes."""


class AttachedRay(Backend[RaySettings]):
    settings = RaySettings
    starts_ray = False

    @classmethod
    def for_cluster(cls, cluster: RaySettings) -> Backend[Any]:
        is_job_api = cluster.address.startswith(("http://", "https://"))
        return RayJobs(cluster) if is_job_api else cls(cluster)

    def nodes(self) -> Nodes:
        return Nodes()

    def driver_environment(self, home: Path) -> dict[str, str]:
        return environment.for_existing_cluster(home)

    def connect(self, stack: ExitStack, note: Note) -> Connection:
        import ray

        address = self.cluster.address
        try:
            attached = ray.init(address, log_to_driver=False)
        except ConnectionError as error:
            raise InputError(f"cannot attach to Ray at '{address}': {error}") from error
        return Connection(attached.dashboard_url, one_machine=False)

    def examine(self, deadline: float) -> list[Finding]:
        return check_here.examine(self, deadline)


class RayJobs(RemoteCluster[RaySettings]):
    settings = RaySettings

    def nodes(self) -> Nodes:
        return Nodes()

    def hand_over(self, study: Study, out: Path, *, quick: bool, dry_run: bool) -> str:
        address = self.cluster.address
        command = f"python -m studyrunner launch {remote.launch_arguments('.', out, quick)}"
        if dry_run:
            return f"Would submit to {address}: {command}"
        job = remote.submit(address, command, remote.settings_files(study, self.cluster))
        follow = f"ray job logs --follow --address {address} {job.split()[-1]}"
        return f"Submitted. Follow it with: {follow}"

    def examine(self, deadline: float) -> list[Finding]:
        address = self.cluster.address
        on_head = self.cluster.model_copy(update={"address": "auto"})
        deadline -= check_here.HANDING_BACK
        # No folder is held: a study's lies on the head, and --out is not known.
        job = check_here.job(on_head, check_here.NO_FOLDER, None, deadline)
        command = shlex.join(["python", "-m", *job])
        try:
            said = remote.submit(address, command, {}, deadline - time.monotonic())
        except InputError as error:
            return [Finding(Verdict.PROBLEM, "job", str(error))]
        if found := findings.from_log(said):
            return [Finding(Verdict.OK, "job", f"Ray at {address} ran it"), *found]
        text = f"it found nothing; is this studyrunner on the head? {findings.last_words(said)}"
        return [Finding(Verdict.PROBLEM, "job", text)]
