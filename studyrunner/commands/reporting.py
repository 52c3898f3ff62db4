"""Brings a study folder's report up to date, with the decoded pictures that it needs."""

import re
from pathlib import Path

import numpy as np

from studyrunner.analysis import page, preview
from studyrunner.analysis.results import Results
from studyrunner.baselines.scores import write_baselines
from studyrunner.commands.loading import chosen_by, open_model
from studyrunner.core import files
from studyrunner.core.errors import DamagedFileError, InputError, warn
from studyrunner.core.families import POD
from studyrunner.core.uses import Asked
from studyrunner.data.description import TEST
from studyrunner.data.snapshots import Snapshots
from studyrunner.search.space import Space
from studyrunner.store.folder import StudyFolder, of_run
from studyrunner.store.runs import RunTable
from studyrunner.store.saved import Chosen


def _is_current(path: Path, *, with_data: bool) -> bool:
    try:
        files.check_arrays(path)
    except DamagedFileError as error:
        if error.existed:
            warn(f"{path} is damaged, and is made anew.")
            path.unlink()
        return False
    with np.load(path) as stored:
        is_new = stored.get("version") == preview.VERSION
        return bool(is_new and stored["with_data"] >= with_data)


def _pictured(results: Results) -> list[Chosen]:
    return [chosen_by(results.folder, run) for run in results.pictured_runs]


def update_previews(results: Results, snapshots: Snapshots | None = None) -> None:
    """Leaders change as a study goes on, so pictures are decoded for them when they are needed.

    Only a launch has the `snapshots`, and has imported the study's own network.
    """
    folder = results.folder
    for chosen in _pictured(results):
        path = folder.preview(chosen.run_id, chosen.latents)
        if _is_current(path, with_data=snapshots is not None):
            continue
        try:
            if not snapshots and chosen.own_network:
                if not path.exists():
                    results.left_out.append(
                        f"The pictures of run {chosen.run_id} need the study's own network, which "
                        "a report never imports. A launch of the study draws them at its end."
                    )
                continue
            from studyrunner.commands.previews import write_preview
            from studyrunner.commands.rescoring import launched_model

            model = launched_model(chosen) if snapshots else open_model(chosen)
            write_preview(chosen, model, snapshots)
        except DamagedFileError as error:
            of_this_run = error.path.parent == folder.run(chosen.run_id)
            results.leave_out(
                f"Some pictures are left out: {of_run(error) if of_this_run else error}"
            )


def _is_a_report(path: Path) -> bool:
    with path.open("rb") as file:
        return " · studyrunner</title>".encode() in file.read(1 << 16)


def report(*studies: str | Path, to: str | Path | None = None) -> Path:
    """Write one study's report, or a comparison of several; returns its path."""
    found = [Results(study) for study in studies]
    path = Path(to or (found[0].folder.report if len(found) == 1 else "comparison.html"))
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, so {path} should be a file ending in .html.")
    if len(found) == 1:
        update_previews(found[0])
        text = page.study_page(found[0])
    elif to is None and path.exists() and not _is_a_report(path):
        raise InputError(
            f"{path} exists, and is no report of studyrunner's. Name a file with --to."
        )
    else:
        text = page.comparison_page(found)
    files.write(path, text, durable=False)
    return path


def _score_test(results: Results, snapshots: Snapshots) -> None:
    folder, key = results.folder, results.test_key
    if not (key and len(results.description.indices(TEST))):
        return
    if results.test_scores and results.test_errors:
        return
    from studyrunner.commands.rescoring import launched_model
    from studyrunner.training.scoring import held_out_scores

    asked = Asked() if results.is_for_prediction else folder.study.asked
    try:
        model = launched_model(chosen_by(folder, results.run()))
        scores, errors = held_out_scores(model, snapshots, asked, TEST)
    except DamagedFileError as error:
        results.leave_out(f"The test split is not scored: {of_run(error)}")
        return
    files.write(folder.path / f"{results.test_stem}.npz", files.pack(errors | {"run_id": key}))
    files.write_json(folder.path / f"{results.test_stem}.json", {key: scores})


def conclude(folder: StudyFolder, snapshots: Snapshots) -> Results:
    """The last steps of a launch, once no run is at work."""
    write_baselines(folder, snapshots, Space.of(folder).largest())
    results = Results(folder.path)
    if folder.study.asked != Asked() or folder.description.parameter_names:
        from studyrunner.commands.rescoring import score_cuts

        results = score_cuts(results, snapshots)
    RunTable(folder).write()  # with the POD errors, which may have come after the last run
    for each in filter(None, (results, results.for_prediction)):
        _score_test(each, snapshots)
    update_previews(results, snapshots)
    shown = {folder.preview(chosen.run_id, chosen.latents) for chosen in _pictured(results)}
    ours = {*results.runs.run_id, POD}
    for path in folder.path.glob("previews/*.npz"):
        if path not in shown and re.sub(r"-k\d+$", "", path.stem) in ours:
            path.unlink()
    files.write(folder.report, page.study_page(results), durable=False)
    return results
