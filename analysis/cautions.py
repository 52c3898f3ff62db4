"""What to know about a study as a whole, before its answer is trusted."""

from collections.abc import Iterator

from studyrunner.analysis.results import Results
from studyrunner.core.wording import counted
from studyrunner.data import series
from studyrunner.data.sampling import sampling_of
from studyrunner.store.progress import State
from studyrunner.store.results import UNSCORED, Status


def cautions(results: Results) -> Iterator[str]:
    description, manifest, runs = results.description, results.folder.manifest, results.runs
    if description.synthetic:
        yield (
            f"The data is a synthetic stand-in ('{description.origin}'), not a measurement or a "
            "validated simulation. For your own, replace the study file's data section by the one "
            "that `studyrunner inspect FILE` prints."
        )
    if manifest.quick:
        yield f"This is a quick trial, not a result to publish: {'; '.join(manifest.quick)}."
    state = results.folder.read_progress().state
    if state != State.DONE:
        how = (
            "is still running"
            if results.folder.in_use and state != State.OUT_OF_TIME
            else "is unfinished"
        )
        yield (
            f"The study {how}: {results.points_tried:,} of {manifest.planned_points:,} points "
            "have results."
        )
    trouble = runs.status[runs.status.isin([*UNSCORED, Status.COLLAPSED])].value_counts()
    if len(trouble):
        yield (
            f"Of {counted(len(runs), 'run')}, "
            f"{' and '.join(f'{n:,} {s}' for s, n in trouble.items())}."
        )
    if "kept_epoch" in runs and (early := int(runs.kept_epoch.notna().sum())):
        yield (
            f"{counted(early, 'run')} overfitted or went astray, and kept earlier weights with a "
            "lower validation error."
        )
    yield from _alignment(results)
    lengths = series.lengths(description)
    uses_series = description.parameter_names or any(
        sampling_of(m).spans_time for m in set(runs.model)
    )
    if uses_series and len(set(lengths[lengths > 0])) > 1:
        yield (
            "The simulations differ in length. For whole-series models and for prediction they "
            f"are resampled to {series.common_length(description)} steps."
        )
    yield from description.notes
    yield from results.left_out


def _alignment(results: Results) -> Iterator[str]:
    if not (aligned := int(results.runs.aligned.sum())):
        return
    remedy = (
        "They are left out of the recommendation, and those that could win were trained again."
        if results.points.set_aside.any()
        else "Launch the study into a new folder to count latents as the loss leaves them."
    )
    yield (
        f"An earlier release turned and rescaled the latents of {counted(aligned, 'run')} after "
        "training; they are marked “aligned”. Their errors stand, but their counts of active and "
        f"needed latents and their correlations are not the penalty's doing alone. {remedy}"
    )
