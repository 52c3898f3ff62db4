"""Values that would make every score meaningless are bad input."""

import numpy as np
import pytest

from studyrunner import InputError
from studyrunner.commands import planning
from tests.support import prepared, save_h5, waves, write_study


def prepare(tmp_path, data):
    path = save_h5(tmp_path / "d.h5", data)
    return prepared(path, fields=["u", "p"], axes=["time", "x", "y"], validation=20, test=20)


@pytest.mark.parametrize("value", [1e25, -1e9])
@pytest.mark.parametrize(
    ("step", "words"),
    [
        (90, "validation data, at simulation 0, snapshot 90, x index 3, y index 2"),
        (110, "test data, at simulation 0, snapshot 110, x index 3, y index 2"),
        (0, "training value at x index 3, y index 2"),
        (40, "training value at x index 3, y index 2"),
    ],
)
def test_a_value_far_from_all_others(tmp_path, value, step, words):
    data = waves()
    data["u"][step, 3, 2] = value
    with pytest.raises(InputError, match=f"'u' .*{words}"):
        prepare(tmp_path, data)


def test_a_field_that_held_out_data_has_only_where_it_is_masked(tmp_path):
    data = waves()
    data["u"][:80, :2] = np.nan
    data["u"][80:100, 2:] = np.nan
    with pytest.raises(InputError, match="'u' has no value in the validation data"):
        prepare(tmp_path, data)


def test_strong_growth_is_no_fault(tmp_path):
    data = waves()
    data["u"] *= np.exp(np.arange(120) / 6)[:, None, None]
    assert 1000 < abs(prepare(tmp_path, data).samples.values).max() < 1e6


@pytest.mark.parametrize(
    "change",
    [
        "training.epochs=1e9",
        "training.epochs={low: 1, high: 1e9}",
        "search.start={model: ae, epochs: 1e9}",
        "search.model={lsh_vae: {groups: 1e9}}",
        "search.model={lsh_vae: {resamples: 1e9}}",
    ],
)
def test_counts_that_would_fill_the_memory(tmp_path, change):
    with pytest.raises(InputError, match="less than or equal to"):
        planning.read_study(write_study(tmp_path), [change])
