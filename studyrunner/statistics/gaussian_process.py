"""The length scales and the noise of a Gaussian process, by maximum likelihood."""

import numpy as np

from studyrunner.statistics.interpolation import GP, Array, Method, UnitBox, Warp

_MOST_PLACES = 150  # that the likelihood is taken over
_LENGTHS, _NUGGETS = (0.01, 30.0), (1e-10, 1.0)  # their bounds


def likeliest_process(known: Array, values: Array, power: float = 1) -> Method:
    """One for all columns of `values`, which has a row for each known place."""
    from scipy.linalg import cho_factor, cho_solve
    from scipy.optimize import minimize

    some = np.random.default_rng(0).permutation(len(known))[:_MOST_PLACES]
    known = Warp(known, power)(known)
    places, values = UnitBox(known)(known[some]), values[some] - values[some].mean(axis=0)
    gram, count = values @ values.T, len(some)
    squares = (places[:, None] - places[None]) ** 2  # (place, place, parameter)

    def unlikelihood(logs: Array) -> tuple[float, Array]:
        """Per column, at the likeliest variance; with its gradient in the logarithms."""
        scaled, nugget = squares * np.exp(-2 * logs[:-1]), np.exp(logs[-1])
        kernel = np.exp(-scaled.sum(axis=2))
        factor = cho_factor(kernel + nugget * np.eye(count))
        inverse = cho_solve(factor, np.eye(count))
        spread = max(float((inverse * gram).sum()), 1e-300)
        in_kernel = (inverse - count / spread * inverse @ gram @ inverse) / 2
        in_lengths = 2 * np.tensordot(in_kernel * kernel, scaled)
        value = np.log(factor[0].diagonal()).sum() + count / 2 * np.log(spread)
        return value, np.r_[in_lengths, nugget * in_kernel.trace()]

    dimensions = places.shape[1]
    starts = [np.log([length] * dimensions + [1e-4]) for length in (0.1, 0.3, 1, 3)]
    logs = minimize(
        unlikelihood,
        min(starts, key=lambda start: unlikelihood(start)[0]),
        jac=True,
        bounds=np.log([_LENGTHS] * dimensions + [_NUGGETS]),
        options={"maxfun": 60},
    ).x
    return Method(GP, np.exp(logs[:-1]), float(np.exp(logs[-1])), power)
