"""The answer's sentences on predictions at unseen parameters."""

from collections.abc import Iterator
from typing import Any

from studyrunner.analysis.doubts import with_run
from studyrunner.analysis.results import Results
from studyrunner.analysis.rivals import Rivals
from studyrunner.analysis.sentences import difference, evidence_of
from studyrunner.analysis.words import number
from studyrunner.core.errors import DamagedFileError
from studyrunner.core.families import POD
from studyrunner.core.wording import counted
from studyrunner.statistics.interpolation import LINEAR, TITLES


def _with_method(results: Results, point: Any) -> str:
    try:
        method = str(results.details(results.run()).get("method", LINEAR))
    except DamagedFileError:
        return with_run(results, point)
    return f"{with_run(results, point)} and {TITLES[method]}"


def headline(results: Results) -> Iterator[str]:
    """Where predictions are the goal."""
    choice = results.choices.iloc[0]
    rivals, name = Rivals.on_validation(results, choice), _with_method(results, choice)
    baseline, contest = next(iter(rivals.interpolations().items()), ("", None))
    if not choice.prediction_error < 1 and not (contest and contest.baseline < 1):
        yield "Nothing beats the training mean: no model here predicts with an error under 100%."
    elif choice.model == POD:
        yield f"Use {name}: no autoencoder shows that it predicts better."
        return
    elif contest and not contest.model_wins:
        why = "the best model's lead may be chance" if contest.excess < 0 else "no model beats it"
        yield f"Use {baseline}: {why}, and it needs no training."
    else:
        yield f"Use {name}: it has the lowest prediction error."
        return
    yield f"The model with the lowest prediction error is {name}."


def findings(results: Results) -> Iterator[str]:
    """Of the model that predicts best, which need not be the recommended one."""
    judged = results.for_prediction or results
    if not results.description.parameter_names or judged.choices.empty:
        return
    choice = judged.choices.iloc[0]
    subject = "it"
    if judged is not results:
        yield f"`predict` takes {_with_method(judged, choice)}, as the best at predicting."
        subject = "that model"
    rivals = Rivals.on_validation(judged, choice)
    yield f"From their parameters alone {subject} {_predicts(rivals)}"
    if "prediction_error" in judged.test_scores:
        lead = "On the test split, which took no part in the choice"
        yield f"{lead}, {subject} {_predicts(Rivals.on_test(judged))}"


def _predicts(rivals: Rivals) -> str:
    contests = rivals.interpolations()
    text = (
        f"predicts {counted(*evidence_of(rivals))} with an error of "
        f"{number(100 * rivals.scores['prediction_error'])}%"
    )
    if not contests:
        return f"{text}."
    against = " and ".join(f"{number(100 * c.baseline)}% for {n}" for n, c in contests.items())
    name, contest = next(iter(contests.items()))
    return f"{text}, against {against}. {difference(rivals, contest, name)}"
