"""From a study folder to tables, figures and the report. Imports neither Ray nor PyTorch."""

from studyrunner.analysis.results import Results

__all__ = ["Results"]
