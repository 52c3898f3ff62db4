import csv
import io
import json
import shutil
import urllib.error
import urllib.request
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest

import studyrunner
from studyrunner import Results
from studyrunner.analysis.view import planes
from studyrunner.data.geometry import Geometry
from tests.analysis.made_up import folder_with, point
from tests.support import cli, opened, run_here, save_h5, started, waves, write_study

HOSTILE = "=<img src=x onerror=alert(1)></script><b>$x$</b>%{y}"


def test_every_plot_is_drawn(launched, view):
    page = view(launched[0] / "report.html")
    names = [figure.get_attribute("id") for figure in page.locator("figure").all()]
    assert {
        "robustness",
        "deviation",
        "kl",
        "correlation",
        "trajectories",
        "learning",
        "reconstruction",
        "modes",
        "suppression",
        "parallel_coordinates",
        "pareto",
        "timeline",
    } <= set(names)


def test_figures_hold_the_tables_numbers_in_one_colour_per_model(launched):
    results = Results(launched[0])
    drawn = results.figure_data("robustness").query("panel == 'Error (nmse)' and series == 'UAE'")
    expected = (
        results.runs.query("model == 'uae'").groupby("weight").nmse.agg(["mean", "min", "max"])
    )
    np.testing.assert_allclose(
        drawn[["x", "y", "y_min", "y_max"]].astype(float), expected.reset_index()
    )
    columns = ["point", "weight", "nmse", "rms_corr"]
    pd.testing.assert_frame_equal(
        results.figure_data("parallel_coordinates")[columns], results.points[columns]
    )
    colours = {
        trace.line.color or trace.marker.color
        for name in ("robustness", "size", "learning", "pareto", "parallel_coordinates")
        for trace in results.figure(name).data
        if (trace.name or "").startswith("UAE")
    }
    assert colours == {"#0072B2"}


@pytest.mark.slow
def test_the_report_needs_neither_the_data_nor_its_old_place(tmp_path, view):
    results = run_here(write_study(tmp_path / "a"), tmp_path / "a" / "out")  # of one run
    moved = shutil.move(results.folder.path, tmp_path / "moved")
    shutil.rmtree(tmp_path / "a")
    shutil.rmtree(moved / "previews")
    assert cli("report", moved, env={"STUDYRUNNER_CACHE": "/nowhere"}).returncode == 0
    page = view(moved / "report.html")
    assert "one seed" in page.inner_text("#Answer")
    assert page.locator("#modes").count() == 1


@pytest.mark.parametrize("status", [None, "failed", "diverged"])
@pytest.mark.slow
def test_a_study_with_no_finished_run(tmp_path, view, status):
    rows = [("uae", 2, 0.1, 0, {"status": status, "reason": HOSTILE})] * bool(status)
    path = folder_with(tmp_path, rows)
    page = view(studyrunner.report(path))
    assert "nothing to recommend" in page.inner_text("#Answer")
    assert (HOSTILE in page.inner_text("#Runs")) == bool(status)
    assert "stopped; repeat the launch" in cli("status", path).stdout


def test_users_names_stay_text(tmp_path, view):
    data = waves()
    field = HOSTILE.replace("/", "|")
    save_h5(tmp_path / "waves.h5", {field: data["u"], "p": data["p"], f"{field}x": data["x"]})
    overrides = [
        f"data.fields={json.dumps([field, 'p'])}",
        f"data.coordinates.x={json.dumps(field + 'x')}",
    ]
    results = run_here(
        write_study(tmp_path, {"model": "ae"}, name=HOSTILE), tmp_path / "out", overrides
    )
    page = view(results.folder.report)
    assert page.inner_text("h1") == HOSTILE
    assert page.locator("img, b").count() == 0
    assert (
        f"{field}x"
        in page.locator("#reconstruction .xtitle, #reconstruction .x3title").all_text_contents()
    )

    results.folder.save_result(
        replace(results.folder.read_result(results.runs.run_id[0]), reason=HOSTILE)
    )
    opened(tmp_path / "study.yaml", tmp_path / "out", overrides)
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out" / "runs.csv").read_text()))
    assert row["reason"] == f"'{HOSTILE}"


@pytest.mark.parametrize("space", [["x"], ["z", "y", "x"], ["point"], "mesh", "cloud"], ids=str)
@pytest.mark.slow
def test_every_geometry_is_drawn_and_exported(tmp_path, view, space):
    import pyvista
    from scipy.spatial import Delaunay

    random = np.random.default_rng(0)
    shape = (5, 6, 7) if len(space) == 3 else (80,)
    arrays = {"u": np.sin(np.arange(40).reshape(-1, *[1] * len(shape)) + random.random(shape) * 6)}
    settings = [
        "data.fields=u",
        "network=auto",
        f"data.axes={['time', *(['point'] if isinstance(space, str) else space)]}",
    ]
    if isinstance(space, str):
        arrays["points"] = random.random((80, 2 if space == "mesh" else 3))
        arrays["cells"] = Delaunay(arrays["points"][:, :2]).simplices
        settings += ["data.cells=cells"] * (space == "mesh")
    save_h5(tmp_path / "waves.h5", arrays)
    results = run_here(write_study(tmp_path), tmp_path / "out", settings)
    assert view(results.folder.report).locator("#modes").count() == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("studyrunner.commands.exporting.write_onnx", lambda *_: None)
        modes = pyvista.read(
            studyrunner.export(results.folder.path, tmp_path / "model") / "modes.pvd"
        )[0]
    np.testing.assert_allclose(modes["mean u"], arrays["u"][:36].mean(axis=0).ravel(), atol=1e-6)


def test_a_mesh_is_drawn_linearly_and_keeps_its_holes():
    points = np.array([[0.0, 0], [4, 0], [0, 2], [4, 2]])
    (plane,) = planes(
        Geometry(("point",), (4,), points=points, triangles=np.array([[0, 1, 2]])), 800
    )
    x, y = np.meshgrid(plane.x, plane.y)
    expected = np.where(x / 4 + y / 2 < 1, 3 * x - y, np.nan)
    np.testing.assert_allclose(plane.take(points @ [3, -1]), expected, atol=1e-5)


def test_studies_are_compared(launched, tmp_path, view):
    other = run_here(write_study(tmp_path, name="other"), tmp_path / "out", ["data.validation=20"])
    page = view(studyrunner.report(launched[0], other.folder.path, to=tmp_path / "both.html"))
    assert "cannot be compared directly" in page.inner_text("#Answer")
    assert page.locator("figure").count() == 3
    rows = [row.split("\t") for row in page.locator("#Answer tr").all_inner_texts()]
    assert ["data.validation", "–", "20.0"] in rows
    assert not any(row[0] == "data.fields" for row in rows)


@pytest.mark.parametrize(
    ("kind", "magic"), [("pdf", b"%PDF"), ("svg", b"<svg"), ("png", b"\x89PNG")]
)
@pytest.mark.slow
def test_figures_are_saved_with_their_numbers(launched, browser, tmp_path, kind, magic):
    results = Results(launched[0])
    (path,) = results.save_figures(tmp_path, kind, only="robustness")
    assert path.read_bytes().startswith(magic)
    np.testing.assert_allclose(
        pd.read_csv(path.with_suffix(".csv")).y, results.figure_data("robustness").y.astype(float)
    )


def test_every_figure_has_numbers_and_is_a_valid_plotly_figure(launched):
    results = Results(launched[0])
    for figure in results.catalogue:
        assert len(results.figure(figure.name).data)
        assert len(results.figure_data(figure.name))


@pytest.mark.slow
def test_the_dashboard_agrees_with_the_report_and_refuses_notes(tmp_path, browser):
    random = np.random.default_rng(0)
    rows = [
        point(
            model, weight, 0.1 / size + 0.01 * random.random(), weight, size, started=t, ended=t + 9
        )
        for t, (model, size, weight) in enumerate(
            product(("uae", "oae"), (2, 4, 8), (0.01, 0.1, 0.5))
        )
    ]
    results = Results(folder_with(tmp_path, rows))
    with started("dashboard", results.folder.path, "--port", 0) as server:
        url = server.stdout.readline().split()[2]
        assert url.startswith("http://127.0.0.1:")
        trials = json.load(urllib.request.urlopen(f"{url}api/studies/0"))["trials"]
        assert [[p["name"] for p in t["params"]] for t in trials] == [
            ["model", "latent_dim", "weight"]
        ] * 18
        theirs = json.load(urllib.request.urlopen(f"{url}api/studies/0/param_importances"))
        ours = results.figure_data("importances").groupby("panel", sort=False).x.apply(sorted)
        for own, shown in zip(ours, theirs["param_importances"][:2], strict=True):  # `needed` is 2
            assert own == pytest.approx(sorted(each["importance"] for each in shown))
        assert theirs["param_importances"][0][0]["name"] == "latent_dim"

        page = browser.new_page()
        page.goto(f"{url}dashboard/studies/0")
        page.wait_for_selector("#graph-timeline .bars .point")
        assert page.locator("#graph-timeline .bars .point").count() == 18
        page.close()
        for request in (
            urllib.request.Request(url, headers={"Host": "elsewhere.invalid"}),
            urllib.request.Request(f"{url}api/studies/0/note", b"{}", method="PUT"),
        ):
            with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
                urllib.request.urlopen(request)
        assert "would lose notes" in json.load(refusal.value)["reason"]
