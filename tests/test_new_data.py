"""`encode`, `decode` and `evaluate`, on data that the study has not seen."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import studyrunner
from studyrunner import InputError
from studyrunner.commands.coding import decode_file, encode_file
from studyrunner.commands.new_data import one_path
from studyrunner.data import builtin
from studyrunner.data.description import VALIDATION
from tests.support import ROOT, cli, run_here, save_h5, waves, write_study

NEW = {name: values[120:] if len(values) == 150 else values for name, values in waves(150).items()}


def stored(arrays):
    """As the study's file has them: (y, x, time), with a constant field."""
    return arrays | {"u": arrays["u"].T, "p": arrays["p"].T, "w": 0 * arrays["u"].T + 4}


def samples(arrays):
    return np.stack([arrays["u"].T, 0 * arrays["u"].T + 4, arrays["p"].T]).transpose(3, 0, 1, 2)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    home = tmp_path_factory.mktemp("new")
    with h5py.File(save_h5(home / "waves.h5", stored(waves())), "a") as file:
        file["p"].attrs["units"] = "Pa"
    data = {"path": "waves.h5", "fields": ["u", "w", "p"], "axes": ["y", "x", "time"]}
    training = {"epochs": None, "batch_size": None}
    study = write_study(home, {"seeds": 1}, training, data=data, network="modal")
    return run_here(study, home / "out")


@pytest.fixture(scope="module")
def model(results):
    return studyrunner.load_model(results.folder.path)


@pytest.mark.slow
def test_a_file_goes_to_latents_and_back_from_a_study_or_an_export(results, model, tmp_path):
    new, z = save_h5(tmp_path / "new.h5", stored(NEW)), model.encode(samples(NEW))
    exported = studyrunner.export(results.folder.path, tmp_path / "model")
    assert str(results.folder.path.parent) not in (exported / "model.json").read_text()
    for source, table in ((results.folder.path, "z.csv"), (exported, "z.parquet")):
        result = cli("encode", source, new, "--to", tmp_path / table)
        assert result.returncode == 0, result.stderr
        decode_file(model, tmp_path / table, tmp_path / f"{table}.h5")
        with h5py.File(tmp_path / f"{table}.h5") as file:
            fields = np.stack([file[name] for name in "uwp"], axis=1)
            np.testing.assert_allclose(fields, model.decode(z), atol=1e-3)
            np.testing.assert_allclose(file["time"], NEW["t"])
            assert file["p"].attrs["units"] == "Pa"
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "z.parquet")[["z1", "z2"]], z, atol=1e-5)
    again = cli("decode", exported, tmp_path / "z.parquet", "--to", tmp_path / "z.csv.h5")
    assert (again.returncode, "exists" in again.stderr) == (2, True)
    assert studyrunner.evaluate(exported, tmp_path / "z.csv.h5").nmse.max() < 1e-3


def test_several_files_are_one_series(model, tmp_path):
    for number, part in ((2, slice(0, 12)), (10, slice(12, 30))):
        own = {name: NEW[name][part] for name in "upt"}
        save_h5(tmp_path / f"part{number}.h5", stored(NEW | own))
    encode_file(model, one_path(sorted(map(str, tmp_path.iterdir()))), tmp_path / "z.parquet")
    table = pd.read_parquet(tmp_path / "z.parquet")
    np.testing.assert_allclose(table[["z1", "z2"]], model.encode(samples(NEW)), atol=1e-5)
    assert [name[-9:] for name in table.source.unique()] == ["/part2.h5", "part10.h5"]


def test_python_takes_what_launch_takes_and_needs_no_constant_field(model):
    z, fields = model.encode(samples(NEW)), {name: stored(NEW)[name] for name in "up"}
    dataset = xr.Dataset(
        {name: (("t", "x", "y"), NEW[name]) for name in "pu"}, {name: NEW[name] for name in "txy"}
    )
    flipped = dataset.isel(x=slice(None, None, -1))
    for x in (stored(NEW), fields, samples(NEW)[:, ::2], dataset, flipped):
        np.testing.assert_allclose(model.encode(x), z, atol=1e-5)


def test_data_that_does_not_fit_is_refused_by_name(model, tmp_path):
    with pytest.raises(InputError, match="no array 'p'"):
        model.encode({"u": stored(NEW)["u"]})
    with pytest.raises(InputError, match=r"points|shape"):
        model.encode({name: stored(NEW)[name][:5] for name in "up"})
    with pytest.raises(InputError, match=r"'x'|points"):
        model.encode(stored(NEW) | {"x": NEW["x"] + 3})
    with h5py.File(save_h5(tmp_path / "kpa.h5", stored(NEW)), "a") as file:
        file["p"].attrs["units"] = "kPa"
    with pytest.raises(InputError, match="'p' is in kPa, but the model's is in Pa"):
        encode_file(model, str(tmp_path / "kpa.h5"), tmp_path / "z.csv")
    for table, complaint in (("z1,z2,z3\n1,2,3\n", "no further"), ("z1,z2\n1,\n2,3\n", "row 1")):
        (tmp_path / "z.csv").write_text(table)
        with pytest.raises(InputError, match=complaint):
            decode_file(model, tmp_path / "z.csv", tmp_path / "x.h5")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kpa.h5", "z.csv"]


def test_evaluate_repeats_the_studys_own_errors(results):
    held = results.description.indices(VALIDATION)
    table = studyrunner.evaluate(results.folder.path, results.folder.study.data.path)
    for name in ("nmse", "pod_nmse", "mean_nmse"):
        assert table[name][held].mean() == pytest.approx(results.run()[name], rel=1e-2)
    assert not table.unusual.any()


def test_evaluate_flags_what_is_unlike_the_training_data(results, tmp_path):
    changed = {name: values.copy() for name, values in NEW.items()}
    changed["u"][4] += np.random.default_rng(0).normal(size=(14, 9))
    changed["u"][9] *= 3
    changed["p"][9] = 1e5 + 3 * (changed["p"][9] - 1e5)
    new, to = save_h5(tmp_path / "new.h5", stored(changed)), tmp_path / "errors.csv"
    result = cli("evaluate", results.folder.path, new, "--to", to, "--run", "pod", "--latents", 2)
    assert "by error or by latents: 2 snapshots" in result.stdout, result.stderr
    assert pd.read_csv(to).unusual_in.dropna().to_dict() == {4: "error", 9: "both"}
    assert np.flatnonzero(studyrunner.evaluate(results.folder.path, new).unusual).tolist() == [4, 9]


def test_models_of_format_1_take_new_data_too(tmp_path, caplog):
    folder = shutil.copytree(ROOT / "tests" / "format_1", tmp_path / "study")
    results = studyrunner.Results(folder)
    blocks = builtin.generate("travelling_front", 0).blocks
    held = np.array([b.values[:, 0] for b in blocks])[results.description.simulations(VALIDATION)]
    new = save_h5(tmp_path / "new.h5", {"c": held})
    for run in results.runs.itertuples():
        table = studyrunner.evaluate(folder, new, run.run_id)
        assert table.nmse.mean() == pytest.approx(run.nmse, rel=1e-3)
        model, to = studyrunner.load_model(folder, run.run_id), tmp_path / f"{run.model}.parquet"
        encode_file(model, str(new), to)
        assert len(pd.read_parquet(to)) == len(held) * (1 if run.model == "lsh_vae" else 64)
        decode_file(model, to, to.with_suffix(".h5"))
        with h5py.File(to.with_suffix(".h5")) as file:
            error = (file["c"][:].reshape(held.shape) - held) ** 2
        assert error.mean() == pytest.approx(run.mse, rel=1e-3)
    assert "no POD model to compare with" in caplog.text
