"""Points from runs, and the rules that judge them (docs/methods.md)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studyrunner.table import FURTHER_SETTINGS, METRICS, SETTINGS

STATUSES = ("finished", "collapsed", "diverged", "stopped", "failed")
TRAINED = ("finished", "collapsed")


@dataclass(frozen=True)
class Rule:
    error: str  # nmse, or prediction_error where that is what the study minimises
    error_factor: float
    variance_share: float
    correlation: float
    seeds: int


def points_table(runs: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    """One row per point: each metric's mean, `_min` and `_max` over its fully trained seeds.

    A point that was stopped early shows that run's scores, and has `stopped` above zero.
    """
    settings = [name for name in (*SETTINGS, *FURTHER_SETTINGS) if name in runs]
    metrics = [name for name in (*METRICS, "prediction_error") if name in runs]
    points = runs.drop_duplicates("point").set_index("point")[settings]
    counts = pd.DataFrame({s: runs.status == s for s in STATUSES}).groupby(runs.point).sum()
    trained = runs.status.isin(TRAINED)
    shown = trained | ((runs.status == "stopped") & ~runs.point.isin(runs.point[trained]))
    grouped = runs[shown].groupby("point")[metrics]
    scores = [grouped.mean(), grouped.min().add_suffix("_min"), grouped.max().add_suffix("_max")]
    points = pd.concat([points, counts, *scores], axis=1)

    sound = points[["collapsed", "diverged", "stopped"]].sum(axis=1) == 0
    points["eligible"] = sound & (points.finished > 0)
    # One lucky seed must not outrank a point that has had all of them.
    complete = points.eligible & (points.finished + points.failed >= rule.seeds)
    points["candidate"] = complete if complete.any() else points.eligible
    points["accurate"] = accurate(points, points[points.candidate], rule)
    points["disentangled"] = points.eligible & (points.rms_corr <= rule.correlation)
    return points.reset_index()


def accurate(points: pd.DataFrame, rivals: pd.DataFrame, rule: Rule) -> "pd.Series[bool]":
    if rivals.empty:
        return pd.Series(False, points.index)
    best = rivals.sort_values("nmse").iloc[0]
    explained = points.mean_nmse - points.nmse >= rule.variance_share * (best.mean_nmse - best.nmse)
    close = (points.nmse <= rule.error_factor * best.nmse) & explained
    return pd.Series(points.eligible & (close | (points.nmse <= best.nmse)), dtype=bool)


def ranked(points: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    """The candidates, the recommended point first."""
    pool = points[points.candidate]
    if rule.error != "nmse":
        return pool.sort_values([rule.error, "point"])
    both, close = pool.accurate & pool.disentangled, pool.accurate & ~pool.disentangled
    return pd.concat(
        [
            pool[both].sort_values(["needed", "nmse", "point"]),
            pool[close].sort_values(["rms_corr", "nmse", "point"]),
            pool[~pool.accurate].sort_values(["nmse", "point"]),
        ]
    )


def median_run(runs: pd.DataFrame, point: int, error: str) -> str:
    """Of an even number of seeds, the worse of the middle two."""
    own = runs[(runs.point == point) & runs.status.isin(TRAINED)].sort_values([error, "seed"])
    return str(own.run_id.iloc[len(own) // 2])


def on_front(costs: pd.DataFrame) -> "pd.Series[bool]":
    """The rows that no other row beats; lower is better in every column."""
    values = costs.to_numpy(float)
    beaten = [((values <= row).all(axis=1) & (values < row).any(axis=1)).any() for row in values]
    return ~pd.Series(beaten, costs.index, dtype=bool) & costs.notna().all(axis=1)


def curve_keys(points: pd.DataFrame) -> list[str]:
    """The settings that points must share to lie on one curve over the weight."""
    varied = [
        name
        for name in FURTHER_SETTINGS
        if name in points and (points.groupby(["model", "latent_dim"])[name].nunique() > 1).any()
    ]
    return ["model", "latent_dim", *varied]


def spans(points: pd.DataFrame, rule: Rule) -> pd.DataFrame:
    """Per curve, the widest unbroken stretch of weights that are accurate and disentangled."""
    trained = points[
        (points.stopped == 0) & (points[[*TRAINED, "diverged"]].sum(axis=1) > 0)
    ].copy()
    trained["usable"] = False
    for _, peers in trained.groupby("latent_dim"):
        good = accurate(peers, peers[peers.eligible], rule) & peers.disentangled
        trained.loc[peers.index, "usable"] = good
    keys, rows = curve_keys(points), []
    for _, curve in trained[trained.weight > 0].sort_values("weight").groupby(keys, dropna=False):
        weights, usable = curve.weight.to_numpy(), curve.usable.to_numpy()
        edges = np.flatnonzero(np.diff(np.r_[False, usable, False])).reshape(-1, 2)
        row = {key: curve[key].iloc[0] for key in keys} | {"weights_tried": len(weights)}
        if len(edges):
            first, end = max(edges, key=lambda edge: weights[edge[1] - 1] / weights[edge[0]])
            low, high = weights[first], weights[end - 1]
            row |= {"low": low, "high": high, "decades": np.log10(high / low)}
            row["at_least"] = bool(first == 0 or end == len(weights))
        rows.append(row)
    return pd.DataFrame(
        rows, columns=[*keys, "weights_tried", "low", "high", "decades", "at_least"]
    )
