"""The tables that go with the answer, as text."""

from typing import Any

import numpy as np
import pandas as pd

from studyrunner.analysis.results import Results
from studyrunner.analysis.rivals import Rivals
from studyrunner.analysis.words import (
    is_missing,
    marked_model,
    model_name,
    number,
    percent,
    size_name,
    with_range,
)
from studyrunner.core.families import POD
from studyrunner.store.results import UNSCORED

TextTable = list[list[str]]  # the header first
_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 32, 64)  # that are shown, if there are more


def error_limit(results: Results) -> float | None:
    """The highest `nmse` of an accurate point."""
    if results.choices.empty:
        return None
    return results.rule.error_limit(results.choices.sort_values("nmse").iloc[0])


def recipe_text(results: Results) -> str:
    return " and ".join(results.runs.recipe.dropna().unique()) or "none"


def rule_text(results: Results) -> str:
    goal = results.rule
    near_best = (
        f"within {number(goal.error_factor)}× of the best point's and explaining at least "
        f"{100 * goal.variance_share:g}% as much"
    )
    limit = f"1% of the variance, or if higher, {near_best}"
    if goal.target:
        is_reached = error_limit(results) == goal.target
        limit = "as stated" if is_reached else f"{near_best}, as nothing reaches the stated error"
    return (
        "Small figures are ranges over the seeds. Explained: the share of the validation "
        "variance, each field counting alike. Near best: "
        f"better than the training mean, with an nmse of at most {number(error_limit(results))}. "
        f"That is {limit}. Disentangled: "
        f"an RMS correlation of at most {number(goal.correlation, 2)} among the needed latents, "
        "beyond what the held-out data leaves in doubt, and no pair of them above "
        f"{number(goal.pair_correlation, 2)}. A point with a collapsed or diverged seed "
        f"is never recommended. Recipe: {recipe_text(results)}."
    )


def _verdicts(results: Results, point: Any) -> list[str]:
    rivals = Rivals.on_validation(results, point)
    pod = None if point.model == POD else rivals.pod()
    accurate = point.accurate and rivals.mean().model_may_win
    disentangled = "in training" if point.model == POD else point.correlation_verdict
    return [pod.outcome if pod else "–", "yes" if accurate else "no", disentangled]


def by_latents(results: Results) -> TextTable:
    """The lowest error at each number of latents, beside POD's."""
    rows = [["latents", "lowest nmse", "by", "POD's nmse", ""]]
    lowest = results.ranked.sort_values("nmse").drop_duplicates("latents")
    if results.rule.error != "nmse" or len(lowest) < 2:
        return rows
    answer = results.choices.iloc[0].latents
    always = (*_SIZES, answer, lowest.latents.iloc[0])
    shown = lowest if len(lowest) <= len(_SIZES) else lowest[lowest.latents.isin(always)]
    for _, point in shown.sort_values("latents").iterrows():
        network = (
            f", {point.network}"
            if "network" in results.curve_keys and pd.notna(point.network)
            else ""
        )
        mark = "← recommended size" if point.latents == answer else ""
        scores = [number(point.nmse), model_name(point.model) + network, number(point.pod_nmse)]
        rows.append([str(point.latents), *scores, mark])
    return rows


def leading_points(results: Results, count: int) -> TextTable:
    """The best points overall, and each model's best."""
    ranked = results.choices.round({"det_r_active": 3})
    ranked = ranked[~(ranked.model.duplicated() & (ranked.point < 0))]  # one cut of each model
    shown = ranked[(np.arange(len(ranked)) < count) | ~ranked.model.duplicated()]
    keys = results.curve_keys[2:]
    uses = results.errors_of_uses
    metrics = [*uses, "nmse", "pod_nmse", "rms_corr", "det_r_active", "active", "needed"]
    verdicts = ["against POD", "near best", "disentangled"]
    rows = [["model", "m", "weight", *keys, "seeds", "explained", *metrics, *verdicts]]
    for _, point in shown.iterrows():
        settings = [size_name(point), *(number(point[key]) for key in ("weight", *keys))]
        settings.append("–" if point.model == POD else number(point.finished))
        scores = [
            with_range(point, name) if name in (*uses, "nmse", "rms_corr") else number(point[name])
            for name in metrics
        ]
        rows.append(
            [
                marked_model(point),
                *settings,
                percent(point.explained),
                *scores,
                *_verdicts(results, point),
            ]
        )
    return rows


def usable_spans(results: Results) -> TextTable:
    keys = results.curve_keys[1:]
    rows = [["model", "m", *keys[1:], "weights tried", "usable weights", "span in decades"]]
    for _, span in results.spans[results.spans.weights_tried > 1].sort_values(keys).iterrows():
        cells = ["none", "–"]
        if not is_missing(span.decades):
            weights = " to ".join(dict.fromkeys((number(span.low), number(span.high))))
            cells = [weights, f"{'at least ' if span.at_least else ''}{span.decades:.1f}"]
        rows.append(
            [marked_model(span), *(number(span[k]) for k in (*keys, "weights_tried")), *cells]
        )
    return rows


def run_list(results: Results) -> pd.DataFrame:
    """Every run, for the page to sort and filter."""
    settings = dict.fromkeys(["model", "latent_dim", "weight", *results.curve_keys])
    scores = dict.fromkeys([*results.errors_of_uses, "nmse", "rms_corr", "needed"])
    columns = ["run_id", "point", "seed", *settings, "status", *scores, "seconds", "reason"]
    return results.runs[columns].assign(model=results.runs.model.map(model_name))


def troubles(results: Results) -> TextTable:
    """Runs that failed or diverged, the most frequent causes first."""
    bad = results.runs[results.runs.status.isin(UNSCORED)]
    groups = sorted(bad.groupby(["status", "reason"]).run_id, key=lambda group: -len(group[1]))
    rows = [
        [str(key[0]), f"{len(ids):,}", ", ".join(ids[:3]) + ", ..." * (len(ids) > 3), str(key[1])]
        for key, ids in groups[:20]
    ]
    return [["status", "runs", "ids", "cause"], *rows]
