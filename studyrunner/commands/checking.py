"""`check`: tries a machine or a cluster, and says what would go wrong in a launch."""

import time

from studyrunner.commands import planning
from studyrunner.commands.console import Console
from studyrunner.core import machine
from studyrunner.core.wording import counted
from studyrunner.execution import backends
from studyrunner.execution.backends.backend import RemoteCluster
from studyrunner.execution.findings import Finding, Verdict

_SECONDS = 54  # with the start of Python and the clearing up, under a minute


def check(cluster: planning.Settings | None) -> int:
    """Prints what it finds, and returns the exit code."""
    deadline = time.monotonic() + _SECONDS
    backend = backends.of(planning.read_cluster(cluster))
    if not isinstance(backend, RemoteCluster):
        machine.check_system()
    findings = backend.examine(deadline)
    _show(findings)
    return 1 if any(finding.verdict == Verdict.PROBLEM for finding in findings) else 0


def _show(findings: list[Finding]) -> None:
    console = Console()
    for place in dict.fromkeys(finding.place for finding in findings):
        console.say(place)
        for finding in findings:
            if finding.place == place:
                console.say(f"  {finding.verdict:<9}{finding.topic:<9}{finding.text}")
    problems = sum(finding.verdict == Verdict.PROBLEM for finding in findings)
    console.say(f"{counted(problems, 'problem')} found." if problems else "No problem found.")
