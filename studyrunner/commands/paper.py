"""`paper`: a study's figures with their numbers, a LaTeX table and a methods text."""

from pathlib import Path

from studyrunner.analysis import saving
from studyrunner.analysis.paper.document import FILES, latex_files
from studyrunner.analysis.paper.methods import Trained
from studyrunner.analysis.results import Results
from studyrunner.commands.loading import chosen_by, open_model
from studyrunner.commands.reporting import update_previews
from studyrunner.core import written
from studyrunner.core.errors import InputError


def _best_autoencoder(results: Results, *, trust: bool) -> Trained | None:
    if results.ranked.empty:
        return None
    run = results.run(results.run_of(results.ranked.point.iloc[0]))
    model = open_model(chosen_by(results.folder, run), tuned=False, trust=trust)
    return Trained(run, model.spec, sum(each.numel() for each in model.learned.parameters()))


def paper(study: str | Path, to: str | Path, *, trust: bool = False) -> Path:
    """Write them into a folder, and return the LaTeX file that sets them all.

    It replaces only files that it wrote, and that are unchanged. `trust` is as for `load_model`.
    """
    results, to = Results(study), Path(to)
    if not results.recommended:
        raise InputError(f"{results.folder.path} has no run to write about yet.")
    update_previews(results)
    plots = saving.first_plots(results.catalogue)
    written.check_replaceable(to, [*FILES, *saving.file_names(plots, "pdf")])
    texts = latex_files(results, _best_autoencoder(results, trust=trust))
    written.write_all(to, texts | saving.as_files(plots, "pdf"))
    return to / FILES[0]
