"""progress.json: what the driver tells the console and `status`."""

from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Any, Self

from studyrunner.store.results import Status


class State(StrEnum):
    """Where a launch stands. A planned or submitted one has no driver, and so no progress.json."""

    PLANNED = "planned"
    SUBMITTED = "submitted"
    STARTING = "starting"
    RUNNING = "running"
    DONE = "done"
    OUT_OF_TIME = "out of time"
    INTERRUPTED = "interrupted"
    FAILED = "failed"

    @property
    def is_final(self) -> bool:
        """Whether the same command would find nothing more to train."""
        return self in (State.DONE, State.OUT_OF_TIME)


@dataclass(frozen=True)
class RunProgress:
    run_id: str
    epoch: float  # reached so far
    epochs: int  # planned


@dataclass
class Progress:
    state: State = State.STARTING
    error: str | None = None  # why the state is FAILED
    notes: list[str] = field(default_factory=list)
    updated: float = 0  # Unix time
    elapsed: float = 0  # seconds, over all launches
    seconds_left: float | None = None

    done: int = 0  # runs
    total: int = 0
    at_most: bool = False  # whether halving may yet lower the total
    statuses: dict[Status, int] = field(default_factory=dict)  # of the runs that are done
    running: list[RunProgress] = field(default_factory=list)
    trained: float = 0  # epochs, in this launch

    slots: int = 0
    per_run: str = ""  # a slot's resources, in words
    gpu: bool = False
    dashboard: str | None = None  # Ray's address
    token: str | None = None  # the file that holds the dashboard's token

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, values: dict[str, Any]) -> Self:
        """Any key may be missing. Older folders hold an error's message in place of the state."""
        known = {each.name: values[each.name] for each in fields(cls) if each.name in values}
        state = known.pop("state", State.STARTING)
        if state not in list(State):
            state, known["error"] = State.FAILED, state
        statuses = {Status(name): count for name, count in known.pop("statuses", {}).items()}
        running = [RunProgress(**run) for run in known.pop("running", ())]
        return cls(state=State(state), statuses=statuses, running=running, **known)
