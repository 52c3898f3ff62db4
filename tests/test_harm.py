"""No command replaces a user's file, and a damaged file is named, rebuilt or trained again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import studyrunner
from studyrunner import InputError, Results
from studyrunner.analysis.trials import optuna_study
from studyrunner.commands.status import show_status
from studyrunner.core import errors
from tests.support import results, run_here, write_study

RUN = "runs/p0000-uae-m2-s0"
OF_A_RUN = [
    f"{RUN}/{n}" for n in ("result.json", "weights.safetensors", "details.npz", "latents.npz")
]
REBUILT = [
    "study.json", "study.yaml", "runs.parquet", "runs.csv", "optuna.journal", "progress.json",
    "report.html", "test.json", "test.npz", "points/0000.json", "previews/p0000-uae-m2-s0.npz",
    "data/description.json", "data/description.npz", "data/reference.npz", "data/baselines.json",
    "data/baselines.npz", "data/basis.npy", "data/basis.npz", "data/pod/details.npz",
    "data/pod/latents.npz", "data/pod/weights.safetensors", "previews/pod-k2.npz",
]  # fmt: skip
UNREAD = ("study.yaml", "runs.csv", "optuna.journal", "report.html", "points/0000.json")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    home = tmp_path_factory.mktemp("whole")
    return run_here(write_study(home), home / "out", ["data.test=12"]).folder.path


def relaunch(whole, folder):
    return run_here(whole.parent / "study.yaml", folder, ["data.test=12"])


def cut(path, share=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])


@pytest.mark.slow
def test_figures_replace_only_their_own_files(whole, browser, tmp_path):
    found = Results(whole)
    (tmp_path / "pareto.csv").write_text("mine")
    with pytest.raises(InputError, match=r"would replace pareto\.csv"):
        found.save_figures(tmp_path, only="pareto")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("pareto.csv", "mine")
    ]

    (tmp_path / "pareto.csv").unlink()
    for _ in range(2):
        (picture,) = found.save_figures(tmp_path, only="pareto")
    picture.write_text("touched up")
    with pytest.raises(InputError, match=r"would replace pareto\.pdf"):
        found.save_figures(tmp_path, only="pareto")


def test_a_comparison_replaces_only_a_report_or_a_named_file(whole, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "comparison.html").write_text("mine")
    with pytest.raises(InputError, match=r"comparison\.html exists"):
        studyrunner.report(whole, whole)
    assert mine.read_text() == "mine"
    studyrunner.report(whole, whole, to=mine)
    assert studyrunner.report(whole, whole).samefile(mine)


def test_a_run_id_leads_no_write_out_of_the_folder(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "study")
    shutil.copytree(folder / RUN, tmp_path / "mine")
    table = pd.read_parquet(folder / "runs.parquet").assign(run_id="../../mine")
    table.to_parquet(folder / "runs.parquet")
    shutil.rmtree(folder / RUN)
    with pytest.raises(InputError, match="is no run id"):
        studyrunner.report(folder)
    assert not (tmp_path / "mine.npz").exists()


def test_every_file_of_a_study_is_among_those_that_are_cut(whole):
    names = {str(path.relative_to(whole)) for path in whole.rglob("*") if path.is_file()}
    assert names == {*OF_A_RUN, *REBUILT}


@pytest.mark.parametrize("share", [pytest.param(0, marks=pytest.mark.slow), 0.9])
@pytest.mark.parametrize("name", [*OF_A_RUN, *REBUILT])
def test_a_file_that_is_cut_short(whole, tmp_path, monkeypatch, caplog, name, share):
    monkeypatch.setattr(
        "studyrunner.commands.exporting.write_onnx", lambda *_: None
    )  # slow, reads no file
    folder = shutil.copytree(whole, tmp_path / "study")
    before, named = Results(whole), False
    for command in (
        lambda: show_status(folder),
        lambda: Results(folder).figure_names,
        lambda: studyrunner.report(folder),
        lambda: studyrunner.load_runs(folder),
        lambda: studyrunner.load_model(folder).latents,
        lambda: studyrunner.load_model(folder, Path(RUN).name).latents,
        lambda: studyrunner.export(folder, tmp_path / "own", Path(RUN).name),
        lambda: studyrunner.export(folder, tmp_path / "model"),
        lambda: optuna_study(Results(folder)),
    ):
        shutil.copyfile(whole / name, folder / name)
        cut(folder / name, share)
        try:
            command()
        except InputError as error:
            assert f"{folder / name} is damaged" in str(error)
            named = True
    assert named or f"{folder / name} is damaged" in caplog.text or name in UNREAD

    errors.warn.cache_clear()
    after = relaunch(whole, folder)
    retrained = results(folder) != results(whole)
    assert retrained == (name in OF_A_RUN)
    assert (
        not retrained or f"{folder / name} is damaged, so its run is trained again" in caplog.text
    )
    assert after.answer == before.answer
    assert after.figure_names == before.figure_names
    assert (folder / name).stat().st_size > 0.95 * (whole / name).stat().st_size


@pytest.mark.parametrize(
    "name", ["runs.parquet", "previews/p0000-uae-m2-s0.npz", "points/0000.json"]
)
def test_a_report_loses_nothing_to_a_file_that_can_be_rebuilt(whole, tmp_path, name):
    folder = shutil.copytree(whole, tmp_path / "study")
    cut(folder / name)
    studyrunner.report(folder)
    assert Results(folder).answer == Results(whole).answer
    assert Results(folder).figure_names == Results(whole).figure_names


def test_a_damaged_point_without_runs_is_drawn_again_under_its_number(whole, tmp_path):
    folder = shutil.copytree(whole, tmp_path / "study")
    more = ["data.test=12", "search.latent_dim=[2, 3, 4]"]
    before = run_here(whole.parent / "study.yaml", folder, more).runs
    shutil.rmtree(folder / "runs" / before.run_id[1])
    cut(folder / "points" / "0001.json")
    after = run_here(whole.parent / "study.yaml", folder, more).runs
    assert after[["run_id", "nmse"]].equals(before[["run_id", "nmse"]])


@pytest.mark.parametrize(
    "name", ["weights.safetensors", "description.json", "description.npz", "latents.npz"]
)
def test_an_exported_models_damaged_file_is_named(whole, tmp_path, monkeypatch, name):
    monkeypatch.setattr("studyrunner.commands.exporting.write_onnx", lambda *_: None)
    model = studyrunner.export(whole, tmp_path / "model")
    cut(model / name)
    with pytest.raises(InputError, match=f"{name} is damaged"):
        assert studyrunner.load_model(model).latents is None


@pytest.mark.slow
def test_a_damaged_cache_is_made_anew(whole, tmp_path, monkeypatch):
    monkeypatch.setenv("STUDYRUNNER_CACHE", str(tmp_path / "cache"))
    before = relaunch(whole, tmp_path / "first").answer
    for index, path in enumerate(sorted((tmp_path / "cache").rglob("*/*.*"))):
        cut(path)
        assert relaunch(whole, tmp_path / str(index)).answer == before, path.name
    assert index >= 4
