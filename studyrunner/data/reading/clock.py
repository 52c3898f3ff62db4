"""The snapshots' times: from `data.dt`, a time coordinate, the file itself, or its name."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.errors import InputError
from studyrunner.data import names
from studyrunner.data.formats import cf
from studyrunner.data.reading.locating import Locator, title
from studyrunner.data.reading.parameters import per_simulation


class Clock:
    """Counts all parts' times as the first part does."""

    def __init__(self, first: Locator) -> None:
        self._units = first.time[1].units if first.time else ""
        self._last: tuple[int, float] | None = None  # a simulation, and its last stated time
        self.title: str | None = None  # None if the steps are merely counted
        if first.layout.data.dt and self._dt(first, 0, 0):
            self.title = "time"
        elif first.time and first.times() is not None:
            self.title = None if names.counts_steps(first.time[0]) else title(*first.time)
        elif self.stated(first) is not None:
            self.title = "time"

    def stated(self, locator: Locator) -> NDArray[np.float64] | None:
        """(simulation, time), as the data has them."""
        layout, times = locator.layout, locator.times()
        if times is not None and locator.time:
            units = locator.time[1].units
            if units != self._units and " since " in units and " since " in self._units:
                return cf.in_units(times, locator.time[1], self._units)
            return times
        time = layout.part.arrays.time
        if not time and layout.part.named_time is not None:  # 0 is often a mere default
            time = layout.part.named_time
        return None if time is None or "time" not in layout.outer else np.array([[time]])

    @staticmethod
    def _dt(locator: Locator, index: int, simulation: int) -> float | None:
        dt = locator.layout.data.dt
        if not isinstance(dt, str):
            return dt
        if locator.named(dt, "dt") is None:
            return None
        (value,) = per_simulation(locator.layout, dt, 1, index, simulation, ("dt",))
        if not 0 < value < np.inf:
            raise InputError(f"'{dt}' is {value:g}, but must be above zero.", ("data", "dt"))
        return float(value)

    def times(
        self, locator: Locator, index: int, simulation: int, start: int
    ) -> NDArray[np.float64] | None:
        """Of the part's simulation `index`, whose first step is the simulation's step `start`."""
        stated, dt = self.stated(locator), self._dt(locator, index, simulation)
        if dt is None:
            return None if stated is None else np.asarray(stated[index])
        if stated is not None and (locator.time or locator.layout.part.arrays.time is not None):
            self._check(locator, stated[index], simulation, dt)
        return dt * (start + np.arange(locator.layout.length, dtype=np.float64))

    def _check(
        self, locator: Locator, own: NDArray[np.float64], simulation: int, dt: float
    ) -> None:
        """Whole numbers may be a solver's count of steps. Other times must agree with `dt`."""
        known = np.r_[self._last[1], own] if self._last and self._last[0] == simulation else own
        self._last = simulation, own[-1]
        gaps = np.diff(known)
        if len(gaps) and (known != np.round(known)).any() and abs(np.median(gaps) / dt - 1) > 0.05:
            raise InputError(
                f"this is {dt:g}, but {locator.layout.part.label} has times of its own, which are "
                f"{np.median(gaps):g} apart. Remove it.",
                ("data", "dt"),
            )
