"""Interpolation between simulations, and the split that it is judged on."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy.interpolate import LinearNDInterpolator, RBFInterpolator
from scipy.spatial import Delaunay

from studyrunner.data.split import in_hull, spread_inside
from studyrunner.statistics.gaussian_process import likeliest_process
from studyrunner.statistics.interpolation import GP, LINEAR, RBF, Method, weigher


def design(seed, count, dimensions):
    """Spanning the unit box, so that no rescaling sets it apart from a reference."""
    known = np.random.default_rng(seed).random((count, dimensions))
    return (known - known.min(axis=0)) / np.ptp(known, axis=0)


def smooth(places):
    return np.sin(3 * places[:, 0]) + places[:, -1] ** 2


@pytest.mark.parametrize("dimensions", [2, 3, 6])
def test_linear_weights_are_those_of_the_delaunay_simplex(dimensions):
    known = design(dimensions, 25, dimensions)
    places = np.random.default_rng(0).dirichlet(np.ones(25), 10) @ known
    weights = weigher(Method(LINEAR), 5 + 1e3 * known)
    found = [weights(5 + 1e3 * place) @ smooth(known) for place in places]
    reference = LinearNDInterpolator(Delaunay(known), smooth(known))
    np.testing.assert_allclose(found, reference(places), atol=1e-7)


@pytest.mark.parametrize("dimensions", [1, 2, 7])
def test_linear_extrapolation_is_exact_for_a_plane(dimensions):
    known, slope = design(1, 40, dimensions), np.arange(1, dimensions + 1)
    place = np.full(dimensions, 1.2)
    assert weigher(Method(LINEAR), known)(place) @ known @ slope == pytest.approx(place @ slope)


def test_the_kernels_match_their_formulas():
    known, place = design(0, 30, 2), np.array([0.4, 0.6])
    spline = RBFInterpolator(known, smooth(known))(place[None])[0]
    assert weigher(Method(RBF), known)(place) @ smooth(known) == pytest.approx(spline)

    lengths, nugget = np.array([0.5, 2.0]), 1e-4
    kernel = np.exp(-(((known[:, None] - np.vstack([known, place])) / lengths) ** 2).sum(axis=2))
    system = np.block([[kernel[:, :-1] + nugget * np.eye(30), np.ones((30, 1))], [np.ones(30), 0]])
    kriging = np.linalg.solve(system, np.r_[kernel[:, -1], 1])[:-1]
    np.testing.assert_allclose(weigher(Method(GP, lengths, nugget), known)(place), kriging, 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_process_finds_an_idle_parameter_and_the_noise(seed):
    known, random = design(seed, 80, 2), np.random.default_rng(seed)
    clean = np.sin(np.outer(known[:, 0], [4, 5, 6]))
    quiet = likeliest_process(known, clean)
    noisy = likeliest_process(known, clean + 0.1 * random.normal(size=clean.shape))
    assert quiet.lengths[1] > 10 * quiet.lengths[0]
    assert quiet.nugget < 1e-6 < 1e-3 < noisy.nugget


@pytest.mark.parametrize("name", [LINEAR, RBF, GP])
def test_repeated_places_a_constant_parameter_and_thousands_of_simulations(name):
    for count, tolerance in ((40, 0.1), (1500, 0.003)):
        known = design(2, count, 2)
        known = np.column_stack([known[:, 0], np.full(count, 7.0), known[:, 1]])[[0, *range(count)]]
        method = likeliest_process(known, smooth(known)[:, None]) if name == GP else Method(name)
        place = np.array([0.5, 7, 0.5])
        found = weigher(method, known)(place) @ smooth(known)
        assert found == pytest.approx(smooth(place[None])[0], abs=tolerance)


@pytest.mark.parametrize("count", [5, 17, 35, 70])
def test_held_out_cases_cover_a_factorial_design_whatever_the_order(count):
    cases = np.array(list(product(np.linspace(-5, 20, 26), np.geomspace(1e4, 1e7, 7), [0, 1])))
    chosen = spread_inside(cases, count)
    for order in permutations(range(3)):
        assert set(spread_inside(cases[:, order], count)) == set(chosen)
    rest = np.delete(cases, chosen, axis=0)
    assert all(in_hull(rest, cases[index]) for index in chosen)
    for values in cases.T:  # each third of each parameter has its share
        for edge in np.quantile(values, [1 / 3, 2 / 3]):
            assert (values[chosen] <= edge).sum() == pytest.approx(
                count * (values <= edge).mean(), abs=1 + 0.05 * count
            )


def test_the_held_out_error_is_that_of_random_folds():
    """The error grows towards one end, where a bunched split would over- or understate it."""
    cases = np.array(list(product(np.linspace(0, 1, 30), np.linspace(0, 1, 12))))
    values = np.sin(9 * cases[:, 0] ** 2) * (1 + np.cos(5 * cases[:, 1]))

    def error(held):
        weights = weigher(Method(LINEAR), np.delete(cases, held, axis=0))
        found = [weights(case) @ np.delete(values, held) for case in cases[held]]
        return np.mean(abs(found - values[held]))

    inner = np.flatnonzero(~np.isin(cases, (0, 1)).all(axis=1))
    folds = np.array_split(np.random.default_rng(0).permutation(inner), 10)
    usual = np.mean([error(fold) for fold in folds])
    for count in (18, 36, 72):
        assert 0.5 < error(spread_inside(cases, count)) / usual < 1.5
