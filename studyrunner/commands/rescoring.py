"""Fits and scores the uses of saved models: of runs that lack them, of cuts and of POD."""

from collections.abc import Iterator
from dataclasses import replace

from studyrunner.analysis.results import Results
from studyrunner.commands.loading import chosen_by, open_model
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError, warn
from studyrunner.core.families import POD, is_custom
from studyrunner.core.uses import OWN_METRICS, PREDICTION, STAMP, scored_cuts, scores_in, use_file
from studyrunner.data.snapshots import Snapshots
from studyrunner.search.networks import own_networks
from studyrunner.store.folder import StudyFolder, of_run
from studyrunner.store.results import UNSCORED, RunResult
from studyrunner.store.saved import Chosen
from studyrunner.training.process import one_thread
from studyrunner.training.scoring import saved_subject
from studyrunner.training.uses import uses_of
from studyrunner.training.uses.use import Use


def launched_model(chosen: Chosen) -> ReducedModel:
    """Within a launch, which has already imported the study's own network."""
    return open_model(chosen, trust=chosen.own_network in own_networks(chosen.folder.study))


def _is_current(chosen: Chosen, use: Use) -> bool:
    """A metric that failed is tried again."""
    try:
        saved = files.read_arrays(chosen.files / use_file(use.name, chosen.latents))
    except DamagedFileError:
        return False
    return str(saved[STAMP]) == use.stamp and all(v == v for v in scores_in(saved).values())


def _score(chosen: Chosen, uses: list[Use], snapshots: Snapshots) -> bool:
    """Whether anything had to be done. A file is written last, so that an interruption is safe."""
    if not (due := [use for use in uses if not _is_current(chosen, use)]):
        return False
    try:
        subject = saved_subject(launched_model(chosen), snapshots)
    except DamagedFileError as error:
        warn(f"A run is left without its further scores: {of_run(error)}")
        return False
    folder = chosen.folder
    folder.forget_summaries()
    folder.preview(chosen.run_id, chosen.latents).unlink(missing_ok=True)
    for use in due:
        with one_thread():
            found = use.assess(subject)
        if found.remark:
            warn(f"{chosen.run_id}: {found.remark}.")
        if not chosen.latents and (result := folder.read_result(chosen.run_id)):
            folder.save_result(_with_scores(result, use, found.scores))
        files.write(chosen.files / use_file(use.name, chosen.latents), files.pack(found.arrays))
    return True


def _with_scores(result: RunResult, use: Use, scores: dict[str, float]) -> RunResult:
    """An own metric that the study no longer names may have been edited since, so it goes."""
    dropped = set(filter(is_custom, result.scores)) if use.name == OWN_METRICS else set()
    kept = {name: value for name, value in result.scores.items() if name not in dropped}
    return replace(result, scores=kept | scores)


def rescore_runs(folder: StudyFolder, snapshots: Snapshots) -> Iterator[str]:
    """Brings the saved runs up to what the study asks now, and gives the id of each as it goes.

    Every run has had its prediction from the start, and keeps it.
    """
    uses = [u for u in uses_of(folder.study.asked, folder.description) if u.name != PREDICTION]
    for run_id in (*folder.run_ids(), POD):
        for size in scored_cuts(folder.run(run_id)):  # `score_cuts` redoes those that matter
            for use in uses:
                if not _is_current(Chosen(folder, run_id, size), use):
                    (folder.run(run_id) / use_file(use.name, size)).unlink(missing_ok=True)
        result = None if run_id == POD else folder.read_result(run_id)
        if result and result.status not in UNSCORED:
            _score(Chosen(folder, run_id), uses, snapshots)
        yield run_id


def score_cuts(results: Results, snapshots: Snapshots) -> Results:
    """Scores each seed of the leading cuts, and the sizes of POD that the answer needs."""
    folder = results.folder
    uses = uses_of(folder.study.asked, folder.description)
    rows, leading = results.runs_and_cuts, [run.point for run in results.leading_runs]
    leaders = [chosen_by(folder, run) for _, run in rows[rows.point.isin(leading)].iterrows()]
    sizes = {int(size) for size in results.ranked.latents[:1]}
    if folder.study.forecast or is_custom(results.rule.error):
        sizes.add(folder.manifest.most_latents)
    most = results.pod_modes
    jobs = [(leader, uses) for leader in leaders if leader.latents]
    jobs += [(Chosen(folder, POD, min(size, most)), uses) for size in sizes]
    if folder.description.parameter_names:
        needed = uses if results.rule.error == "prediction_error" else uses[:1]
        jobs.append((Chosen(folder, POD, most), needed))
    changed = [_score(chosen, own, snapshots) for chosen, own in jobs]
    return Results(folder.path) if any(changed) else results
