"""The report's controls, worked in a browser, with the values that they show."""

import io
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import Delaunay

import studyrunner
from studyrunner import Results
from studyrunner.data.description import VALIDATION
from tests.analysis.made_up import folder_with, point
from tests.support import run_here, save_h5, waves, write_study

pytestmark = pytest.mark.slow


def choose(page, figure, name, value):
    control = page.locator(f"#{figure} [name='{name}']")
    if isinstance(value, int):
        control.fill(str(value))
    else:
        control.select_option(value)
    page.wait_for_selector("body[data-drawn=all]")


def chosen(page, figure, name):
    return page.locator(f"#{figure} [name='{name}']").input_value()


def plot(page, figure, expression):
    return page.locator(f"#{figure} .plot").evaluate(f"plot => {expression}")


def saved(page, figure):
    with page.expect_download() as download:
        page.locator(f"#{figure} .save").click()
    return pd.read_csv(io.BytesIO(download.value.path().read_bytes()))


def panel(page, figure, title):
    """The drawn values, in a row."""
    numbers = saved(page, figure).query("panel == @title")
    return numbers.get("value", numbers.y).to_numpy()


def rows_of(page, place):
    return [row.split("\t") for row in page.locator(f"{place} tbody tr").all_inner_texts()]


def test_choices_are_shared_and_keep_the_snapshot_and_the_scale(launched, view):
    page, results, data = view(launched[0] / "report.html"), Results(launched[0]), waves()
    runs = page.locator("#reconstruction [name=run] option").all_inner_texts()
    assert [run.endswith("(recommended)") for run in runs] == [True, False, False, False]
    page.locator("#reconstruction [name=snapshot]").focus()
    page.keyboard.press("Home")
    choose(page, "reconstruction", "field", "p")
    scale = plot(page, "reconstruction", "plot.layout.coloraxis.cmax")
    uae = next(run for run in runs if run.startswith("UAE"))
    choose(page, "modes", "run", uae)
    assert [chosen(page, "suppressed", name) for name in ("run", "field", "snapshot")] == [
        uae,
        "p",
        "0",
    ]
    assert plot(page, "reconstruction", "plot.layout.coloraxis.cmax") == scale

    fluctuation = data["p"][108] - data["p"][:108].mean(axis=0)
    np.testing.assert_allclose(
        panel(page, "reconstruction", "Truth"), fluctuation.T.ravel(), atol=0.05
    )
    choose(page, "reconstruction", "shown as", "the field")
    np.testing.assert_allclose(
        panel(page, "reconstruction", "Truth"), data["p"][108].T.ravel(), atol=0.05
    )

    run = next(run for run in results.leading_runs if run.model == "uae")
    model, x = studyrunner.load_model(launched[0], run.run_id), np.stack([data["u"], data["p"]], 1)
    errors = model.decode(model.encode(x)) - x
    worst = 108 + ((errors[108:] / model.scale) ** 2).mean(axis=(1, 2, 3)).argmax()
    page.locator("#reconstruction [name=snapshot]").press("End")
    assert f"Its worst: t = {data['t'][worst]:.5g}." in page.inner_text("#reconstruction .note")
    np.testing.assert_allclose(
        panel(page, "reconstruction", "Error"), errors[worst, 1].T.ravel(), atol=0.05
    )
    assert plot(page, "reconstruction", "plot.data[2].coloraxis") == "coloraxis2"

    assert page.locator("#modes [name='ranked by'] option[value=KL]").is_disabled()
    choose(page, "modes", "others at", "their mean")
    choose(page, "modes", "shown as", "change from the held field")
    first, z = results.details(run)["removal_cost"].argmax(), model.latents
    held = np.tile(z[:108].mean(axis=0), (2, 1))
    held[1, first] = z[:, first].max()
    change, numbers = np.diff(model.decode(held), axis=0)[0, 1], saved(page, "modes")
    np.testing.assert_allclose(numbers.value[: change.size], change.T.ravel(), atol=0.1)
    assert "There is no “change from the held field” here" in page.inner_text("#suppressed .note")


def test_zoom_is_shared_and_kept(launched, view):
    page = view(launched[0] / "report.html")
    area = page.locator("#reconstruction .nsewdrag").nth(1)
    area.scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + 0.3 * box["width"], box["y"] + 0.2 * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 0.7 * box["height"], steps=4)
    page.mouse.up()
    choose(page, "reconstruction", "snapshot", 3)
    spans = plot(page, "reconstruction", "['', 2, 3].map(n => plot.layout['xaxis' + n].range)")
    assert spans[0] == pytest.approx(spans[1]) == spans[2]
    assert 1 < spans[0][0] < spans[0][1] < 5


def test_the_page_saves_the_numbers_that_python_does(launched, view):
    page, results = view(launched[0] / "report.html"), Results(launched[0])
    for name in (
        "answer",
        "robustness",
        "correlation",
        "learning",
        "parallel_coordinates",
        "timeline",
    ):
        expected = pd.read_csv(io.StringIO(results.figure_data(name).to_csv(index=False)))
        pd.testing.assert_frame_equal(
            saved(page, name), expected, check_dtype=False, check_like=True
        )


@pytest.fixture(scope="module")
def troubled(tmp_path_factory):
    """A study with collapsed and failed runs, and one metric that no run has."""
    weights = np.geomspace(1e-3, 1, 7).round(6)
    rows = [
        point(model, weight, 0.1 / size + 0.01 * weight, 0.1, size, seed, det_r=None)
        for model in ("uae", "oae")
        for size in (4, 8)
        for weight in weights.tolist()
        for seed in (0, 1)
    ]
    rows += [point("beta_vae", 0.123, 0.99, 0.5, 8, status="collapsed", det_r=None)]
    rows += [("beta_vae", 8, 5.0, 0, {"status": "failed", "reason": "the disk is on fire"})]
    return studyrunner.report(folder_with(tmp_path_factory.mktemp("troubled"), rows, seeds=2))


def test_brushing_finds_points_and_leads_to_their_runs(troubled, view):
    page, figure = view(troubled), "#parallel_coordinates"
    page.locator(f"{figure} .plot").scroll_into_view_if_needed()

    def tick(words):
        """On its axis, which stands just left of the label."""
        box = (
            page.locator(f"{figure} .annotation")
            .get_by_text(words, exact=True)
            .first.bounding_box()
        )
        return box["x"] - 5, box["y"] + box["height"] / 2

    def brush(low, high):
        (x, bottom), (_, top) = tick(low), tick(high)
        page.mouse.move(x, bottom + 10)
        page.mouse.down()
        page.mouse.move(x, top - 10, steps=3)
        page.mouse.up()

    assert page.inner_text(f"{figure} .count") == "1 to 25 of 30"
    brush("UAE", "UAE")
    brush("0.001", "0.008")
    assert [row[1:4] for row in rows_of(page, figure)] == [
        ["UAE", size, weight] for size in "48" for weight in ("0.001", "0.00316", "0.01")
    ]
    page.mouse.click(*tick("UAE"))
    assert {row[1] for row in rows_of(page, figure)} == {"UAE", "OAE"}
    page.mouse.move(*tick("0.001"))
    page.wait_for_selector(f"{figure} .hovertext")
    assert "weight 0.001" in page.locator(f"{figure} .hovertext").text_content()
    assert plot(page, figure[1:], "plot.data.at(-1).name") == "recommended"

    page.locator(f"{figure} tbody button").nth(1).click()
    assert [row[0] for row in rows_of(page, "#run-list")] == [f"p0001-uae-m4-s{s}" for s in "01"]


def test_the_runs_sort_and_filter(troubled, view):
    page = view(troubled)
    search, errors = page.locator("#run-list input"), Results(troubled.parent).runs.nmse
    for _ in range(2):
        page.locator("#run-list th button[title=nmse]").click()
    place = page.locator("#run-list th").all_inner_texts().index("error (nmse) ↓")
    shown = [float(row[place]) for row in rows_of(page, "#run-list")]
    assert shown == pytest.approx(errors.nlargest(25).tolist(), rel=5e-3)
    search.fill("oae nmse < 0.02 seed=1")
    assert page.inner_text("#run-list .count") == "1 to 6 of 6"
    search.fill("failed")
    assert [row[-1] for row in rows_of(page, "#run-list")] == ["the disk is on fire"]


def test_a_metric_with_no_values_keeps_its_panel(troubled, view):
    page = view(troubled)
    titles = page.locator("#robustness .annotation-text")
    places = {each.text_content(): each.bounding_box() for each in titles.all()}
    assert places["det R of all latents"]["x"] > places["RMS correlation of needed latents"]["x"]
    assert places["no values"]["x"] > places["det R of all latents"]["x"]
    assert plot(page, "robustness", "plot.layout.yaxis.range")[1] < 1


def test_one_weight_and_one_size_have_sensible_axes(tmp_path, view):
    page = view(studyrunner.report(folder_with(tmp_path, [point("uae", 0.025, 0.1, 0.1, 100)])))
    assert "".join(page.locator("#robustness .xtick").all_text_contents()) == "0.025"
    ticks = list(filter(None, page.locator("#size .x2tick").all_text_contents()))
    assert (ticks[0], ticks[-1]) == ("1", "100")


@pytest.mark.parametrize("width", [720, 1024])
def test_narrow_windows_and_links(launched, view, width):
    page = view(launched[0] / "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("about:blank")
    page = view(launched[0] / "report.html", "#Search")
    assert 0 < page.locator("#Search h2").bounding_box()["y"] < 120
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    if width == 1024:
        assert page.locator("#Answer .scroll:has(table)").evaluate(
            "e => e.scrollWidth <= e.clientWidth"
        )
    titles = [each.bounding_box() for each in page.locator("#learning .annotation-text").all()]
    assert all(a["x"] + a["width"] < b["x"] for a, b in pairwise(titles))
    assert "uncorrelated autoencoder" in page.inner_text("#Answer dl")
    page.emulate_media(media="print")
    assert page.locator("#modes [name=run]").is_visible()


@pytest.mark.parametrize("kind", ["mesh", "cloud", "3-D"])
def test_the_peak_is_shown_unclipped_on_every_geometry(tmp_path, view, kind):
    random = np.random.default_rng(0)
    places = random.random((125, 2 if kind == "mesh" else 3))
    if kind == "3-D":
        places = np.stack(np.meshgrid(*[np.arange(5.0)] * 3, indexing="ij"), -1).reshape(-1, 3)
    amplitude = np.where(np.arange(60) == 57, 9, 3 + np.sin(np.arange(60)))
    u = amplitude[:, None] * (1 + places[:, 0] + 2 * places[:, 1])
    arrays, settings = {"u": u, "points": places}, ["data.axes=[time, point]"]
    if kind == "mesh":
        arrays["cells"], settings = Delaunay(places).simplices, [*settings, "data.cells=cells"]
    if kind == "3-D":
        arrays, settings = {"u": u.reshape(60, 5, 5, 5)}, ["data.axes=[time, x, y, z]"]
    save_h5(tmp_path / "waves.h5", arrays)
    results = run_here(
        write_study(tmp_path), tmp_path / "out", ["data.fields=u", "network=modal", *settings]
    )
    page = view(results.folder.report)
    choose(page, "reconstruction", "shown as", "the field")
    note = page.inner_text("#reconstruction .note")
    assert note.startswith("Peak: t = 57.")
    assert note.endswith(f"to {u.max():.4g}.")
    drawn = saved(page, "reconstruction").query("panel == 'Truth'").dropna(subset="value")
    np.testing.assert_allclose(drawn.value, 9 * (1 + drawn.x + 2 * drawn.y), rtol=0.01)
    assert plot(page, "reconstruction", "plot.layout.coloraxis.cmax") >= 0.995 * drawn.value.max()


def test_predictions_name_their_simulation_and_show_the_baseline(tmp_path, view):
    cases = np.array([(a, b) for a in np.linspace(1, 2, 5) for b in np.linspace(0, 1, 5)])
    x, t = np.linspace(0, 1, 30), np.linspace(0.5, 1, 6)[:, None]
    u = np.array([a * t * np.sin(3 * x) + b * t**2 * x for a, b in cases])
    save_h5(tmp_path / "waves.h5", {"u": u, "mu": cases, "x": x})
    data = "data={path: waves.h5, fields: u, axes: [simulation, time, x], validation: 3}"
    settings = [data, "data.parameters={array: mu, names: [a, b]}", "network=modal"]
    results = run_here(write_study(tmp_path), tmp_path / "out", settings)
    page, last = view(results.folder.report), results.description.simulations(VALIDATION)[-1]
    choose(page, "prediction", "shown as", "the field")
    choose(page, "prediction", "snapshot", 7)
    a, b = cases[last]
    assert f"simulation {last} (a = {a:g}, b = {b:g}), t = 4." in page.inner_text(
        "#prediction .note"
    )
    for title in ("Prediction", "Linear interpolation"):  # both are exact for this data
        np.testing.assert_allclose(panel(page, "prediction", title), u[last, 4], atol=5e-3)
    choose(page, "trajectories", "split", "training")
    lines = plot(
        page, "trajectories", "plot.data.filter(t => t.xaxis == 'x').map(t => t.line.color)"
    )
    assert len(lines) == len(set(lines)) == 8
