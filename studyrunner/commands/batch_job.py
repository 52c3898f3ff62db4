"""The body of a batch job: run the study, and requeue if the time limit comes first."""

import signal
import sys

from studyrunner.commands.console import Console
from studyrunner.commands.establish import check_same_data
from studyrunner.commands.launching import carry_out, driver_for
from studyrunner.core.errors import InputError, StudyError
from studyrunner.core.machine import cache_folder
from studyrunner.data.cache import prepare
from studyrunner.data.snapshots import Snapshots
from studyrunner.execution import backends
from studyrunner.execution.backends.batch import BatchScheduler
from studyrunner.execution.supervisor import caught_signals
from studyrunner.store.folder import StudyFolder
from studyrunner.store.progress import State


def main(path: str, settings: str) -> int:
    folder, scheduler = StudyFolder.open(path), backends.from_json(settings)
    assert isinstance(scheduler, BatchScheduler)
    sys.path.append(folder.manifest.code_folder)
    cached = cache_folder() / folder.manifest.cache
    snapshots = Snapshots.open(cached) if Snapshots.exist(cached) else prepare(folder.study.data)
    check_same_data(folder, snapshots.description)
    console = Console()
    with (
        caught_signals() as caught,
        folder.lock(patience=60) as lock,
        driver_for(scheduler, folder) as driver,
    ):
        result = carry_out(driver, folder, snapshots, lock, caught, console)
    if result.state == State.INTERRUPTED and signal.SIGUSR1 in caught:
        if not folder.read_progress().trained:
            console.say("Nothing was trained within the time limit. Raise it, and launch again.")
            return 1
        console.say("The time limit is near: requeueing.")
        scheduler.requeue()
    return result.exit_code


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except (InputError, StudyError) as error:
        sys.exit(f"error: {error}")
