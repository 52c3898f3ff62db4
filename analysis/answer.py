"""The study's answer, and the reasons to doubt it, in plain sentences and tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from studyrunner.analysis import ranking
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import (
    counted,
    is_missing,
    model_name,
    number,
    percent,
    point_name,
    with_range,
)
from studyrunner.data import series
from studyrunner.data.description import VALIDATION
from studyrunner.models.spec import SERIES_MODEL

TextTable = list[list[str]]  # the header first
BASELINE_NAMES = {"linear": "linear interpolation", "pod_rbf": "POD with radial basis functions"}
_UNTELLING = 0.4  # the threshold for correlation at 25 validation snapshots
_EDGE = 0.05  # of the tried range of weights, in decades


def findings(results: Results) -> list[str]:
    if results.ranked.empty:
        tried = "No run has ended yet" if results.runs.empty else "No point has trained soundly"
        return [f"{tried}, so there is nothing to recommend."]
    best = results.ranked.iloc[0]
    said = (
        _prediction(results, best)
        if results.rule.error != "nmse"
        else _reconstruction(results, best)
    )
    return [*said, *_doubts(results, best)]


def _full_name(results: Results, point: Any) -> str:
    keys = [key for key in ranking.curve_keys(results.points)[2:] if not is_missing(point[key])]
    return ", ".join([point_name(point), *(f"{key} {number(point[key])}" for key in keys)])


def _choice(results: Results, best: Any) -> str:
    return f"{_full_name(results, best)} (run {results.recommended})"


def _reconstruction(results: Results, best: Any) -> Iterator[str]:
    rule = results.rule
    if not best.nmse < best.mean_nmse:
        yield (
            f"No model does better on validation data than the training mean: the best, "
            f"{_choice(results, best)}, has an error (nmse) of {number(best.nmse)} against "
            f"{number(best.mean_nmse)}. Do not use it. Train longer or on more data, or check "
            "that the held-out data resembles the training data."
        )
    else:
        needed = (
            ""
            if is_missing(best.needed)
            else f" and needs {with_range(best, 'needed')} of its latents"
        )
        yield (
            f"Use {_choice(results, best)}. It explains {percent(best.energy)} of the validation "
            f"energy{needed}; their RMS correlation is {with_range(best, 'rms_corr')}."
        )
        if rule.correlation > _UNTELLING:
            yield (
                f"Correlations up to {number(min(rule.correlation, 1), 2)} pass as chance here, so "
                "“disentangled” says little. Hold out more snapshots to judge it."
            )
        if best.disentangled:
            yield (
                "Of the points that are both accurate and disentangled, it needs the fewest "
                "latents, and then has the lowest error."
            )
        else:
            yield (
                "No accurate point is disentangled (RMS correlation up to "
                f"{number(rule.correlation, 2)}), "
                "so this is the accurate one with the least correlation. Try larger weights or "
                "longer training."
            )
    if not is_missing(best.pod_nmse):
        modes = counted(best.latent_dim, "mode")
        yield (
            f"POD with {modes} is as good or better: its error is {number(best.pod_nmse)} against "
            f"{with_range(best, 'nmse')}. At this size the autoencoder gains no accuracy."
            if best.pod_nmse <= best.nmse_max
            else f"Its error (nmse) is {with_range(best, 'nmse')}, against {number(best.pod_nmse)} "
            f"for POD with {modes}."
        )
    if not is_missing(best.get("prediction_error")):
        yield from _against_interpolation(results, best)


def _prediction(results: Results, best: Any) -> Iterator[str]:
    yield f"Use {_choice(results, best)}: it has the lowest prediction error."
    yield from _against_interpolation(results, best)


def _against_interpolation(results: Results, best: Any) -> Iterator[str]:
    errors = {
        BASELINE_NAMES[k]: v["error"] for k, v in results.baselines.get("prediction", {}).items()
    }
    held = counted(len(results.about.simulations(VALIDATION)), "held-out simulation")
    against = " and ".join(f"{number(100 * error)}% for {name}" for name, error in errors.items())
    yield (
        f"From their parameters alone it predicts {held} with an error of "
        f"{number(100 * best.prediction_error)}%" + (f", against {against}." if errors else ".")
    )
    if errors and min(errors.values()) <= best.prediction_error_max:
        yield (
            f"So {min(errors, key=errors.__getitem__)} is as good or better here, and needs no "
            "training."
        )


def _doubts(results: Results, best: Any) -> Iterator[str]:
    error, ranked = results.rule.error, results.ranked
    spread = best[f"{error}_max"] - best[f"{error}_min"]
    if best.finished < 2:
        yield (
            "It was trained with one seed, so its spread is unknown, and close points cannot be "
            "told apart."
        )
    elif len(ranked) > 1:
        rival = ranked.iloc[1]
        widest = max(spread, rival[f"{error}_max"] - rival[f"{error}_min"])
        yield f"Figures are means over {counted(best.finished, 'seed')}, with their range."
        if abs(rival[error] - best[error]) <= widest:
            yield (
                f"The runner-up, {_full_name(results, rival)}, differs from it in error by less "
                "than their seeds do: treat them as equally accurate."
            )
    tried = results.points.weight[
        (results.points.model == best.model) & (results.points.weight > 0)
    ]
    if tried.nunique() > 1 and best.weight > 0:
        place = np.log(best.weight / tried.min()) / np.log(tried.max() / tried.min())
        if not _EDGE < place < 1 - _EDGE:
            side = "lower" if place < 0.5 else "upper"
            yield (
                f"Its weight lies at the {side} edge of those tried, so a better one may lie "
                "beyond."
            )
    if scores := results.test_scores:
        yield (
            f"On the test split, which took no part in the choice, its {error} is "
            f"{number(scores[error])} and it explains {percent(scores['energy'])} of the energy."
        )
    else:
        yield "These scores were selected on validation data, so they flatter it somewhat."


def cautions(results: Results) -> Iterator[str]:
    """What to know about the study as a whole."""
    about, manifest, runs = results.about, results.folder.manifest, results.runs
    if about.synthetic:
        yield (
            f"The data is a synthetic stand-in ('{about.origin}'), not a measurement or a "
            "validated simulation. For your own, replace the study file's data section by the one "
            "that `studyrunner inspect FILE` prints."
        )
    if manifest["quick"]:
        yield f"This is a quick trial, not a result to publish: {'; '.join(manifest['quick'])}."
    state = results.folder.optional("progress.json").get("state")
    if state != "done":
        how = (
            "is still running"
            if results.folder.in_use and state != "out of time"
            else "is unfinished"
        )
        yield (
            f"The study {how}: {len(results.points):,} of {manifest['planned_points']:,} points "
            "have results."
        )
    trouble = runs.status[runs.status.isin(["failed", "diverged", "collapsed"])].value_counts()
    if len(trouble):
        yield (
            f"Of {counted(len(runs), 'run')}, "
            f"{' and '.join(f'{n:,} {s}' for s, n in trouble.items())}."
        )
    if "kept_epoch" in runs and (early := int(runs.kept_epoch.notna().sum())):
        yield (
            f"{counted(early, 'run')} overfitted, and kept the weights of an earlier epoch with a "
            "lower validation error."
        )
    lengths = series.lengths(about)
    uses_series = about.parameter_names or (runs.model == SERIES_MODEL).any()
    if uses_series and len(set(lengths[lengths > 0])) > 1:
        yield (
            "The simulations differ in length. For whole-series models and for prediction they "
            f"are resampled to {series.common_length(about)} steps."
        )
    yield from about.notes


def rule_text(results: Results) -> str:
    rule = results.rule
    return (
        f"Accurate: an nmse within {number(rule.error_factor)}× of the best, explaining at least "
        f"{100 * rule.variance_share:g}% as much variance. Disentangled: an RMS correlation of at "
        f"most {number(rule.correlation, 2)} among the needed latents. A point with a collapsed or "
        f"diverged seed is never recommended. Recipe: {results.settings['training']['recipe']}."
    )


def leading_points(results: Results, count: int) -> TextTable:
    """The best points overall, and each model's best."""
    ranked = results.ranked.round({"det_r_active": 3})
    shown = ranked[(np.arange(len(ranked)) < count) | ~ranked.model.duplicated()]
    keys = ranking.curve_keys(results.points)[2:]
    metrics = ["prediction_error"] * ("prediction_error" in ranked) + [
        "nmse",
        "pod_nmse",
        "rms_corr",
        "det_r_active",
        "active",
        "needed",
    ]
    rows = [["model", "m", "weight", *keys, "seeds", "energy", *metrics, "verdict"]]
    for _, point in shown.iterrows():
        verdict = ", ".join(word for word in ("accurate", "disentangled") if point[word])
        settings = [number(point[key]) for key in ("latent_dim", "weight", *keys, "finished")]
        scores = [
            with_range(point, m)
            if m.endswith(("_error", "rms_corr")) or m == "nmse"
            else number(point[m])
            for m in metrics
        ]
        rows.append(
            [model_name(point.model), *settings, percent(point.energy), *scores, verdict or "–"]
        )
    return rows


def usable_spans(results: Results) -> TextTable:
    keys = ranking.curve_keys(results.points)[1:]
    rows = [["model", "m", *keys[1:], "weights tried", "usable weights", "span in decades"]]
    for _, span in results.spans[results.spans.weights_tried > 1].sort_values(keys).iterrows():
        cells = ["none", "–"]
        if not is_missing(span.decades):
            weights = " to ".join(dict.fromkeys((number(span.low), number(span.high))))
            cells = [weights, f"{'at least ' if span.at_least else ''}{span.decades:.1f}"]
        rows.append(
            [model_name(span.model), *(number(span[k]) for k in (*keys, "weights_tried")), *cells]
        )
    return rows


def troubles(results: Results) -> TextTable:
    """Runs that failed or diverged, the most frequent causes first."""
    bad = results.runs[results.runs.status.isin(["failed", "diverged"])]
    groups = sorted(bad.groupby(["status", "reason"]).run_id, key=lambda group: -len(group[1]))
    rows = [
        [str(key[0]), f"{len(ids):,}", ", ".join(ids[:3]) + ", ..." * (len(ids) > 3), str(key[1])]
        for key, ids in groups[:20]
    ]
    return [["status", "runs", "ids", "cause"], *rows]
