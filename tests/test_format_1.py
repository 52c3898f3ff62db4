"""tests/format_1 is a study folder of format version 1, on synthetic data. Never regenerate it."""

import shutil

import numpy as np
import pytest

import studyrunner
from studyrunner.data import builtin
from tests.support import ROOT


def test_it_opens_whole(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "study")
    results = studyrunner.Results(folder)
    held = results.about.simulations(2)
    x = np.array([block.values for block in builtin.generate("travelling_front", 0).blocks])[held]
    assert results.runs.model.tolist() == ["uae", "lsh_vae"]
    for run in results.runs.itertuples():
        model = studyrunner.load_model(folder, run.run_id)
        samples = x if run.model == "lsh_vae" else np.concatenate(x)
        assert ((model.decode(model.encode(samples)) - samples) ** 2).mean() == pytest.approx(
            run.mse, rel=1e-3
        )
    assert results.recommended in studyrunner.report(folder).read_text()
