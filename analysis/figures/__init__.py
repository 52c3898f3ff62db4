"""Every figure of the report."""

from studyrunner.analysis.figures import fields, latents, prediction, robustness, search
from studyrunner.analysis.figures.canvas import Figure
from studyrunner.analysis.results import Results

SECTIONS = ("Robustness", "Prediction", "Latents", "Fields", "Search")


def all_figures(results: Results) -> list[Figure]:
    """Those that the study has something to show in."""
    modules = (robustness, latents, prediction, fields, search)
    found = [figure for module in modules for figure in module.figures(results) if figure.plots]
    return sorted(found, key=lambda figure: SECTIONS.index(figure.section))
