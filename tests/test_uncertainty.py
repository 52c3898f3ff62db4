"""Coverage and false verdicts, by seeded simulation of data whose truth is known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from studyrunner.analysis.contest import Contest, Outcome
from studyrunner.search.goal import CORRELATION
from studyrunner.statistics.correlation import rms_interval

TRIALS = 400


def autoregressive(steps, memory):
    def draw(random, count):
        noise = random.normal(size=(steps + 300, count))
        return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[300:], None

    return draw


def periodic(random, count):
    """A wake's harmonics on 100 snapshots, about 13 to the period."""
    phase = 2 * np.pi * np.arange(100) / random.uniform(12, 14.5) + random.uniform(0, 7)
    waves = [(np.sin, np.cos)[j % 2]((1 + j // 2) * phase) for j in range(count)]
    return np.sqrt(2) * np.array(waves).T + 0.05 * random.normal(size=(100, count)), None


def simulations(number):
    """Half of the variance lies between the simulations."""

    def draw(random, count):
        between = np.repeat(random.normal(size=(number, count)), 25, axis=0)
        within = autoregressive(25 * number, 0.8)(random, count)[0]
        return (between + within) / np.sqrt(2), np.repeat(np.arange(number), 25)

    return draw


DATA = {
    "independent, 100": autoregressive(100, 0),
    "AR(0.5), 100": autoregressive(100, 0.5),
    "AR(0.9), 100": autoregressive(100, 0.9),
    "AR(0.9), 400": autoregressive(400, 0.9),
    "AR(0.9), 2000": autoregressive(2000, 0.9),
    "periodic, 100": periodic,
    "5 simulations": simulations(5),
    "20 simulations": simulations(20),
}


def contests(draw, ratio):
    """Skewed errors that share their hard samples, and whose true means are in this ratio."""
    random = np.random.default_rng(0)
    for _ in range(TRIALS):
        z, simulation = draw(random, 6)
        shared, model, baseline = np.exp(0.5 * z[:, [4, 0, 1]]).T
        yield Contest.of_samples(ratio * shared * model, shared * baseline, simulation)


def bounds(draw, latents, true):
    random = np.random.default_rng(0)
    mixing = np.linalg.cholesky(true + (1 - true) * np.eye(latents)).T
    drawn = (draw(random, latents) for _ in range(TRIALS))
    return [found for z, simulation in drawn if (found := rms_interval(z @ mixing, simulation))]


@pytest.mark.parametrize("name", DATA)
def test_equal_errors_are_seldom_called_a_win_or_a_loss(name):
    outcomes = [contest.outcome for contest in contests(DATA[name], 1)]
    assert outcomes.count(Outcome.BETTER) + outcomes.count(Outcome.WORSE) < 0.09 * TRIALS


@pytest.mark.parametrize("name", [name for name in DATA if name != "AR(0.9), 100"])
def test_a_tenfold_gain_is_called_a_win(name):
    told = [contest for contest in contests(DATA[name], 0.1) if contest.interval]
    assert len(told) > 0.6 * TRIALS
    assert np.mean([contest.outcome == Outcome.BETTER for contest in told]) > 0.8
    assert np.mean([c.interval.low <= -0.9 <= c.interval.high for c in told]) > 0.88


@pytest.mark.parametrize("latents", [2, 6])
@pytest.mark.parametrize("name", DATA)
def test_at_the_threshold_a_verdict_on_correlation_is_rare(name, latents):
    found = bounds(DATA[name], latents, CORRELATION)
    assert sum(interval.high <= CORRELATION for interval in found) < 0.07 * TRIALS
    assert sum(interval.low > CORRELATION for interval in found) < 0.11 * TRIALS


@pytest.mark.parametrize("latents", [2, 6])
def test_a_clean_wake_of_100_snapshots_can_be_told(latents):
    clean, mixed = bounds(periodic, latents, 0), bounds(periodic, latents, 0.4)
    assert sum(interval.high <= CORRELATION for interval in clean) > 0.9 * TRIALS
    assert sum(interval.low > CORRELATION for interval in mixed) > 0.9 * TRIALS


@pytest.mark.parametrize("draw", [autoregressive(6, 0), simulations(4)], ids=["6", "4 simulations"])
def test_too_few_blocks_give_no_interval(draw):
    assert not bounds(draw, 2, 0)
    assert not any(contest.interval for contest in contests(draw, 1))


def test_two_exact_reconstructions_tie():
    errors = np.random.default_rng(0).random(100) * 1e-15
    assert Contest.of_samples(errors, 0 * errors, None).outcome == Outcome.TIE
