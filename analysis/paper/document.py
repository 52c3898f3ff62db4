"""The LaTeX files of a paper's folder."""

from importlib import resources
from typing import Any

from studyrunner.analysis.cautions import cautions
from studyrunner.analysis.figures.canvas import Figure
from studyrunner.analysis.glossary import heading
from studyrunner.analysis.paper import latex
from studyrunner.analysis.paper.methods import Trained, methods
from studyrunner.analysis.results import Results
from studyrunner.analysis.words import is_missing, marked_model, number, size_name
from studyrunner.core.families import POD

FILES = ("main.tex", "methods.tex", "table.tex", "references.bib")
_FIT = r"width=\linewidth,height=0.85\textheight,keepaspectratio"
_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage{graphicx}
\addtolength{\textwidth}{4cm}\addtolength{\oddsidemargin}{-2cm}
\begin{document}
"""


def _with_spread(point: Any, metric: str) -> str:
    spread = (point[f"{metric}_max"] - point[f"{metric}_min"]) / 2
    has_spread = not is_missing(spread) and spread > 0
    return number(point[metric]) + (f" ± {number(float(f'{spread:.1g}'))}" if has_spread else "")


def _table(results: Results) -> str:
    keys, varying = results.curve_keys[2:], [*results.errors_of_uses, "nmse", "rms_corr"]
    plain = ["pod_nmse", "det_r_active", "needed"]
    short = {"rms_corr": "RMS corr.", "det_r_active": "det R", "needed": "needed"}
    columns = ["model", "m", "weight", *keys, *varying, *plain]
    rows = [[short.get(column, heading(column)) for column in columns]]
    for _, point in results.choices.drop_duplicates("model").iterrows():
        settings = [number(point[key]) for key in ("weight", *keys)]
        scores = [_with_spread(point, name) for name in varying] + [number(point[n]) for n in plain]
        rows.append([marked_model(point), size_name(point), *settings, *scores])
    seeds = results.choices[results.choices.model != POD].finished.max()
    over = f"Means over {seeds} seeds, ± half their range. " if seeds > 1 else ""
    caption = (
        f"Each model's best point on the validation data, the chosen one first. {over}POD's error "
        "is that with as many modes. The correlation is that of the needed latents, which keep 95% "
        "of what a model explains; det R is that of the latents that vary appreciably."
    )
    return latex.table(rows, caption, "tab:models")


def _references(keys: list[str]) -> str:
    entries = (resources.files(__package__) / "references.bib").read_text("utf-8").split("\n\n")
    own = (entry for entry in entries if entry.split("{")[1].split(",")[0] in keys)
    return "\n\n".join(own)


def _main(results: Results, figures: list[Figure], *, cites: bool) -> str:
    lines = [_PREAMBLE, rf"\section*{{{latex.escaped(results.name)}}}"]
    lines += [
        latex.escaped(" ".join(words)) + "\n" for words in (results.answer, cautions(results))
    ]
    lines += [r"\input{table}", r"\section*{Methods}", r"\input{methods}"]
    if cites:
        lines += [r"\bibliographystyle{unsrt}", r"\bibliography{references}"]
    for figure in figures:
        lines += [
            r"\begin{figure}[p]\centering",
            rf"\includegraphics[{_FIT}]{{{figure.name}}}",
            rf"\caption{{{latex.escaped(figure.title)}.}}",
            r"\end{figure}",
        ]
    return "\n".join([*lines, r"\end{document}", ""])


def latex_files(results: Results, best: Trained | None) -> dict[str, bytes]:
    """By their names in `FILES`. main.tex sets the others, and the figures as PDF files."""
    paragraphs = methods(results, best)
    keys = latex.cited(" ".join(paragraphs))
    texts = (
        _main(results, results.catalogue, cites=bool(keys)),
        "\n".join(map(latex.paragraph, paragraphs)),
        _table(results),
        _references(keys),
    )
    return {name: words.encode() for name, words in zip(FILES, texts, strict=True)}
