"""A batch scheduler whose queue is the shell's background: all that a new back end must write."""

import os
import subprocess

import psutil

from studyrunner.core import machine
from studyrunner.execution.backends.backend import Nodes
from studyrunner.execution.backends.batch import BatchScheduler, JobState
from studyrunner.settings.base import Count, Section
from studyrunner.settings.cluster import Cluster


class ShellSection(Section):
    cpus: Count = 1


class ShellSettings(Cluster):
    shell: ShellSection


class Shell(BatchScheduler[ShellSettings]):
    settings = ShellSettings
    title = "Shell"
    cancel_program = "true"

    def nodes(self):
        return Nodes(count=1, cpus=self.cluster.shell.cpus, gpus=0)

    def directives(self, name, logs, *, for_check):
        return [f"exec >>'{logs}/shell.log' 2>&1"]

    def setup(self):
        return []

    def submit_script(self, script, timeout=None):
        machine.call("bash", "-n", text=script, remedy="Install it.")
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return str(subprocess.Popen(["bash", "-c", script], start_new_session=True, **quiet).pid)

    @classmethod
    def job_state(cls, job, timeout=None):
        try:
            status = psutil.Process(int(job)).status()
        except psutil.NoSuchProcess:
            return None
        return None if status == psutil.STATUS_ZOMBIE else JobState(waiting=False, text=status)

    def requeue(self):
        command = psutil.Process().cmdline()
        os.execv(command[0], command)

    def other_nodes(self):
        return []

    def step(self, nodes):
        raise NotImplementedError("a job has one node")

    def head_address(self, peer):
        raise NotImplementedError("a job has one node")
