"""The order of all that could be recommended. An autoencoder must show that it beats POD."""

import pandas as pd

from studyrunner.analysis import ranking
from studyrunner.analysis.results import Results
from studyrunner.analysis.rivals import Rivals
from studyrunner.core.families import POD

_CONTESTS = 20  # at most, each with its bootstrap


def choices(results: Results) -> pd.DataFrame:
    """By the study's goal; but those that lose to POD of their size, or tie, come after POD."""
    ranked = ranking.ranked(results.all_points, results.rule)
    is_pod = (ranked.model == POD).to_numpy()
    if not is_pod.any():
        return ranked
    first = int(is_pod.argmax())
    ahead = ranked.iloc[:first]
    for place, point in ahead[~(ahead.nmse >= ahead.pod_nmse)].head(_CONTESTS).iterrows():
        contest = Rivals.on_validation(results, point).pod()
        if contest is None or contest.model_wins:
            return pd.concat([ranked.loc[[place]], ranked.drop(index=place)])
    return pd.concat([ranked.iloc[[first]], ranked.drop(index=ranked.index[first])])
