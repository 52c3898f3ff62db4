"""Main frequencies and pairs, on signals where they are known."""

import numpy as np
import pytest

from studyrunner.statistics.spectra import Spectra


@pytest.mark.parametrize("seed", range(10))
def test_frequencies_and_pairs(seed):
    random = np.random.default_rng(seed)
    steps, step = int(random.integers(100, 900)), 10 ** random.uniform(-4, 2)
    frequency = random.uniform(0.06, 0.15) / step
    phase = 2 * np.pi * frequency * step * np.arange(steps) + random.uniform(0, 6)
    z = np.column_stack(
        [
            7 + np.cos(phase),
            np.cos(2 * phase),
            0.01 * np.sin(phase) + 0.003 * np.sin(3 * phase),
            np.sin(2 * phase),
            np.cos(3 * phase),
            -np.cos(3 * phase),  # in step with the one before, so no pair
            np.linspace(0, 1, steps),
            np.zeros(steps),
        ]
    )
    table = Spectra.of([z], step).table()
    np.testing.assert_allclose(table.frequency[:6] / frequency, [1, 2, 1, 2, 3, 3], rtol=1e-3)
    assert table.frequency[6:].isna().all()
    assert table.pair.fillna("").tolist() == ["z3", "z4", "z1", "z2", "", "", "", ""]
    np.testing.assert_allclose(table.share[[0, 2]], [1, 1 / 1.09], atol=0.01)


def test_simulations_of_any_phase_and_length_are_pooled():
    phases = [0.7 * np.arange(steps) + steps for steps in (60, 71, 83)]
    table = Spectra.of([np.column_stack([np.cos(p), np.sin(p)]) for p in phases], 0.5).table()
    np.testing.assert_allclose(table.frequency, 0.7 / (2 * np.pi * 0.5), rtol=2e-3)
    assert table.pair.tolist() == ["z2", "z1"]


def test_noise_has_no_clear_peak_and_no_pair():
    table = Spectra.of([np.random.default_rng(0).normal(size=(400, 12))], 1).table()
    assert not (table.share > 0.2).any()
    assert table.pair.isna().all()
