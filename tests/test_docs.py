"""The manual's examples work."""

import re
import shlex
import subprocess
import sys

import h5py
import numpy as np
import pytest
from ruamel.yaml import YAML

from studyrunner.commands import planning
from tests.support import COMMAND, ROOT, cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "text", [b for page in PAGES for b in blocks(page, "yaml")], ids=lambda _: ""
)
def test_settings_are_valid(text):
    values = YAML(typ="safe").load(text)
    assert planning.read_cluster(values) if "kind" in values else planning.read_study(values, ())


@pytest.mark.parametrize(
    "line", re.findall(r"\| `(\w+\.yaml .*)` \|", (ROOT / "docs/findings.md").read_text())
)
def test_the_findings_commands_are_valid(line):
    name, *options = shlex.split(line)
    assert set(options[::2]) == {"--set"}
    assert planning.read_study(name, options[1::2])[0].search.seeds == 3


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            if anchor:
                text = re.sub(r"[()]", "", (page.parent / target).read_text().lower())
                assert f"# {anchor.replace('-', ' ')}\n" in text


@pytest.mark.slow
def test_the_python_examples_run(tmp_path):
    (tmp_path / "analysis.py").write_text(
        blocks("docs/data.md", "python")[0] + blocks("docs/report.md", "python")[0]
    )
    output = subprocess.check_output([sys.executable, "analysis.py"], cwd=tmp_path, text=True)
    assert "(200, 1, 64)\nUse POD with 2 modes" in output  # the example's wave is linear
    assert "The best autoencoder is UAE, m = 2" in output


@pytest.mark.slow
def test_a_raw_file_becomes_a_forecast(tmp_path):
    make, use = blocks("docs/forecast.md", "python")
    subprocess.run([sys.executable, "-c", make], cwd=tmp_path, check=True)
    command = f'studyrunner() {{ {shlex.join(COMMAND)} "$@"; }}\n'
    script = command + blocks("docs/forecast.md", "sh")[0]
    output = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, text=True)
    assert "frequency of 0.83 Hz" in output
    assert "No snapshot is unlike the training data" in output
    with h5py.File(tmp_path / "next.h5") as forecast, h5py.File(tmp_path / "later.h5") as truth:
        assert np.var(forecast["u"][:] - truth["u"]) < 0.02 * np.var(truth["u"])
        np.testing.assert_allclose(forecast["time"], truth["t"])
    output = subprocess.check_output([sys.executable, "-c", use], cwd=tmp_path, text=True)
    assert float(output.split()[0]) < 0.2


@pytest.mark.slow
def test_your_own_penalty_and_network_run_on_workers(tmp_path):
    (tmp_path / "mine.py").write_text(blocks("docs/study-file.md", "python")[0])
    (tmp_path / "own.yaml").write_text(blocks("docs/study-file.md", "yaml")[1])
    fewer = (
        "--set",
        "search.seeds=1",
        "--set",
        "search.latent_dim=4",
        "--set",
        "training.epochs=10",
    )
    result = cli("launch", tmp_path / "own.yaml", "--out", tmp_path / "out", *fewer)
    assert (result.returncode, "is Sparse, m = 4" in result.stdout) == (0, True), result.stderr
