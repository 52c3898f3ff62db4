"""What `check` finds, and how that travels from a cluster: as a line in a log."""

import json
from dataclasses import astuple, dataclass
from enum import StrEnum

CLUSTER = "Cluster"  # the place of what concerns no single node
_MARK = "studyrunner-findings: "


class Verdict(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "PROBLEM"


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    topic: str
    text: str
    place: str = CLUSTER


def as_line(findings: list[Finding]) -> str:
    return "\n" + _MARK + json.dumps([astuple(finding) for finding in findings])


def from_log(log: str) -> list[Finding]:
    lines = [line.removeprefix(_MARK) for line in log.splitlines() if line.startswith(_MARK)]
    return [Finding(Verdict(row[0]), *row[1:]) for line in lines for row in json.loads(line)]


def last_words(log: str) -> str:
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    return f"Its last words: {' / '.join(lines[-3:])[-500:]}" if lines else "It printed nothing."
