"""The order of all that could be recommended. An autoencoder must show that it beats POD."""

from typing import Any

import pandas as pd

from studyrunner.analysis import ranking
from studyrunner.analysis.results import Results
from studyrunner.analysis.rivals import Rivals
from studyrunner.core.families import POD, is_custom

_CONTESTS = 20  # at most, each with its bootstrap


def choices(results: Results) -> pd.DataFrame:
    """By the study's goal; but those that lose to POD of their size, or tie, come after POD."""
    ranked = ranking.ranked(results.all_points, results.rule)
    is_pod = (ranked.model == POD).to_numpy()
    if not is_pod.any():
        return ranked
    first = int(is_pod.argmax())
    for place, point in _contenders(results, ranked.iloc[:first]).iterrows():
        if _beats_pod(results, point, ranked.iloc[first]):
            return pd.concat([ranked.loc[[place]], ranked.drop(index=place)])
    return pd.concat([ranked.iloc[[first]], ranked.drop(index=ranked.index[first])])


def _contenders(results: Results, ahead: pd.DataFrame) -> pd.DataFrame:
    if results.rule.error != "nmse":
        return ahead.head(1)
    return ahead[~(ahead.nmse >= ahead.pod_nmse)].head(_CONTESTS)


def _beats_pod(results: Results, point: Any, best_pod: Any) -> bool:
    """In `nmse`, POD of its own size; in the error of a use, POD at its best."""
    rivals, error = Rivals.on_validation(results, point), results.rule.error
    if error == "nmse":
        contest = rivals.pod()
        return contest is None or contest.model_wins
    contest = rivals.against(Rivals.on_validation(results, best_pod), error)
    return contest.model_may_win if is_custom(error) else contest.model_wins
