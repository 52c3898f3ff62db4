"""The sentences that say how accurate a model is, how it compares, and what its latents do."""

from collections.abc import Mapping

from studyrunner.analysis.contest import Contest, Outcome
from studyrunner.analysis.rivals import Rivals
from studyrunner.analysis.words import is_missing, number, percent, with_range
from studyrunner.core.wording import counted
from studyrunner.data.description import TRAINING
from studyrunner.data.sampling import sampling_of
from studyrunner.search.goal import Disentangled


def explained(subject: str, shares: Mapping[str, float]) -> str:
    """A sentence to append, in which each field counts alike and the worst is named."""
    if not shares:
        return ""
    mean, worst = sum(shares.values()) / len(shares), min(shares, key=shares.__getitem__)
    sentence = f" {subject} explains {percent(mean)} of the validation variance"
    if len(shares) == 1:
        return f"{sentence}."
    return (
        f"{sentence}, each field counting alike; the worst is {worst}, at {percent(shares[worst])}."
    )


def evidence_of(rivals: Rivals) -> tuple[int, str]:
    """How much held-out data there is, and in what unit."""
    description, role = rivals.results.description, rivals.role
    if rivals.by_simulation:
        return len(description.simulations(role)), "held-out simulation"
    return len(description.indices(role)), "held-out snapshot"


def _too_few(count: int, unit: str) -> str:
    in_a_row = ", in a row" if unit.endswith("snapshot") else ""
    return f"There are too few {unit}s ({count:,}{in_a_row})"


def _signed(share: float) -> str:
    """With enough digits that −99.97% does not read as −100%."""
    if share >= 1:
        return f"+{100 * share:,.0f}%" if share < 1e4 else f"+{number(100 * share, 2)}%"
    return f"+{100 * share:.1f}%" if share >= 0 else f"−{percent(-share)}"


def difference(rivals: Rivals, contest: Contest, rival: str) -> str:
    if contest.interval is None:
        if contest.recorded:
            return f"{_too_few(*evidence_of(rivals))} for an interval."
        return "The folder lacks the samples' errors that an interval needs."
    verdict = {Outcome.BETTER: "a win", Outcome.TIE: "a tie", Outcome.WORSE: "a loss"}
    gap = ("−" if contest.excess < 0 else "+") + number(abs(contest.error - contest.baseline))
    return (
        f"Model minus {rival} is {gap}, or {_signed(contest.excess)} (95% interval "
        f"{_signed(contest.interval.low)} to {_signed(contest.interval.high)}): "
        f"{verdict[contest.outcome]}."
    )


def about_latents(rivals: Rivals) -> str:
    """How many it needs, and whether they are disentangled."""
    best, threshold = rivals.settings, number(rivals.results.rule.correlation, 2)
    needs = f"It needs {with_range(best, 'needed')} of its {counted(rivals.modes, 'latent')}."
    if rivals.modes == 1 or best.rms_corr_high == 0:
        return f"{needs} Only one varies, so there is nothing to disentangle."
    evidence, references = evidence_of(rivals), []
    if sampling_of(best.model).judged_role == TRAINING:
        evidence = len(rivals.results.description.simulations(TRAINING)), "training simulation"
    elif not is_missing(best.training_rms_corr):
        references.append(f"{number(best.training_rms_corr, 2)} on the training data")
    count = 2 if is_missing(best.needed) else max(2, round(best.needed))
    if (pod := rivals.pod_correlation(count)) is not None:
        references.append(f"{number(pod, 2)} for POD's first {count} held-out coefficients")
    verdict = {
        Disentangled.YES: f"They are disentangled on {counted(*evidence)}",
        Disentangled.NO: f"They are not disentangled on {counted(*evidence)}",
        Disentangled.UNTOLD: f"{_too_few(*evidence)} to tell if they are disentangled",
    }[best.correlation_verdict]
    bounds = ""
    if not is_missing(best.rms_corr_high):
        bounds = f"between {number(best.rms_corr_low, 2)} and {number(best.rms_corr_high, 2)}; "
    pair = ""
    if best.pair_corr > rivals.results.rule.pair_correlation and count > 2:
        pair = f" Two of them correlate at {number(best.pair_corr, 2)}."
    beside = f", beside {' and '.join(references)}" if references else ""
    return (
        f"{needs} {verdict}: their RMS correlation is {number(best.rms_corr, 2)} ({bounds}the "
        f"limit is {threshold}){beside}.{pair}"
    )
