"""The body of a SLURM job: run the study, and requeue if the time limit comes first."""

import json
import signal
import sys

from studyrunner.commands.console import Console
from studyrunner.commands.establish import check_same_data
from studyrunner.commands.launching import carry_out
from studyrunner.core.errors import InputError, StudyError
from studyrunner.core.machine import cache_folder
from studyrunner.data.cache import prepare
from studyrunner.data.snapshots import Snapshots
from studyrunner.execution import slurm
from studyrunner.execution.supervisor import caught_signals
from studyrunner.settings.cluster import Cluster
from studyrunner.store.folder import StudyFolder


def main(path: str, settings: str) -> int:
    folder, cluster = StudyFolder.open(path), Cluster.model_validate(json.loads(settings))
    sys.path.append(folder.manifest.code_folder)
    cached = cache_folder() / folder.manifest.cache
    snapshots = Snapshots.open(cached) if Snapshots.exist(cached) else prepare(folder.study.data)
    check_same_data(folder, snapshots.description)
    console = Console()
    with caught_signals() as caught, folder.lock(patience=60) as lock:
        result = carry_out(folder, snapshots, cluster, lock, caught, console)
    if result.state == "interrupted" and signal.SIGUSR1 in caught:
        if not folder.optional(folder.progress.name).get("trained"):
            console.say("Nothing was trained within the time limit. Raise it, and launch again.")
            return 1
        console.say("The time limit is near: requeueing.")
        slurm.requeue()
    return result.exit_code


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except (InputError, StudyError) as error:
        sys.exit(f"error: {error}")
