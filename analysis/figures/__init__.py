"""Every figure of the report."""

from studyrunner.analysis.figures import (
    answer,
    fields,
    forecast,
    latents,
    prediction,
    robustness,
    search,
    spectra,
)
from studyrunner.analysis.figures.canvas import Figure
from studyrunner.analysis.results import Results
from studyrunner.core.errors import DamagedFileError

SECTIONS = ("Answer", "Robustness", "Prediction", "Forecast", "Latents", "Fields", "Search")


def all_figures(results: Results) -> list[Figure]:
    """Those that the study has something to show in, and whose files are whole."""
    found: list[Figure] = []
    for module in (answer, robustness, latents, spectra, prediction, forecast, fields, search):
        try:
            for figure in module.figures(results):
                found += [figure] if figure.plots else []
        except DamagedFileError as error:
            results.leave_out(f"Some figures are left out: {error}")
    return sorted(found, key=lambda figure: SECTIONS.index(figure.section))
