"""Small data sets with known values, and the way from `inspect` to prepared snapshots."""

import numpy as np
from ruamel.yaml import YAML
from scipy.spatial import Delaunay, KDTree

from studyrunner.commands.inspecting import inspect
from studyrunner.data.cache import prepare
from studyrunner.settings.data import Data
from tests.support import physical, run_here

TIMES = 0.25 * np.arange(1, 13)
X, Y = np.linspace(0, 2, 6), np.array([-1.0, -0.5, 0.25, 1.0])
GRID = np.stack(np.meshgrid(X, Y, indexing="ij"), axis=-1).reshape(-1, 2)
POINTS = np.random.default_rng(0).random((30, 2)).round(4) * [2, 1]
TRIANGLES = Delaunay(POINTS).simplices


def flow(points, time, case=0):
    """(field, point): two fields that no reordering of points or times leaves as they are."""
    x, y = np.asarray(points, float).T[:2]
    u = np.sin(3 * x - (2 + 0.3 * case) * time) * (2 + y) + time
    return np.array([u, 5 + np.cos(2 * y + 1.3 * time + case) * (1 + x)])


def history(points, times=TIMES, case=0):
    return np.array([flow(points, time, case) for time in times])


def on_grid(times=TIMES, case=0):
    """(time, field, x, y)."""
    return history(GRID, times, case).reshape(len(times), 2, len(X), len(Y))


def in_space(points):
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


def suggested(target, **options):
    """The `data` section that `inspect` prints."""
    return YAML(typ="safe").load(inspect([str(target)], **options)[1])["data"]


def inspected(target, blocks=(), **changes):
    return prepare(Data.model_validate(suggested(target, blocks=blocks) | changes))


def report_from_inspect(target, folder):
    """Only the search is cut down; the `data` section stays as it was printed."""
    (folder / "study.yaml").write_text(inspect([str(target)])[1])
    search = "search={sampler: grid, seeds: 1, model: {ae: {}}, latent_dim: 2}"
    results = run_here(folder / "study.yaml", folder / "out", [search, "training.epochs=2"])
    assert results.runs.status.tolist() == ["finished"]
    assert results.description.field_label(0).split()[0] in results.folder.report.read_text()
    return results


def at(snapshots, points):
    """(snapshot, field, point), looked up by where the prepared geometry says its points are."""
    known = snapshots.description.geometry.positions()
    distances, nearest = KDTree(known[:, : points.shape[1]]).query(points)
    assert distances.max() < 1e-5
    values = physical(snapshots)
    return values.reshape(*values.shape[:2], -1)[..., nearest]


def assert_flow(snapshots, points, times=TIMES, cases=(0,), timed=True):
    wanted = np.concatenate([history(points, times, case) for case in cases])
    np.testing.assert_allclose(at(snapshots, points), wanted, atol=1e-4)
    assert ("time" in snapshots.description.geometry.labels) == timed
    if timed:
        np.testing.assert_allclose(snapshots.description.time, np.tile(times, len(cases)))


def write_table(path, columns, **options):
    import pandas as pd

    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(path, **{"index": False} | options)


def point_columns(points, time, case=0):
    u, v = flow(points, time, case)
    return {"x": points[:, 0], "y": points[:, 1], "u": u, "v": v}
