"""What all batch schedulers share. A new one supplies the abstract methods: its own commands."""

import shlex
import sys
import time
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from studyrunner.core import files, machine
from studyrunner.core.errors import InputError
from studyrunner.execution import check_here, check_node, findings, node
from studyrunner.execution.backends.backend import Backend, Connection, Note, Settings
from studyrunner.execution.backends.batch_nodes import OtherNodes, Step
from studyrunner.execution.findings import Finding, Verdict
from studyrunner.store.folder import StudyFolder

CHECK_MINUTES = 2  # the time limit of `check`'s job
LOG_FILES = "*.log"  # what a job's output must be called, in the folder that it is given


@dataclass(frozen=True)
class JobState:
    waiting: bool  # in the queue, rather than running
    text: str  # in the scheduler's words


@dataclass(frozen=True)
class QueuedJob:
    id: str
    scheduler: str
    cancel_command: str


class BatchScheduler(Backend[Settings]):
    title: ClassVar[str]
    """The scheduler's name in messages."""
    cancel_program: ClassVar[str]
    """Takes a job's id."""

    # On the login node.

    @abstractmethod
    def directives(self, name: str, logs: Path, *, for_check: bool) -> list[str]:
        """A script's first lines, which ask for the nodes and send the output to `logs`.

        A study's job can be requeued, and gets SIGUSR1 some time before its limit.
        That of `check` lasts `CHECK_MINUTES` at most, and runs once.
        """

    @abstractmethod
    def setup(self) -> Sequence[str]:
        """The user's shell lines, to run before Python."""

    @abstractmethod
    def submit_script(self, script: str, timeout: float | None = None) -> str:
        """Returns the job's id."""

    @classmethod
    @abstractmethod
    def job_state(cls, job: str, timeout: float | None = None) -> JobState | None:
        """None if the job has ended, is unknown, or the scheduler is not on this machine."""

    # Inside the job.

    @abstractmethod
    def requeue(self) -> None:
        """Has this job run again."""

    @abstractmethod
    def other_nodes(self) -> list[str]:
        """The names of the job's nodes, without the one that this runs on."""

    @abstractmethod
    def step(self, nodes: list[str]) -> Step:
        """How to run a command once on each of these nodes, with this process's environment."""

    @abstractmethod
    def head_address(self, peer: str) -> str:
        """The address at which the node called `peer` reaches this one, the job's first."""

    def worker_address(self, head: str) -> str:
        """The address at which the node with the address `head` reaches this one."""
        return node.address_towards(head)

    # The same for every scheduler.

    def study_script(self, folder: StudyFolder, name: str) -> str:
        module = ["studyrunner.commands.batch_job", str(folder.path), self.cluster.as_json()]
        return self._script(self.directives(name, folder.logs, for_check=False), module)

    def _script(self, directives: list[str], module: list[str]) -> str:
        lines = [
            "#!/bin/bash",
            *directives,
            "set -e",
            f"export STUDYRUNNER_CACHE={shlex.quote(str(machine.cache_folder()))}",
            *self.setup(),
            f"exec {shlex.join([sys.executable, '-P', '-m', *module])}",
        ]
        return "\n".join(lines) + "\n"

    def submit(self, folder: StudyFolder, name: str) -> str:
        """Queues a prepared study, and returns the job's id."""
        folder.logs.mkdir(exist_ok=True)
        job = self.submit_script(self.study_script(folder, name))
        files.write_json(folder.path / _job_file(self.cluster.kind), {"id": job})
        return job

    @classmethod
    def queued_job(cls, folder: StudyFolder, kind: str) -> QueuedJob | None:
        job = str(folder.optional(_job_file(kind)).get("id", ""))
        if job and cls.job_state(job):
            return QueuedJob(job, cls.title, f"{cls.cancel_program} {job}")
        return None

    def connect(self, stack: ExitStack, note: Note) -> Connection:
        import ray

        names = self.other_nodes()
        if not names:
            return super().connect(stack, note)
        dashboard = node.start_head(self.cluster, self.head_address(names[0]))
        head = ray.get_runtime_context().gcs_address
        others = OtherNodes(names, self.step(names), head, self.cluster, note)
        stack.callback(others.close)
        others.wait()
        return Connection(dashboard, one_machine=False, other_nodes=others)

    def examine(self, deadline: float) -> list[Finding]:
        with ExitStack() as stack:
            held, found = check_here.hold_folder(stack)
            if held == check_here.NO_FOLDER:  # the job would have nowhere to put its log
                return found
            try:
                mark = check_here.scratch(machine.cache_folder(), stack)
            except OSError:
                return found + list(check_node.cache(None))
            try:
                job, from_nodes = self._run_check_job(held, mark, deadline)
            except InputError as error:
                return [*found, Finding(Verdict.PROBLEM, self.cluster.kind, str(error))]
            return [*found, Finding(Verdict.OK, self.cluster.kind, f"job {job} ran"), *from_nodes]

    def _run_check_job(self, held: Path, mark: Path, deadline: float) -> tuple[str, list[Finding]]:
        """The job's id and its findings. Raises if there are none."""
        directives = self.directives(check_here.NAME, held, for_check=True)
        script = self._script(directives, check_here.job(self.cluster, held, mark, deadline))
        job = self.submit_script(script, check_here.TOOL_WAIT)
        try:
            ended = self._wait_for(job, deadline)
        finally:
            with suppress(InputError):  # it has ended
                machine.call(self.cancel_program, job, remedy="", timeout=check_here.TOOL_WAIT)
        logs = [path.read_text(errors="replace") for path in held.glob(LOG_FILES)]
        if found := findings.from_log("".join(logs)):
            return job, found
        if not ended:
            text = f"job {job} did not end in time, and is cancelled."
        elif logs:
            text = f"job {job} failed. Check 'setup', and that the nodes see {sys.executable}."
        else:
            text = f"job {job} left no log in {held.parent}. Keep studies where the nodes see them."
        raise InputError(f"{text} {findings.last_words(''.join(logs))}")

    def _wait_for(self, job: str, deadline: float) -> bool:
        """Whether the job has ended in time. Raises if it waits until too late to start."""
        while state := self.job_state(job, check_here.TOOL_WAIT):
            if time.monotonic() > deadline:
                return False
            if state.waiting and time.monotonic() > deadline - check_here.JOB_NEEDS:
                raise InputError(
                    f"job {job} was accepted but kept waiting ({state.text}), so it is cancelled "
                    "and no node was tried. Try later, or with a debug partition or fewer nodes."
                )
            time.sleep(1)
        return True


def _job_file(kind: str) -> str:
    return f"{kind}-job.json"
