"""One flow, in every format, order and orientation, gives the same snapshots from `inspect` on."""

import numpy as np
import pytest

from tests.data.samples import GRID, TIMES, assert_flow, at, history, inspected, report_from_inspect
from tests.data.writers import WRITERS

STATE_THEIR_TIMES = (
    "netcdf3", "netcdf4", "zarr2", "zarr3", "hdf5", "long table", "pvd", "series", "vtkhdf", "xdmf",
    "exodus", "cgns", "tecplot zones",
)  # fmt: skip


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
@pytest.mark.parametrize("name", WRITERS)
def test_the_same_snapshots(tmp_path, name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    snapshots = inspected(WRITERS[name](tmp_path, random))
    np.testing.assert_allclose(at(snapshots, GRID), history(GRID), atol=1e-4)
    if name in STATE_THEIR_TIMES or any(tmp_path.glob("*0[._p]25*")):
        assert_flow(snapshots, GRID, TIMES)


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_from_inspect_to_a_report(tmp_path, name):
    (tmp_path / "data").mkdir()
    target = WRITERS[name](tmp_path / "data", np.random.default_rng(0))
    description = report_from_inspect(target, tmp_path).description
    assert (len(description.role), len(description.fields)) == (len(TIMES), 2)
