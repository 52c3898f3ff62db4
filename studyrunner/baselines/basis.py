"""Makes the POD basis that a study's modal networks and its POD model share."""

import hashlib
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from studyrunner.baselines.interpolation import rough_spline_error
from studyrunner.baselines.pod import Matrix, Pod, Tiles
from studyrunner.baselines.pod_fit import ModeSource, inner_products
from studyrunner.core import files, locks, machine
from studyrunner.core.architecture import FEWEST_MODES, MOST_MODES
from studyrunner.data.basis import BASIS, Basis, BasisSummary, cached_stem, project, summary_at
from studyrunner.data.description import UNUSED, VALIDATION
from studyrunner.data.snapshots import BLOCK_VALUES, Samples, Snapshots

_FLOOR = 1e-3  # the training data's `nmse` that a modal network's modes may leave
_PARAMETRIC_FLOOR = 1e-7  # that the stored modes may leave: interpolation can be nearly exact
_FEWEST_ROWS = 16  # of snapshots for each pass over the modes


def find_basis(snapshots: Snapshots, modes: int, *, modal: bool) -> BasisSummary:
    """A basis in the cache, with at least so many modes; for `modal` networks, all they need."""
    modes = max(modes, FEWEST_MODES)
    most = MOST_MODES if modal or snapshots.description.parameter_names else FEWEST_MODES
    pointer = snapshots.folder / f"modes-{modes}-{most}.txt"
    with locks.exclusive(snapshots.folder / f"{BASIS}.lock"):
        found = pointer.exists() and summary_at(cached_stem(snapshots.folder, pointer.read_text()))
        summary = found or _make(snapshots, modes, most)
        files.write(pointer, summary.digest, durable=False)
    return summary


def stored_modes(modes: Matrix, tiles: Tiles) -> ModeSource:
    return lambda span, count: modes[:count, span] * tiles.root[span]


def _rank(pod: Pod, floor: float, most: int) -> int:
    """The fewest modes that leave little, rounded up."""
    enough = int(np.count_nonzero(pod.unexplained > floor))
    return min(FEWEST_MODES * max(1, math.ceil(enough / FEWEST_MODES)), most, pod.rank)


def _make(snapshots: Snapshots, wanted: int, most_rank: int) -> BasisSummary:
    samples, tiles = snapshots.samples, Tiles(snapshots.samples)
    pod = Pod(tiles, wanted, most_rank)
    rank = _rank(pod, _FLOOR, most_rank)
    if snapshots.description.parameter_names:
        wanted = max(wanted, _rank(pod, _PARAMETRIC_FLOOR, most_rank))
    count = min(max(rank, wanted), pod.rank)
    machine.check_disk(
        snapshots.folder, 4 * count * len(tiles.root), "the POD modes", machine.MOVE_CACHE
    )
    draft = snapshots.folder / f"draft{files.PARTIAL}"
    modes = _write_modes(pod, tiles, count, draft)
    coefficients = _coefficients(samples, modes, tiles.root)
    validation = samples.indices(VALIDATION)
    if samples.has_gaps:  # errors are then taken in the fields themselves
        norms, dots, grams = np.empty((3, 0))
        floor = _floor_with_gaps(samples, modes[:rank], coefficients[:, :rank], tiles.root)
    else:
        products = inner_products(tiles, stored_modes(modes, tiles), count, validation)
        norms, dots, grams = products.norms, products.dots, products.grams[:, 0]
        explained = (dots.sum(axis=0)[:, :rank] ** 2).sum()
        floor = max(0, 1 - explained / norms.sum()) if norms.any() else 0
    digest = hashlib.sha256(coefficients.tobytes() + str(rank).encode()).hexdigest()[:16]
    interpolation = rough_spline_error(snapshots.description, coefficients)
    basis = Basis(
        summary=BasisSummary(digest, count, rank, float(floor), interpolation),
        modes=modes,
        coefficients=coefficients,
        unexplained=pod.unexplained[: count + 1],
        is_complete=np.array(count == pod.rank < max(wanted, most_rank)),
        validation_norms=norms,
        validation_dots=dots,
        grams=grams,
    )
    stem = cached_stem(snapshots.folder, digest)
    draft.replace(stem.with_suffix(".npy"))
    basis.save_beside_modes(stem)
    return basis.summary


def _write_modes(pod: Pod, tiles: Tiles, count: int, path: Path) -> Matrix:
    modes = np.lib.format.open_memmap(path, "w+", np.float32, (count, len(tiles.root)))
    unscale = np.divide(1, tiles.root, out=np.zeros_like(tiles.root), where=tiles.root > 0)
    for span in tiles.spans:
        modes[:, span] = pod.modes(span, count) * unscale[span]
    return np.asarray(modes)


def _parts(samples: Samples, indices: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    height = max(_FEWEST_ROWS, BLOCK_VALUES // samples.values[0].size)
    return np.array_split(indices, math.ceil(len(indices) / height))


def _coefficients(samples: Samples, modes: Matrix, root: Matrix) -> NDArray[np.float32]:
    coefficients = np.zeros((len(samples.role), len(modes)), np.float32)
    factors = (root**2).astype(np.float32)
    for rows in _parts(samples, np.flatnonzero(samples.role != UNUSED)):
        x, gaps = samples.values[rows].reshape(len(rows), -1), None
        if samples.has_gaps:
            gaps = np.isnan(x)
            x[gaps] = 0
        coefficients[rows] = project(x, gaps, modes, factors)
    return coefficients


def _floor_with_gaps(samples: Samples, modes: Matrix, coefficients: Matrix, root: Matrix) -> float:
    left = whole = 0.0
    for rows in _parts(samples, samples.indices(VALIDATION)):
        x = samples.values[rows].reshape(len(rows), -1)
        left += np.nansum(((coefficients[rows] @ modes - x) * root) ** 2)
        whole += np.nansum((x * root) ** 2)
    return left / whole if whole else 0
