"""Opens a few of a data set's files and steps, and makes the guess from them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from studyrunner.data import formats
from studyrunner.data.formats.arrays import Arrays, Options, Steps
from studyrunner.data.guessing import Guess, guess
from studyrunner.data.guessing.evidence import Level, levels_of, some_of
from studyrunner.data.guessing.finding import hold_other_fields
from studyrunner.data.reading import files
from studyrunner.data.reading.files import Member
from studyrunner.data.reading.parts import open_together


@dataclass(frozen=True)
class Inspection:
    guess: Guess
    first: Arrays
    members: Sequence[Member]  # one for each file, or each time folder's files
    times: Sequence[float | None]  # of the first and the last step, if a file has several
    steps: int


def _file_sets(path: str, options: Options) -> list[list[Member]]:
    found = files.members(path)
    together = files.by_time_folder(found)
    if together and hold_other_fields([member.file for member in together[0]], options):
        return together
    return [[member] for member in found]


@contextmanager
def inspected(path: str, options: Options) -> Iterator[Inspection]:
    sets = _file_sets(path, options)
    members = [own[0] for own in sets]
    levels = levels_of([member.entry for member in members]) if len(sets) > 1 else []
    with ExitStack() as stack:
        first, *others = (
            stack.enter_context(open_together([member.file for member in sets[index]], options))
            for index in (0, *some_of(len(sets)))
        )
        later = [own for own in others if isinstance(own, Arrays)]
        steps, times, skipped = 0, [], 0
        if isinstance(first, Steps):
            with formats.readable(members[0].file):
                steps, later = first.count, [first.load(index) for index in some_of(first.count)]
                first = first.load(0)
            levels, times = [*levels, Level.STEPS], [own.time for own in (first, *later[-1:])]
            if later and set(later[0]) - set(first):  # initial conditions, without derived fields
                first, skipped = later.pop(0), 1
        found = guess(first, later, levels)
        if skipped:
            found.settings["time"] = {"from": skipped}
            found.comments["time"] = "the first step lacks some of the fields"
        for name in [
            n for n in found.settings["fields"] if steps and any(n not in own for own in later)
        ]:
            if len(found.settings["fields"]) > 1:
                found.settings["fields"].remove(name)
                found.roles[name] = "left out: not in every step"
        if found.is_stepwise and not steps:
            members = [own[0] for own in files.by_simulation(sets) or sets]
        yield Inspection(found, first, members, times, steps)
