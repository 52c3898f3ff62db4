"""A study's points as Optuna trials, for both the report's importances and the dashboard."""

import warnings
from datetime import datetime
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from studyrunner.analysis.results import Results
from studyrunner.core.metrics import metric_of


def varied_settings(results: Results, points: pd.DataFrame) -> list[str]:
    """All models' weights are one setting."""
    names = dict.fromkeys(["model", "latent_dim", "weight", *results.curve_keys])
    return [name for name in names if name == "model" or points[name].nunique() > 1]


def is_wide(values: "pd.Series[Any]") -> bool:
    """Whether a setting's numbers are best read on a logarithmic scale."""
    return bool(values.min() > 0 and values.max() >= 8 * values.min())


def _distribution(values: "pd.Series[Any]") -> BaseDistribution:
    if not pd.api.types.is_numeric_dtype(values):
        return CategoricalDistribution(sorted(values.dropna().unique().tolist()))
    return FloatDistribution(float(values.min()), float(values.max()), log=is_wide(values))


def _state(point: Any, objectives: list[str]) -> TrialState:
    """Only a complete trial can be among the best."""
    if point["stopped"] or point["set_aside"]:
        return TrialState.PRUNED
    is_measured = np.isfinite([point[name] for name in objectives]).all()
    return TrialState.COMPLETE if point["eligible"] and is_measured else TrialState.FAIL


def optuna_study(results: Results) -> tuple[optuna.Study, optuna.storages.InMemoryStorage]:
    """Trial numbers are point numbers. A point with no result yet shows as running."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    points, objectives = results.points, results.objectives
    storage, directions = (
        optuna.storages.InMemoryStorage(),
        [metric_of(o).direction for o in objectives],
    )
    study = optuna.create_study(storage=storage, study_name=results.name, directions=directions)
    with warnings.catch_warnings(action="ignore"):
        study.set_metric_names(objectives)
    if points.empty:
        return study, storage
    kinds = {name: _distribution(points[name]) for name in varied_settings(results, points)}
    times = results.runs.groupby("point").agg({"started": "min", "ended": "max"})
    rows = points.join(times, on="point").set_index("point", drop=False).to_dict("index")
    study_id = storage.get_study_id_from_name(results.name)
    for number in range(int(points.point.max()) + 1):
        trial = _trial(rows[number], kinds, objectives) if number in rows else None
        storage.create_new_trial(study_id, trial)
    return study, storage


def _trial(point: Any, kinds: dict[str, BaseDistribution], objectives: list[str]) -> FrozenTrial:
    params, state = {n: point[n] for n in kinds if pd.notna(point[n])}, _state(point, objectives)
    trial = optuna.create_trial(
        state=state,
        values=[point[name] for name in objectives] if state == TrialState.COMPLETE else None,
        params=params,
        distributions={name: kinds[name] for name in params},
        user_attrs={name: int(point[name]) for name in ("finished", "collapsed", "diverged")},
    )
    if pd.notna(point["started"]):
        trial.datetime_start = datetime.fromtimestamp(point["started"])
        trial.datetime_complete = datetime.fromtimestamp(point["ended"])
    return trial


def importances(study: optuna.Study, objective: int) -> dict[str, float]:
    """With the evaluator and the defaults that optuna-dashboard takes."""
    sign = -1 if study.directions[objective] == optuna.study.StudyDirection.MAXIMIZE else 1
    with warnings.catch_warnings(action="ignore"):
        return optuna.importance.get_param_importances(
            study,
            evaluator=optuna.importance.PedAnovaImportanceEvaluator(),
            target=lambda trial: sign * trial.values[objective],
        )
