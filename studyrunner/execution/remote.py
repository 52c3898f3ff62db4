"""Studies that run wholly on another cluster: their settings, their command, and Ray's job API.

The cluster runs `studyrunner launch` itself, so paths are as its head node sees them.
"""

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


def settings_files(study: Study, cluster: Cluster, **changes: Any) -> dict[str, str]:
    attached = cluster.plain() | {"kind": "ray", "address": "auto"} | changes
    attached.pop("kuberay", None)
    return {"study.yaml": dump(study.plain()), "cluster.yaml": dump(attached)}


def launch_command(settings: str, out: Path, quick: bool) -> str:
    files = [f"{settings}/study.yaml", "--cluster", f"{settings}/cluster.yaml"]
    flags = ["--out", str(out), *["--quick"] * quick]
    return shlex.join(["python", "-m", "studyrunner", "launch", *files, *flags])


def ray_job(study: Study, cluster: Cluster, out: Path, *, quick: bool, dry_run: bool) -> str:
    """Submit through Ray's job API, with the token in the user's environment; returns its id."""
    entry_point = launch_command(".", out, quick)
    if dry_run:
        return entry_point
    with tempfile.TemporaryDirectory() as folder:
        for name, text in settings_files(study, cluster).items():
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


if __name__ == "__main__":
    from ray.job_submission import JobSubmissionClient

    address, settings, entry_point = sys.argv[1:]
    client = JobSubmissionClient(address)
    print(client.submit_job(entrypoint=entry_point, runtime_env={"working_dir": settings}))
