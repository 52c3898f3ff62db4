"""The study's answer in plain sentences: the headline first, then what it rests on."""

from collections.abc import Iterator

from studyrunner.analysis import about_forecast, about_prediction, ranking
from studyrunner.analysis.contest import Contest, Outcome
from studyrunner.analysis.doubts import (
    FALLING,
    doubts,
    doubts_of_point,
    full_name,
    selected_on_validation,
    with_run,
)
from studyrunner.analysis.results import Results
from studyrunner.analysis.rivals import Rivals
from studyrunner.analysis.sentences import about_latents, difference, explained
from studyrunner.analysis.spectra import about_spectra
from studyrunner.analysis.tables import error_limit
from studyrunner.analysis.words import is_missing, number, with_range
from studyrunner.core.families import POD, is_custom
from studyrunner.core.wording import counted
from studyrunner.store.results import UNSCORED, Status

_WHY_POD = {
    Outcome.WORSE: "it beats the best autoencoder",
    Outcome.TIE: "the best autoencoder only ties with it",
    Outcome.AHEAD: "the best autoencoder's lead may be chance",
    Outcome.NOT_AHEAD: "the best autoencoder does no better",
}
_ALL_COLLAPSED = (
    "Every run that was trained to its end collapsed, so there is nothing to recommend among them. "
    "Try smaller weights or longer training."
)


def findings(results: Results) -> list[str]:
    if results.rule.error != "nmse" and len(results.choices):
        return list(_for_a_use(results))
    if results.recommended == POD and _pod_beats_mean(results):
        return [*_pod_recommended(results), *_target(results), *_besides(results)]
    statuses = set(results.runs.status)
    if Status.COLLAPSED in statuses and Status.FINISHED not in statuses:
        largest = results.points.query("collapsed > 0").sort_values("latent_dim").iloc[-1]
        return [_no_autoencoder(Rivals.on_validation(results, largest)), _ALL_COLLAPSED]
    if results.ranked.empty and results.recommended == POD:
        return ["Nothing beats the training mean: POD does not, and there is no sound autoencoder."]
    if results.ranked.empty:
        tried = "No run has ended yet" if results.runs.empty else "No point has trained soundly"
        return [f"{tried}, so there is nothing to recommend."]
    best = results.ranked.iloc[0]
    rivals, choice = Rivals.on_validation(results, best), with_run(results, best)
    if not rivals.mean().model_may_win:
        return [*_nothing_learned(rivals, choice), *_test_split(results)]
    said = [*_reconstruction(rivals, choice), *_target(results)]
    return [*said, *_besides(results), *doubts(results, best)]


def _besides(results: Results) -> Iterator[str]:
    """What else is known of the recommendation, the goal's own error first."""
    parts = {
        "nmse": _test_split(results),
        "prediction_error": about_prediction.findings(results),
        "forecast_error": about_forecast.findings(results),
    }
    yield from parts.pop(results.rule.error, ())
    yield from _own_metrics(results)
    yield from about_spectra(results)
    for name in ("nmse", "forecast_error", "prediction_error"):  # the last may be of another model
        yield from parts.get(name, ())


def _for_a_use(results: Results) -> Iterator[str]:
    """Where the goal is the lowest error of predictions, of forecasts or of a user's own."""
    choice, error = results.choices.iloc[0], results.rule.error
    if is_missing(choice[error]):
        yield f"No model has a value of {error}, so there is nothing to recommend."
        return
    if is_custom(error):
        yield f"Use {with_run(results, choice)}: nothing has a clearly lower {error}."
    else:
        yield from (about_forecast if error == "forecast_error" else about_prediction).headline(
            results
        )
    yield from _besides(results)
    rivals = results.choices[(results.choices.model == POD) != (choice.model == POD)]
    for _, rival in rivals[:1].iterrows():
        if error == "forecast_error" and rival.model == POD and rival.latents == choice.latents:
            break  # it is among the baselines above
        model, pod = (rival, choice) if choice.model == POD else (choice, rival)
        own = Rivals.on_validation(results, model)
        contest = own.against(Rivals.on_validation(results, pod), error)
        gap = "" if is_custom(error) else f" {difference(own, contest, 'POD')}"
        whose = "The best autoencoder, " if choice.model == POD else "POD at its best, "
        yield f"{whose}{with_run(results, rival)}, has a {error} of {number(rival[error])}.{gap}"
    if choice.model == POD:
        yield from selected_on_validation(results)
    else:
        yield from doubts(results, choice)


def _own_metrics(results: Results) -> Iterator[str]:
    choice = results.choices.iloc[0]
    for name in filter(is_custom, results.errors_of_uses):
        if not is_missing(choice[name]):
            tested = results.test_scores.get(name)
            on_test = "" if is_missing(tested) else f", and {number(tested)} on the test split"
            yield f"Its {name} is {with_range(choice, name)}{on_test}."


def _pod_beats_mean(results: Results) -> bool:
    rivals = Rivals.on_validation(results, results.choices.iloc[0])
    return rivals.pod_against_mean(rivals.modes).model_may_win


def _pod_recommended(results: Results) -> Iterator[str]:
    pod = results.choices.iloc[0]
    rivals, modes = Rivals.on_validation(results, pod), counted(pod.latent_dim, "mode")
    best = results.ranked.iloc[0] if len(results.ranked) else None
    theirs = None if best is None else Rivals.on_validation(results, best)
    contest = theirs.pod() if theirs else None
    if theirs is None or not theirs.mean().model_may_win:
        is_scored = not results.runs.status.isin(UNSCORED).all()
        why = "no autoencoder here beats the training mean" if is_scored else ""
    elif contest and not contest.model_wins and theirs.modes <= rivals.modes:
        why = _WHY_POD[contest.outcome]
    else:
        why = "no autoencoder is accurate with as few uncorrelated latents"
    explains = explained("POD", rivals.pod_explained(rivals.modes))
    yield f"Use POD with {modes}{f': {why}' if why else ''}.{explains}"
    correlation = ""
    if pod.latent_dim > 1 and not is_missing(pod.rms_corr):
        correlation = (
            " Its coefficients are uncorrelated on the training data; held out, the needed ones "
            f"have an RMS correlation of {number(pod.rms_corr, 2)}."
        )
    yield f"Its error (nmse) is {number(pod.nmse)}.{correlation}"
    if theirs and contest:
        yield (
            f"The best autoencoder is {with_run(results, best)}. Its error is "
            f"{with_range(best, 'nmse')}, against {number(contest.baseline)} for POD with "
            f"{counted(theirs.modes, 'mode')}. {difference(theirs, contest, 'POD')}"
        )
        if theirs.mean().model_may_win:
            yield about_latents(theirs)
        yield from doubts_of_point(results, best)
        yield from _smaller_winner(results, rivals.modes)
    elif Status.COLLAPSED in set(results.runs.status):
        yield _ALL_COLLAPSED
    sizes = results.choices[results.choices.model == POD].sort_values("latent_dim").nmse
    falls = pod.latent_dim == len(sizes) > 1 and sizes.iloc[-2] > FALLING * sizes.iloc[-1]
    if falls and pod.nmse > results.rule.good_enough(pod):
        yield f"POD's error is still falling at {modes}, the largest size tried. Try a larger one."


def _target(results: Results) -> Iterator[str]:
    target, lowest = results.rule.target, results.choices.nmse.min()
    if target and lowest > target:
        yield (
            f"Nothing reaches the stated error of {number(target)}: the lowest is "
            f"{number(lowest)}. This is the choice among the models near that."
        )


def _no_autoencoder(rivals: Rivals) -> str:
    """The headline where none beats the training mean."""
    pod, modes = rivals.pod(), counted(rivals.modes, "mode")
    if pod and rivals.pod_against_mean(rivals.modes).model_may_win:
        explains = explained("POD", rivals.pod_explained(rivals.modes))
        return f"Use POD with {modes}: no autoencoder here beats the training mean.{explains}"
    nor_pod = f", nor does POD with {modes}" if pod else ""
    return f"Nothing beats the training mean: no autoencoder here does{nor_pod}."


def _nothing_learned(rivals: Rivals, choice: str) -> Iterator[str]:
    contest = rivals.mean()
    yield _no_autoencoder(rivals)
    yield (
        f"The best autoencoder, {choice}, has an error (nmse) of {number(contest.error, 4)}, "
        f"against {number(contest.baseline, 4)} for the mean. "
        f"{difference(rivals, contest, 'the mean')}"
    )
    yield (
        "Do not use it. Train longer or on more data, or check that the held-out data resembles "
        "the training data."
    )


def _reconstruction(rivals: Rivals, choice: str) -> Iterator[str]:
    results, best, pod = rivals.results, rivals.settings, rivals.pod()
    explains = explained("It", ranking.explained_by_field(best, results.description))
    modes = counted(rivals.modes, "mode")
    if pod is None:
        yield f"The best autoencoder is {choice}.{explains}"
        yield f"The folder does not hold the error of POD with {modes}, which may be lower."
    elif pod.model_wins:
        yield f"Use {choice}.{explains}"
    else:
        yield _use_pod(rivals, pod)
        yield f"The best autoencoder is {choice}.{explains}"
    if pod:
        yield (
            f"Its error (nmse) is {with_range(best, 'nmse')}, against {number(pod.baseline)} for "
            f"POD with {modes}. {difference(rivals, pod, 'POD')}"
        )
    yield about_latents(rivals)
    if pod and not pod.model_wins:
        yield from _smaller_winner(results, rivals.modes)
    elif not best.accurate:
        yield "It is not among the accurate models, but none of those shows that it beats POD."
    elif not best.uncorrelated:
        yield (
            "No accurate point has uncorrelated latents, so this is the least "
            "correlated of them. Try larger weights or longer training."
        )
    elif len(results.ranked) > 1:
        where = "" if best.disentangled else " on the training data"
        yield (
            f"Of the accurate models whose latents are uncorrelated{where}, it has the fewest. "
            f"Accurate means an nmse of at most {number(error_limit(results))} here."
        )


def _use_pod(rivals: Rivals, pod: Contest) -> str:
    modes = counted(rivals.modes, "mode")
    why = _WHY_POD[pod.outcome]
    explains = explained("POD", rivals.pod_explained(rivals.modes))
    fewest = rivals.fewest_modes()
    fewer = f" It matches that autoencoder with only {counted(fewest, 'mode')}."
    return f"Use POD with {modes}: {why}.{explains}{fewer if fewest < rivals.modes else ''}"


def _smaller_winner(results: Results, modes: int) -> Iterator[str]:
    """Where POD wins at the recommended size, an autoencoder may still win at a smaller one."""
    ranked = results.ranked
    ahead = ranked[(ranked.latent_dim < modes) & (ranked.nmse < ranked.pod_nmse)]
    ahead = ahead[ahead.nmse <= results.rule.error_factor * ahead.nmse.min()]
    for _, point in (
        ahead.sort_values(["latent_dim", "nmse"]).drop_duplicates("latent_dim").head(5).iterrows()
    ):
        pod = Rivals.on_validation(results, point).pod()
        if pod and pod.model_wins:
            yield (
                f"If fewer latents matter more than error, {full_name(results, point)} beats POD "
                f"of its size: {number(pod.error)} against {number(pod.baseline)}."
            )
            return


def _test_split(results: Results) -> Iterator[str]:
    if not results.test_scores or results.rule.error != "nmse":
        return
    rivals, whose = Rivals.on_test(results), "POD's" if results.recommended == POD else "that run's"
    error = (
        f"On the test split, which took no part in the choice, {whose} error (nmse) is "
        f"{number(results.test_scores['nmse'])}"
    )
    if pod := None if results.recommended == POD else rivals.pod():
        lower = ", which is lower" if pod.excess > 0 else ""
        error += (
            f", against {number(pod.baseline)} for POD with {counted(rivals.modes, 'mode')}"
            f"{lower}. {difference(rivals, pod, 'POD')}"
        )
    yield error if pod else f"{error}."
