"""What a study has yet to train, for estimates of its time."""

from collections.abc import Sequence
from dataclasses import dataclass

from studyrunner.search.guide import Advice
from studyrunner.search.space import Space
from studyrunner.store.points import Point

_PROMOTED = 1 / 3  # the share of sampled points that halving gives their further seeds


@dataclass(frozen=True)
class Work:
    """Runs of a point, or of points that are like it and have yet to be drawn."""

    point: Point
    most: float
    likely: float


def further_seeds(space: Space, point: Point) -> Work:
    """Those that halving has yet to decide on."""
    further = space.study.search.seeds - 1
    return Work(point, further, _PROMOTED * further)


def undrawn_work(
    space: Space, known: Sequence[Point], count: int, advice: Advice, *, halves: bool
) -> list[Work]:
    """Of `count` points, which begin with those that are `known` to come."""
    seeds, typical = space.study.search.seeds, space.largest_searched()
    work = [Work(point, seeds, seeds) for point in known[:count]]
    guided = min(advice.to_come, count - len(work))
    sampled = count - len(work) - guided
    if guided:
        work.append(Work(advice.like or typical[0], guided * seeds, guided * seeds))
    likely = 1 + _PROMOTED * (seeds - 1) if halves else seeds
    for point in typical if sampled else ():
        work.append(Work(point, sampled * seeds / len(typical), sampled * likely / len(typical)))
    return work
