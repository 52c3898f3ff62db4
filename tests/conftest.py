import os
import shutil
from pathlib import Path

import pytest
import torch


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    os.environ["STUDYRUNNER_CACHE"] = str(folder)
    torch.set_num_threads(1)
    yield
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def launched(tmp_path_factory):
    """A 2 × 2 grid and a plain AE, two seeds each, launched for real from another directory."""
    from tests import support  # needs Optuna, which the GPU tests do without

    home = tmp_path_factory.mktemp("launched")
    models = {"uae": {"weight": [0.01, 1]}, "beta_vae": {"weight": [1e-4, 30]}, "ae": {}}
    study = support.write_study(home / "inputs", {"model": models, "seeds": 2}, {"epochs": 30})
    (home / "elsewhere").mkdir()
    result = support.cli("launch", study, cwd=home / "elsewhere")
    assert result.returncode == 0, result.stdout + result.stderr
    return home / "elsewhere" / "studies" / "waves", result


@pytest.fixture(scope="session")
def public_data():
    """The public data sets that docs/data.md names, if STUDYRUNNER_TEST_DATA points at them."""
    folder = Path(os.environ.get("STUDYRUNNER_TEST_DATA", "/nowhere"))
    if not folder.is_dir():
        pytest.skip("STUDYRUNNER_TEST_DATA names no folder")
    return folder


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
