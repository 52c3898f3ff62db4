"""Text tables as people, Windows and spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest

from studyrunner import InputError
from studyrunner.data.formats import open_file
from studyrunner.data.formats.arrays import Options
from tests.data.samples import POINTS, TIMES, history, inspected, point_columns
from tests.support import physical, prepared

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
        "Jet at nozzle\n" + CLEAN.replace(",\n", ",nan\n").replace(",", " "),
        CLEAN.replace("u\n", "u\nmm,mm,m/s\n"),
        CLEAN.replace("\n", ",\n").replace(",,\n", ",NaN,\n"),
        "# " + CLEAN.replace(",\n", ",nan\n").replace(",", "   "),
        "\n".join(",".join(f'"{c}"' for c in line.split(";")) for line in EUROPEAN.splitlines()),
        CLEAN.replace("-0.002", "−2.0E-03").replace(",\n", ",#N/A\n").replace(",", " , "),
        'TITLE = "a"\nVARIABLES = "x", "y", "u"\nZONE T="F", I=2, J=2\n'
        + CLEAN[6:].replace(",\n", ",nan\n").replace(",", " "),
    ],
    ids=range(14),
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


MATRIX = 0.01 * history(POINTS)[:, 0]
POSITIONS = np.round(0.19 * np.arange(len(POINTS)), 2)
MATRICES = {
    "pandas": lambda path: pd.DataFrame(MATRIX).to_csv(path, index=False),
    "pandas with its index": lambda path: pd.DataFrame(MATRIX).to_csv(path),
    "pandas twice": lambda path: pd.DataFrame(MATRIX).reset_index(names="Unnamed: 0").to_csv(path),
    "pandas without a header": lambda path: pd.DataFrame(MATRIX).to_csv(path, header=False),
    "pandas in Europe": lambda path: pd.DataFrame(MATRIX).to_csv(path, sep=";", decimal=","),
    "counted from 1": lambda path: pd.DataFrame(MATRIX, columns=range(1, 31)).to_csv(
        path, index=False
    ),
    "R": lambda path: (
        pd.DataFrame(MATRIX, range(1, 13)).add_prefix("V").to_csv(path, sep=" ", index_label=False)
    ),
    "positions": lambda path: pd.DataFrame(MATRIX, columns=POSITIONS).to_csv(path, index=False),
    "times and positions": lambda path: pd.DataFrame(MATRIX, TIMES, POSITIONS).to_csv(path),
    "time and positions": lambda path: pd.DataFrame(MATRIX, TIMES, POSITIONS).to_csv(
        path, index_label="time"
    ),
    "time under another name, and positions": lambda path: pd.DataFrame(
        MATRIX, TIMES, POSITIONS
    ).to_csv(path, index_label="Zeit"),
    "dates": lambda path: pd.DataFrame(MATRIX, pd.to_datetime(TIMES, unit="s")).to_csv(path),
    "numpy": lambda path: np.savetxt(path, MATRIX),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_matrix_loses_its_header_and_its_index(tmp_path, name):
    MATRICES[name](tmp_path / "t.csv")
    snapshots = prepared(tmp_path / "t.csv", fields="table", axes=["time", "x"])
    description = snapshots.description
    np.testing.assert_allclose(physical(snapshots)[:, 0], MATRIX, atol=1e-7)
    np.testing.assert_array_equal(
        description.time, TIMES if name.startswith(("time", "dates")) else range(12)
    )
    np.testing.assert_array_equal(
        description.geometry.line("x"), POSITIONS if "positions" in name else range(30)
    )


def test_a_matrix_with_a_time_column_or_with_a_row_per_point_needs_no_edit(tmp_path):
    MATRICES["time and positions"](tmp_path / "a.csv")
    by_point = pd.DataFrame(MATRIX.T, columns=TIMES).assign(x=POINTS[:, 0], y=POINTS[:, 1])
    by_point[["x", "y", *TIMES]].to_csv(tmp_path / "b.csv", index=False)
    for name in ("a.csv", "b.csv"):
        snapshots = inspected(tmp_path / name)
        np.testing.assert_allclose(physical(snapshots)[:, 0], MATRIX, atol=1e-7)
        np.testing.assert_array_equal(snapshots.description.time, TIMES)


def test_a_first_row_that_only_looks_like_a_header(tmp_path):
    ramp = np.vstack([np.linspace(0, 1, 30), 0.5 + 10 * MATRIX])
    np.savetxt(tmp_path / "a.csv", ramp, delimiter=",")
    assert (
        len(prepared(tmp_path / "a.csv", fields="table", axes=["time", "x"]).description.time) == 13
    )
    MATRICES["pandas"](tmp_path / "b.csv")
    stated = prepared(tmp_path / "b.csv", fields="table", axes=["time", "x"], header=False)
    assert len(stated.description.time) == 13


def test_several_snapshots_without_their_time_column(tmp_path):
    for part in range(8):
        steps = (pd.DataFrame(point_columns(POINTS, part + step)) for step in (0, 0.5))
        pd.concat(steps).to_csv(tmp_path / f"{part}.csv", index=False)
    with pytest.raises(InputError, match="every point has 2 rows"):
        prepared(tmp_path / "*.csv", fields="u", axes=["time", "point"])


@pytest.mark.parametrize("labels", [TIMES, [f"run{n}" for n in range(12)]])
def test_a_row_of_totals_is_no_snapshot(tmp_path, labels):
    table = pd.DataFrame(MATRIX, labels, POSITIONS)
    table.loc["Total"] = table.sum()
    table.to_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match="'Total'"):
        prepared(tmp_path / "t.csv", fields="table", axes=["sample", "point"])


@pytest.mark.parametrize("place", [0, 30])
def test_a_column_with_a_word_among_numbered_ones_is_no_point(tmp_path, place):
    table = pd.DataFrame(MATRIX, TIMES, POSITIONS)
    table.insert(place, "lift", MATRIX.sum(axis=1))
    table.to_csv(tmp_path / "t.csv", index_label="time")
    with pytest.raises(InputError, match="the column 'lift' stands among"):
        prepared(tmp_path / "t.csv", fields="table", axes=["time", "point"])
