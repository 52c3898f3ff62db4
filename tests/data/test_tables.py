"""Text tables as people, Windows and spreadsheets save them."""

import numpy as np
import pytest

from studyrunner import InputError
from studyrunner.data.formats import open_file
from studyrunner.data.formats.arrays import Options
from tests.support import prepared

CLEAN = "x,y,u\n0,0.5,1.25\n1,0.5,-0.002\n0,1.5,\n1,1.5,1234.5\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
COLUMNS = {"x": [0, 1, 0, 1], "y": [0.5, 0.5, 1.5, 1.5], "u": [1.25, -0.002, np.nan, 1234.5]}


def columns(tmp_path, content, decimal=None):
    (tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_file(tmp_path / "t.csv", Options(decimal)) as table:
        for name in (name for name in table if table[name].problem):
            raise InputError(table[name].problem)
        return {name: table[name].values for name in table if table[name].dims == ("row",)}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        EUROPEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Messung bei 20 °C, Düse\n" + EUROPEAN).encode("cp1252"),
        "PIV export;;\nframe;12;\n;;\n" + EUROPEAN.replace("\n1", "\n;;\n\n1"),
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("u\n", "u\nmm,mm,m/s\n"),
        CLEAN.replace("\n", ",\n").replace(",,\n", ",NaN,\n"),
        "# " + CLEAN.replace(",\n", ",nan\n").replace(",", "   "),
        "\n".join(",".join(f'"{c}"' for c in line.split(";")) for line in EUROPEAN.splitlines()),
        CLEAN.replace("-0.002", "−2.0E-03").replace(",\n", ",#N/A\n").replace(",", " , "),
        'TITLE = "a"\nVARIABLES = "x", "y", "u"\nZONE T="F", I=2, J=2\n'
        + CLEAN[6:].replace(",\n", ",nan\n").replace(",", " "),
    ],
    ids=range(13),
)
def test_reads_like_the_clean_file(tmp_path, content):
    np.testing.assert_equal(columns(tmp_path, content), COLUMNS)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (CLEAN.replace("1.25", "1.2.5"), r"t.csv:2: '1.2.5' in column 'u'"),
        (EUROPEAN.replace("1234,5", "1.234,5"), r"t.csv:5: '1.234,5'"),
        (CLEAN + "2,1", r"t.csv:6: 2 cells"),
        (CLEAN.replace("1234.5", "1,234.5"), r"t.csv:5: 4 cells"),
        ("x;u\n1;1,234\n2;5,678\n", "decimals or thousands"),
        ("x,x\n1,2\n", "same name"),
        ("x;y;u\n1;0,5;1 234,5\n2;0,5;5 678,5\n", "t.csv:2: '1 234,5'"),
        ("x,u,v\n#DIV/0!,1,2\n2,3,4\n", "t.csv:2: '#DIV/0!'"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_refused_with_its_line(tmp_path, content, words):
    with pytest.raises(InputError, match=words):
        columns(tmp_path, content)


def test_the_decimal_mark_can_be_stated(tmp_path):
    assert columns(tmp_path, "x;u\n1;1,234\n2;5,678\n", ",")["u"].tolist() == [1.234, 5.678]


def test_a_step_with_other_points_is_refused(tmp_path):
    for step in range(8):
        text = CLEAN.replace("1.25", str(step))
        (tmp_path / f"{step}.csv").write_text(
            text.replace("\n1,1.5", "\n2,1.5") if step == 5 else text
        )
    with pytest.raises(InputError, match=r"5.csv .* other points"):
        prepared(tmp_path / "*.csv", fields="u", axes=["time", "point"])
