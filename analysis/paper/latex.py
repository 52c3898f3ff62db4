"""Text and tables as LaTeX that needs no package."""

import re
from collections.abc import Sequence

from studyrunner.core.errors import require

_CITATION = re.compile(r"\ue000(\w+)\ue001")  # private characters, which no user's text keeps
_POWER = re.compile(r"(?<![\w.-])(\d+(?:\.\d+)?)e(-?\d+)(?![\w-])")


def cite(key: str) -> str:
    """Marks a citation within plain text."""
    return f"\ue000{key}\ue001"


def cited(words: str) -> list[str]:
    return _CITATION.findall(words)


def _can_be_set(character: str) -> bool:
    """Latin and Greek letters, punctuation and mathematics. Other scripts need other fonts."""
    code = ord(character)
    return 0x20 <= code < 0x180 or 0x391 <= code < 0x3CA or 0x2010 <= code < 0x2266


def escaped(words: str) -> str:
    """Users' text stays text."""
    encoder = require("pylatexenc.latexencode", "figures")
    known = "".join(c if _can_be_set(c) else " " if c.isspace() else "?" for c in words)
    latex = encoder.unicode_to_latex(
        known, unknown_char_policy=lambda _: "?", unknown_char_warning=False
    )
    return _POWER.sub(r"$\1 \\times 10^{\2}$", latex)


def paragraph(words: str) -> str:
    """With the citations that `cite` has marked."""
    parts = _CITATION.split(words)
    return "".join(f"~\\cite{{{p}}}" if i % 2 else escaped(p) for i, p in enumerate(parts)) + "\n"


def table(rows: Sequence[Sequence[str]], caption: str, label: str) -> str:
    """`rows` begin with the header."""
    header, *body = (" & ".join(f"{{{escaped(cell)}}}" for cell in row) + r" \\" for row in rows)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{escaped(caption)}}}\label{{{label}}}\smallskip",
        rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}",
        r"\hline",
        header,
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
