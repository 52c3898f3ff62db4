"""`paper`: its LaTeX compiles, and says what ran."""

import shutil
import subprocess

import pandas as pd
import pytest

import studyrunner
from studyrunner.analysis.paper import latex
from studyrunner.analysis.words import point_name
from tests.support import cli

HOSTILE = r"[a_b] 50% & #1 $x^2$ {\input{secret}} ~ < β × é 流 Ж"


def compiled(folder):
    """The text of main.pdf."""
    if not all(map(shutil.which, ("pdflatex", "bibtex", "pdftotext"))):
        pytest.skip("LaTeX or pdftotext is not installed")
    typeset = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "main"]
    cites = [["bibtex", "main"], typeset, typeset] if (folder / "references.bib").exists() else []
    for command in (typeset, *cites):
        result = subprocess.run(command, cwd=folder, capture_output=True)
        assert result.returncode == 0, result.stdout.decode("latin-1")[-1500:]
    assert b"undefined" not in result.stdout
    assert b"Overfull" not in result.stdout
    return " ".join(
        subprocess.check_output(["pdftotext", "main.pdf", "-"], cwd=folder, text=True).split()
    )


@pytest.mark.slow
def test_it_compiles_and_says_what_ran(launched, browser, tmp_path):
    result = cli("paper", launched[0], "--to", tmp_path)
    assert result.returncode == 0, result.stderr
    results = studyrunner.Results(launched[0])
    methods, best = (tmp_path / "methods.tex").read_text(), results.ranked.iloc[0]
    outputs, inner = 2 * (2 if best.model == "beta_vae" else 1), 4 * 7 * 5
    encoder = (2 * 9 + 1) * 4 + (inner + 1) * 12 + 13 * outputs
    decoder = 3 * 12 + 13 * inner + (4 * 9 + 1) * 2
    for fact in (
        "108 training snapshots, 12 validation snapshots",
        "5 points in 10 runs, with the seeds 0 and 1",
        f"{encoder + decoder:,} trainable parameters",
        r"by SOAP~\cite{vyas} for 30 epochs in batches of 16",
        "from 0.0004 to 0.01 after 10",
        f"torch {results.folder.manifest.launches[0].packages['torch']}",
    ):
        assert fact in methods
    assert f"{best.nmse:.3g}" in (tmp_path / "table.tex").read_text()
    assert "rippel" not in (tmp_path / "references.bib").read_text()
    assert len(pd.read_csv(tmp_path / "parallel_coordinates.csv")) == 5
    assert f"run: {point_name(results.run())}" in compiled(tmp_path)

    (tmp_path / "methods.tex").write_text("my own words")
    again = cli("paper", launched[0], "--to", tmp_path)
    assert (again.returncode, (tmp_path / "methods.tex").read_text()) == (2, "my own words")


def test_users_text_stays_text(tmp_path):
    table = latex.table(
        [["name", "value"], [HOSTILE, "1e-5"], [HOSTILE[:9], "p1e-5"]], HOSTILE, "t"
    )
    assert (table.count(r"$1 \times 10^{-5}$"), table.count("p1e-5")) == (1, 1)
    body = latex.paragraph(HOSTILE) + table
    preamble = r"\documentclass{article}\usepackage[T1]{fontenc}\begin{document}"
    (tmp_path / "main.tex").write_text(preamble + body + r"\end{document}")
    assert compiled(tmp_path).count("input{secret}") == 3
