"""Imported by idle Ray workers, so that they are ready when their first run comes."""

import gc
import importlib

gc.disable()  # it would take a quarter of the time that the imports do
for module in ("studyrunner.execution.worker", "studyrunner.training.run"):
    importlib.import_module(module)
gc.freeze()
gc.enable()
