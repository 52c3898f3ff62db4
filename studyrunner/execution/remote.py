"""Studies that run wholly on another cluster: their settings, their command, and Ray's job API.

The cluster runs `studyrunner launch` itself, so paths are as its head node sees them.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from studyrunner.core.errors import InputError
from studyrunner.settings.cluster import Cluster
from studyrunner.settings.document import dump
from studyrunner.settings.study import Study

_ANSWER_WAIT = 4  # seconds
_STOP_WAIT = 60  # seconds


def settings_files(study: Study, cluster: Cluster, **changes: Any) -> dict[str, str]:
    """By name: the study, and a cluster file with which the head attaches to its own Ray."""
    common = {key: value for key, value in cluster.plain().items() if key in Cluster.model_fields}
    attached = common | {"kind": "ray", "address": "auto"} | changes
    return {"study.yaml": dump(study.plain()), "cluster.yaml": dump(attached)}


def launch_arguments(settings: str, out: Path, quick: bool) -> str:
    files = [f"{settings}/study.yaml", "--cluster", f"{settings}/cluster.yaml"]
    return shlex.join([*files, "--out", str(out), *(["--quick"] if quick else [])])


def stop_own_job() -> None:
    """Ends the Ray job that this process is the entry point of."""
    from ray.job_submission import JobSubmissionClient

    job = json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"]["job_submission_id"]
    JobSubmissionClient().stop_job(job)
    time.sleep(_STOP_WAIT)


def submit(address: str, entry_point: str, files: dict[str, str], wait: float = 0) -> str:
    """Submit through Ray's job API, with the token in the user's environment.

    Returns the job's id. With `wait`, returns its log, and stops it after that many seconds.
    """
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            (Path(folder) / name).write_text(text, encoding="utf-8")
        arguments = [address, folder, entry_point, str(wait)]
        try:
            result = subprocess.run(
                [sys.executable, "-P", "-m", __name__, *arguments],
                capture_output=True,
                text=True,
                timeout=wait + _ANSWER_WAIT if wait else None,
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"Ray at {address} gave no answer.") from None
    if result.returncode:
        cause = result.stderr.strip().splitlines()[-1]
        raise InputError(
            f"Ray at {address} did not take the job ({cause}). Check the address, and "
            "that RAY_AUTH_MODE and RAY_AUTH_TOKEN are those of the cluster."
        )
    return result.stdout


def _submit(address: str, folder: str, entry_point: str, wait: float) -> str:
    deadline = time.monotonic() + wait
    from ray.job_submission import JobSubmissionClient

    client = JobSubmissionClient(address)
    upload = {"working_dir": folder} if os.listdir(folder) else None
    job = client.submit_job(entrypoint=entry_point, runtime_env=upload)
    if not wait:
        return job
    while not client.get_job_status(job).is_terminal():
        if time.monotonic() > deadline:
            client.stop_job(job)
            break
        time.sleep(0.5)
    return client.get_job_logs(job)


if __name__ == "__main__":
    address, settings, entry_point, seconds = sys.argv[1:]
    print(_submit(address, settings, entry_point, float(seconds)))
