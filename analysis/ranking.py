"""Points from runs, ranked by the study's goal (docs/methods.md)."""

from typing import Any

import numpy as np
import pandas as pd

from studyrunner.core.families import POD
from studyrunner.core.metrics import METRICS, is_metric
from studyrunner.data.description import Description
from studyrunner.search.goal import BOUNDS, COLUMNS, Disentangled, Goal
from studyrunner.store.pod_errors import latent_count
from studyrunner.store.points import KINDS
from studyrunner.store.results import TRAINED, Status, setting_columns


def explained_by_field(scores: Any, description: Description) -> dict[str, float]:
    """The share of each varying field's held-out variance that a run or a point explains."""
    shares = {name: scores.get(f"energy_{name}") for name in description.fields}
    known = {name: float(share) for name, share in shares.items() if pd.notna(share)}
    return known or {description.fields[0]: float(scores["energy"])}


def points_table(runs: pd.DataFrame, goal: Goal) -> pd.DataFrame:
    """One row per point: each metric's mean, `_min` and `_max` over its fully trained seeds.

    A point that was stopped early shows that run's scores, and has `stopped` above zero.
    """
    runs = _with_every_score(runs)
    settings = setting_columns(runs.columns)  # `latents` among them
    energies = [name for name in runs if str(name).startswith("energy_")]
    points = runs.drop_duplicates("point").set_index("point")[settings]
    counts = pd.DataFrame({s.value: runs.status == s for s in Status}).groupby(runs.point).sum()
    trained = runs.status.isin(TRAINED)
    shown = trained | ((runs.status == Status.STOPPED) & ~runs.point.isin(runs.point[trained]))
    grouped = runs[shown].groupby("point")[[name for name in runs if is_metric(str(name))]]
    scores = [grouped.mean(), grouped.min().add_suffix("_min"), grouped.max().add_suffix("_max")]
    scores[0][list(BOUNDS)] = grouped.mean(skipna=False)[list(BOUNDS)]
    points = pd.concat([points, counts, *scores], axis=1).copy()
    points["explained"] = points[energies].mean(axis=1).fillna(points.energy)

    points["aligned"] = runs.aligned.groupby(runs.point).any()
    is_pod, newer = points.model == POD, trained & (runs.model != POD) & (runs.format_version > 1)
    points["set_aside"] = points.aligned & bool(newer.any())
    sound = points[[Status.COLLAPSED, Status.DIVERGED, Status.STOPPED]].sum(axis=1) == 0
    points["eligible"] = sound & (points.finished > 0)
    # One lucky seed must not outrank a point that has had all of them.
    seeds = points.finished.clip(upper=goal.seeds).where(points.eligible & ~points.set_aside)
    points["candidate"] = (seeds == seeds[~is_pod].max()) | is_pod
    points["accurate"] = accurate(points, points[points.candidate], goal)
    points["correlation_verdict"] = goal.disentangled(points)
    points["disentangled"] = points.eligible & (points.correlation_verdict == Disentangled.YES)
    points["uncorrelated"] = points.eligible & goal.uncorrelated(_as_ranked(points))
    points["cost"] = _costs(points, runs, goal)
    return points.reset_index()


def _with_every_score(runs: pd.DataFrame) -> pd.DataFrame:
    rows: list[Any] = runs[setting_columns(runs.columns)].to_dict("records")
    latents = np.array([latent_count(row["model"], row) for row in rows], int)
    return runs.assign(latents=latents, **{name: np.nan for name in METRICS if name not in runs})


def _as_ranked(points: pd.DataFrame) -> pd.DataFrame:
    """POD's coefficients are uncorrelated on the training data by construction, so it passes.

    It comes last among the models of its size, as they only stay ahead if they beat it.
    """
    is_pod = points.model == POD
    passing = {name: points[name].mask(is_pod, 0.0) for name in COLUMNS if "corr" in name}
    return points.assign(**passing, needed=points.needed.mask(is_pod, np.inf))


def _lowest_error(points: pd.DataFrame) -> "pd.Series[Any]":
    return points.sort_values("nmse").iloc[0]


def accurate(points: pd.DataFrame, rivals: pd.DataFrame, goal: Goal) -> "pd.Series[bool]":
    if rivals.empty:
        return pd.Series(False, points.index)
    return points.eligible & goal.accurate(points, _lowest_error(rivals))


def _costs(points: pd.DataFrame, runs: pd.DataFrame, goal: Goal) -> "pd.Series[float]":
    """A point whose mean passes a rule that none of its runs passes ranks as its best run does."""
    if not points.candidate.any():
        return pd.Series(np.nan, points.index)
    best, finished = _lowest_error(points[points.candidate]), runs[runs.status == Status.FINISHED]
    own = pd.Series(goal.cost(_as_ranked(points), best), points.index)
    of_runs = (
        pd.Series(goal.cost(_as_ranked(finished), best), finished.point).groupby(level=0).min()
    )
    of_runs = of_runs.reindex(points.index)
    return own.mask(of_runs // 1 > own // 1, of_runs)


def ranked(points: pd.DataFrame, goal: Goal) -> pd.DataFrame:
    """The candidates, the recommended point first."""
    return points[points.candidate].sort_values(["cost", goal.error, "point"])


def median_run(
    runs: pd.DataFrame, points: pd.DataFrame, point: int, goal: Goal
) -> "pd.Series[Any]":
    """The median in error of the point's seeds that themselves pass the rules that it passes.

    Of an even number, the worse of the middle two.
    """
    own = _with_every_score(runs[(runs.point == point) & runs.status.isin(TRAINED)])
    if points.candidate.any():
        costs = goal.cost(own, _lowest_error(points[points.candidate]))
        passes = costs // 1 <= points.cost[points.point == point].iloc[0] // 1
        own = own[passes] if passes.any() else own
    if goal.error == "nmse" and (beats_pod := own.nmse < own.pod_nmse).any():
        own = own[beats_pod]
    return own.sort_values([goal.error, "seed"]).iloc[len(own) // 2]


def on_front(costs: pd.DataFrame) -> "pd.Series[bool]":
    """The rows that no other row beats; lower is better in every column."""
    values = costs.to_numpy(float)
    beaten = [((values <= row).all(axis=1) & (values < row).any(axis=1)).any() for row in values]
    return ~pd.Series(beaten, costs.index, dtype=bool) & costs.notna().all(axis=1)


def curve_keys(runs: pd.DataFrame) -> list[str]:
    """The settings that points must share to lie on one curve over the weight."""
    always = ["model", "latent_dim", *(name for name in KINDS if runs[name].nunique() > 1)]
    further = [name for name in setting_columns(runs.columns) if name not in (*always, "weight")]
    differ = (runs.groupby(always, dropna=False)[further].nunique() > 1).any()
    return [*always, *(name for name in further if differ[name])]


def curves(points: pd.DataFrame, keys: list[str]) -> list[pd.DataFrame]:
    """The points by rising weight, a frame per curve. Aligned points never join others."""
    groups = points.sort_values("weight").groupby([*keys, "aligned"], dropna=False)
    return [curve for _, curve in groups]


def spans(points: pd.DataFrame, shared: list[str], goal: Goal) -> pd.DataFrame:
    """Per curve, the widest unbroken stretch of weights that are accurate and uncorrelated."""
    trained = points[
        (points.stopped == 0) & (points[[*TRAINED, Status.DIVERGED]].sum(axis=1) > 0)
    ].copy()
    trained["usable"] = False
    for _, peers in trained.groupby(["latent_dim", "set_aside", *KINDS], dropna=False):
        good = accurate(peers, peers[peers.eligible], goal) & peers.uncorrelated
        trained.loc[peers.index, "usable"] = good
    keys, rows = [*shared, "aligned"], []
    for curve in curves(trained[trained.weight > 0], shared):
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
