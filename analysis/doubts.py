"""Reasons why a further or a wider search might give another answer."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from studyrunner.analysis.results import Results
from studyrunner.analysis.words import is_missing, model_name, number, point_name
from studyrunner.core.families import POD, family_of
from studyrunner.core.wording import counted
from studyrunner.store.results import TRAINED, Status

_EDGE = 0.05  # of the tried range of weights, in decades
FALLING = 1.05  # the next smaller size's error, relative to the largest size's


def full_name(results: Results, point: Any) -> str:
    """With every setting that sets it apart from the study's other points."""
    keys = [key for key in results.curve_keys[2:] if not is_missing(point[key])]
    return ", ".join([point_name(point), *(f"{key} {number(point[key])}" for key in keys)])


def with_run(results: Results, point: Any) -> str:
    name = full_name(results, point)
    return name if point.model == POD else f"{name} (run {results.run_of(point.point)})"


def doubts(results: Results, best: Any) -> Iterator[str]:
    yield from _size(results, best)
    yield from _untried_rivals(results, best)
    yield from doubts_of_point(results, best)
    yield from selected_on_validation(results)


def selected_on_validation(results: Results) -> Iterator[str]:
    if not results.test_scores:
        yield "These scores were selected on validation data, so they flatter it somewhat."


def doubts_of_point(results: Results, point: Any) -> Iterator[str]:
    yield from _weight(results, point)
    yield from _early_epoch(results.run(results.run_of(point.point)))
    yield from _seeds(results, point)


def _size(results: Results, best: Any) -> Iterator[str]:
    points = results.all_points[results.all_points.model != POD]
    own = points[points.eligible & (points.model == best.model)]
    errors = own.groupby("latent_dim")[results.rule.error].min()
    if len(errors) == 1:
        errors = points[points.eligible].groupby("latent_dim")[results.rule.error].min()
    if len(errors) < 2 or best.latent_dim < errors.index[-1]:
        return
    if errors.iloc[-2] > FALLING * errors.iloc[-1] and not _is_good_enough(results, best):
        yield (
            f"m = {best.latent_dim} is the largest size tried, and the error is still falling: "
            f"from {number(errors.iloc[-2])} at m = {errors.index[-2]} to "
            f"{number(errors.iloc[-1])}. Try a larger one."
        )


def _is_good_enough(results: Results, point: Any) -> bool:
    return results.rule.error == "nmse" and point.nmse <= results.rule.good_enough(point)


def _untried_rivals(results: Results, best: Any) -> Iterator[str]:
    points = results.points
    ended = points[[*TRAINED, Status.DIVERGED, Status.STOPPED]].sum(axis=1) > 0
    tried = set(points.model[ended & (points.latent_dim == best.latent_dim)])
    models = dict.fromkeys([*results.settings["search"]["model"], *points.model])
    if untried := [model_name(m) for m in models if m not in tried and not family_of(m).nested]:
        yield (
            f"{' and '.join(untried)} {'was' if len(untried) == 1 else 'were'} never tried at "
            f"m = {best.latent_dim}, and might do better there."
        )


def _weight(results: Results, best: Any) -> Iterator[str]:
    points = results.points
    tried = points.weight[(points.model == best.model) & (points.weight > 0)]
    if tried.nunique() > 1 and best.weight > 0:
        place = np.log(best.weight / tried.min()) / np.log(tried.max() / tried.min())
        if not _EDGE < place < 1 - _EDGE:
            side = "lower" if place < 0.5 else "upper"
            yield (
                f"Its weight lies at the {side} edge of those tried, so a better one may lie "
                "beyond."
            )


def _early_epoch(run: Any) -> Iterator[str]:
    if run.get("kept_epoch") == 0:
        yield "Training did not improve on its first weights, which are POD, so it kept those."
    elif not is_missing(run.get("kept_epoch")):
        yield (
            f"Its weights are those of epoch {number(run.kept_epoch)} of {number(run.epochs)}: "
            "later epochs overfitted."
        )


def _seeds(results: Results, best: Any) -> Iterator[str]:
    error, ranked = results.rule.error, results.ranked
    if best.finished < 2:
        yield (
            "It was trained with one seed, so its spread is unknown, and close points cannot be "
            "told apart."
        )
        return
    yield f"Figures are means over {counted(best.finished, 'seed')}; the table gives their range."
    for _, rival in ranked[ranked.point != best.point].iloc[:1].iterrows():
        widest = max(point[f"{error}_max"] - point[f"{error}_min"] for point in (best, rival))
        if abs(rival[error] - best[error]) <= widest:
            yield (
                f"The runner-up, {full_name(results, rival)}, differs from it in error by less "
                "than their seeds do: treat them as equally accurate."
            )
