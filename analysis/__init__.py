"""From a study folder to tables, figures and the report. Imports neither Ray nor PyTorch."""
