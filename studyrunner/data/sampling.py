"""The two ways of cutting a data set into samples: by snapshot, and by whole simulation.

All that depends on the choice is here, so that no other code asks which one a model takes.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.families import SampleKind, family_of
from studyrunner.data import series
from studyrunner.data.description import TRAINING, VALIDATION, Description
from studyrunner.data.snapshots import Samples, Snapshots
from studyrunner.data.spherical import spherical_mean

Values = TypeVar("Values", bound=Any)  # a NumPy array, or a PyTorch tensor
_FEWEST_SERIES = 3  # to train on


class Sampling:
    """By snapshot: a sample is (field, *space). `BySeries` overrides all of it."""

    leading_axes: tuple[str, ...] = ("snapshot",)  # of users' arrays, before (field, *space)
    judged_role = VALIDATION  # the split on which the latents' statistics are taken
    pod_name, pod_label = "pod", "POD"  # of the baseline that takes the same samples
    spans_time = False

    def problem(self, description: Description) -> str | None:
        """Why this data cannot be cut so, as the end of a sentence about the model."""
        return None

    def samples(self, snapshots: Snapshots) -> Samples:
        return snapshots.samples

    def shape(self, description: Description) -> tuple[int, ...]:
        return description.shape

    def roles(self, description: Description) -> NDArray[np.int8]:
        return description.role

    def independent_units(self, description: Description, role: int) -> NDArray[np.int64] | None:
        """The simulation of each sample of a split; None if they are all of one series."""
        return description.independent_simulations(role)

    def samples_holding(
        self, description: Description, snapshots: NDArray[np.intp]
    ) -> NDArray[Any]:
        return snapshots

    def identities(self, description: Description) -> dict[str, NDArray[Any]]:
        """The columns that tell the samples apart."""
        return {"simulation": description.simulation, "time": description.time}

    def resampled(self, x: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
        """Users' samples, with as many steps as a network of that shape takes."""
        return x

    def swapped(self, x: Values) -> Values:
        """From users' order of axes to the networks', or back."""
        return x

    def as_samples(self, snapshots: NDArray[Any]) -> NDArray[Any]:
        """In users' order, from one simulation's (time, field, *space)."""
        return snapshots

    def history(self, samples: NDArray[Any]) -> NDArray[Any]:
        """One simulation's (time, field, *space), from its samples in users' order."""
        return samples

    def by_simulation(self, description: Description, latents: NDArray[Any]) -> NDArray[Any]:
        """The training simulations' latents, as (simulation, sample, latent)."""
        return series.histories(description, latents)

    def between_neighbours(
        self, latents: NDArray[Any], shares: NDArray[np.float64], groups: Sequence[int]
    ) -> NDArray[Any]:
        """Linear interpolation of a few simulations' latents, step by step."""
        return np.tensordot(shares, latents, 1)


class BySeries(Sampling):
    """A sample is (time, field, *space) for users, and (field, time, *space) for networks."""

    leading_axes = ("simulation", "time")
    judged_role = TRAINING  # a handful of held-out simulations says nothing about correlation
    pod_name, pod_label = "series_pod", "POD of whole series"
    spans_time = True

    def problem(self, description: Description) -> str | None:
        training = description.simulations(TRAINING)
        shared = np.intersect1d(training, description.simulations(VALIDATION))
        if len(training) >= _FEWEST_SERIES and not len(shared):
            return None
        return (
            f"learns whole simulations, and needs at least {_FEWEST_SERIES} to train on; there "
            f"are {len(training)}. Name a simulation axis in 'data.axes'."
        )

    def samples(self, snapshots: Snapshots) -> Samples:
        return series.as_series(snapshots)

    def shape(self, description: Description) -> tuple[int, ...]:
        return description.shape[0], series.common_length(description), *description.shape[1:]

    def roles(self, description: Description) -> NDArray[np.int8]:
        return series.series_roles(description)

    def independent_units(self, description: Description, role: int) -> NDArray[np.int64]:
        return description.simulations(role)

    def samples_holding(
        self, description: Description, snapshots: NDArray[np.intp]
    ) -> NDArray[Any]:
        return np.unique(description.simulation[snapshots])

    def identities(self, description: Description) -> dict[str, NDArray[Any]]:
        return {"simulation": np.arange(len(description.parameters))}

    def resampled(self, x: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
        return series.resample(x.swapaxes(0, 1), shape[1]).swapaxes(0, 1)

    def swapped(self, x: Values) -> Values:
        swapped: Values = x.swapaxes(1, 2)
        return swapped

    def as_samples(self, snapshots: NDArray[Any]) -> NDArray[Any]:
        return snapshots[None]

    def history(self, samples: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(samples[0])

    def by_simulation(self, description: Description, latents: NDArray[Any]) -> NDArray[Any]:
        return latents[description.simulations(TRAINING), None]

    def between_neighbours(
        self, latents: NDArray[Any], shares: NDArray[np.float64], groups: Sequence[int]
    ) -> NDArray[Any]:
        """For each group of latents, their spherical mean."""
        by_group = np.split(latents[:, 0], np.cumsum(groups)[:-1], axis=1)
        return np.concatenate([spherical_mean(group, shares) for group in by_group])[None]


BY_SNAPSHOT, BY_SERIES = Sampling(), BySeries()


def sampling_of(model: str) -> Sampling:
    return BY_SERIES if family_of(model).sample is SampleKind.SERIES else BY_SNAPSHOT
