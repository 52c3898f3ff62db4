"""Brings a study folder's report up to date, with the decoded pictures that it needs."""

from pathlib import Path

from studyrunner import files
from studyrunner.analysis import page
from studyrunner.analysis.results import Results
from studyrunner.baselines import write_baselines
from studyrunner.data.description import TEST
from studyrunner.data.snapshots import Snapshots
from studyrunner.errors import InputError
from studyrunner.folder import TEST_ERRORS, TEST_SCORES, StudyFolder
from studyrunner.table import Table


def _update_previews(results: Results) -> None:
    """Leaders change as a study goes on, so pictures are decoded for them when they are needed."""
    folder = results.folder
    for run_id in results.leaders:
        if not folder.preview(run_id).exists():
            from studyrunner.previews import write_preview

            write_preview(folder, run_id)


def report(*studies: str | Path, to: str | Path | None = None) -> Path:
    """Write one study's report, or a comparison of several; returns its path."""
    found = [Results(study) for study in studies]
    if len(found) == 1:
        _update_previews(found[0])
        path, text = Path(to or found[0].folder.report), page.study_page(found[0])
    else:
        path, text = Path(to or "comparison.html"), page.comparison_page(found)
    if path.is_dir() or path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report is a web page, so {path} should be a file ending in .html.")
    files.write(path, text, durable=False)
    return path


def _score_test(results: Results, snapshots: Snapshots) -> None:
    folder, run_id = results.folder, results.recommended
    if not (run_id and len(results.about.indices(TEST))):
        return
    if results.test_scores and results.test_errors:
        return
    from studyrunner.models.trained import Model
    from studyrunner.training.scoring import held_out_scores

    scores, errors = held_out_scores(Model(folder.run(run_id), folder.about), snapshots, TEST)
    files.write(folder.path / TEST_ERRORS, files.pack(errors | {"run_id": run_id}))
    files.write_json(folder.path / TEST_SCORES, {run_id: scores})


def conclude(folder: StudyFolder, snapshots: Snapshots) -> Results:
    """The last steps of a launch, once no run is at work."""
    write_baselines(folder, snapshots)
    Table(folder).write()  # with the POD errors, which may have come after the last run
    results = Results(folder.path)
    _score_test(results, snapshots)
    _update_previews(results)
    for path in folder.path.glob("previews/*.npz"):
        if path.stem not in results.leaders:
            path.unlink()
    files.write(folder.report, page.study_page(results), durable=False)
    return results
