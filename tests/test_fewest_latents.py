"""The modal network, the ordered model and the search that they serve, on synthetic data."""

import shutil

import numpy as np
import pytest

import studyrunner
from studyrunner import InputError
from studyrunner.commands import planning
from tests import support
from tests.support import opened, run_here

X = np.linspace(0, 1, 96)
AXES = {"axes": ["sample", "point"]}


def bumps(count=700):
    """Two hidden factors, for which POD needs about ten modes."""
    place, width = np.random.default_rng(0).random((2, count, 1))
    return np.exp(-(((X - 0.2 - 0.6 * place) / (0.05 + 0.08 * width)) ** 2))


def noisy(count=150):
    random = np.random.default_rng(0)
    return bumps(count) + 0.4 * random.normal(size=(count, len(X)))


def grid(model, latent_dim, seeds=1, **more):
    search = {"sampler": "grid", "seeds": seeds, "model": model, "latent_dim": latent_dim}
    return {"data": AXES, "network": "modal", "search": search} | more


@pytest.mark.slow
def test_it_starts_as_pod(tmp_path):
    models = {"uae": {"weight": 1}, "oae": {"weight": 1}, "beta_vae": {"weight": 1}, "ordered": {}}
    study = grid(models, [2, 5], training={"epochs": 1, "learning_rate": 1e-12})
    results, x = run_here(study, tmp_path, data=bumps()), bumps()
    training = results.description.role == 1
    x = x - x[training].mean(axis=0)
    modes = np.linalg.svd(x[training], full_matrices=False)[2]
    for run in results.runs.itertuples():
        left = x[~training] - x[~training] @ modes[: run.latent_dim].T @ modes[: run.latent_dim]
        assert run.nmse == pytest.approx((left**2).mean() / x[training].var(), rel=1e-4)


def test_on_noise_it_never_ends_worse_than_pod(tmp_path):
    study = grid({"uae": {"weight": 0.1}, "ae": {}}, 6, seeds=6, training={"epochs": 60})
    results = run_here(study, tmp_path, data=noisy())
    assert (results.runs.nmse <= 1.00001 * results.runs.pod_nmse).all()
    assert (results.runs.kept_epoch < 60).all()
    assert results.recommended == "pod"


def test_a_penaltys_price_is_not_hidden_by_the_first_weights(tmp_path):
    study = grid({"beta_vae": {"weight": 3}}, 4, seeds=6, training={"epochs": 40})
    runs = run_here(study, tmp_path, data=bumps()).runs
    assert runs.kept_epoch.isna().all()
    assert (runs.nmse > 2 * runs.pod_nmse).all()


@pytest.mark.slow
def test_one_ordered_run_shows_the_bend(tmp_path):
    results = run_here(grid("ordered", 8, seeds=6), tmp_path, data=bumps())
    errors = results.runs_and_cuts.query("model == 'ordered'").pivot_table(
        "nmse", "seed", "latent_dim"
    )
    assert (errors[1] > 0.02).all()
    assert (errors[2] < 0.01).all()
    assert (errors[8] < errors[2]).all()
    assert (results.runs.max_abs_corr < 0.5).all()
    assert results.answer[0].startswith("Use ordered AE, m = 2 of 8")
    assert studyrunner.load_model(tmp_path).encode(bumps()[:3, None]).shape == (3, 2)


@pytest.mark.slow
def test_it_stays_ordered_where_pod_is_exact_at_its_full_size(tmp_path):
    phase = 3 * np.random.default_rng(0).random((400, 1))
    study = grid("ordered", 8, seeds=6, training={"epochs": 200})
    results = run_here(study, tmp_path, data=np.sin(6 * X - phase))
    assert results.runs.pod_nmse.max() < 1e-9
    assert results.runs_and_cuts.query("model == 'ordered' and latent_dim == 1").nmse.max() < 0.01


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    study = {"data": AXES, "search": {"points": 9, "seeds": 1}}
    return study, run_here(study, folder, data=bumps())


def test_the_default_search_goes_for_the_answer(searched):
    _, results = searched
    points = results.points
    assert (points.model[0], points.latent_dim[0]) == ("ordered", 16)
    assert set(points.model[points.latent_dim == 2]) == {"uae", "oae", "beta_vae"}
    assert points.latent_dim[1:].max() <= 3
    assert (results.run().latent_dim, results.run().nmse < 0.01) == (2, True)
    assert results.figure_names[0] == "answer"
    assert len(list(results.folder.path.rglob("*.npy"))) == 1  # the basis


@pytest.mark.slow
def test_a_resumed_search_goes_on_as_it_would_have(searched, tmp_path):
    study, results = searched
    shutil.copytree(results.folder.path, tmp_path / "out")
    for number in range(2, 9):
        (tmp_path / "out" / "points" / f"{number:04d}.json").unlink()
        for run in tmp_path.glob(f"out/runs/p{number:04d}-*"):
            shutil.rmtree(run)
    resumed = run_here(study, tmp_path / "out", data=bumps())
    assert resumed.runs.nmse.tolist() == results.runs.nmse.tolist()


@pytest.mark.parametrize(("target", "latents"), [(0.3, 1), (1e-9, 2)])
def test_a_stated_error_is_the_target(searched, tmp_path, target, latents):
    study, results = searched
    shutil.copytree(results.folder.path, tmp_path / "out")
    found = run_here(study | {"recommend": {"error": target}}, tmp_path / "out", data=bumps())
    assert found.run().latent_dim == latents
    assert any("Nothing reaches the stated" in line for line in found.answer) == (target < 1e-6)


@pytest.mark.parametrize("name", ["basis.npy", "basis.npz"])
def test_a_lost_basis_is_named_and_made_again(searched, tmp_path, monkeypatch, name):
    study, results = searched
    folder = shutil.copytree(results.folder.path, tmp_path / "out")
    (folder / "data" / name).write_bytes((folder / "data" / name).read_bytes()[:300])
    with pytest.raises(InputError, match=f"{name} is damaged. Launching the study again"):
        studyrunner.load_model(folder)
    monkeypatch.setenv("STUDYRUNNER_CACHE", str(tmp_path / "cache"))
    run_here(study, folder, data=bumps())
    assert support.results(folder) == support.results(results.folder.path)
    assert studyrunner.load_model(folder).latent_dim == 2


def networks_of_auto(values, axes):
    study = {"data": {"axes": axes}}
    plan = planning.make_plan(*planning.read_study(study, (), values), values, shrink=False)
    return list(plan.space.networks)


def test_auto_tries_convolutions_only_where_the_floor_is_high():
    assert networks_of_auto(bumps(), ["sample", "x"]) == ["modal"]
    noise = np.random.default_rng(0).normal(size=(60, 200))
    assert networks_of_auto(noise, ["sample", "x"]) == ["modal", "convolutional"]
    assert networks_of_auto(noise, ["sample", "point"]) == ["modal"]


def test_networks_and_recipes_have_columns_and_curves_of_their_own(tmp_path):
    study = grid({"uae": {"weight": [0.1, 1]}}, 2, training={"epochs": 2})
    run_here(study, tmp_path, data=bumps())
    study["network"], study["training"]["recipe"] = ["modal", {"dense": [8]}], ["fast", "paper"]
    results = run_here(study, tmp_path, data=bumps())
    assert results.runs.groupby(["network", "recipe"]).size().to_dict() == {
        (network, recipe): 2
        for network in ("modal", "dense [8], elu")
        for recipe in ("fast", "paper")
    }
    assert results.spans.weights_tried.tolist() == [2] * 4
    assert sum(name.startswith("deviation") for name in results.figure_names) == 4
    with pytest.raises(InputError, match="was made with modal"):
        opened(study | {"network": "modal"}, tmp_path, data=bumps())


def test_a_subclass_keeps_its_penaltys_need_of_a_large_batch(tmp_path):
    search = {"model": {"own_models:NotANumber": {"weight": 1}}, "latent_dim": 16}
    with pytest.raises(InputError, match="needs batches of 17"):
        opened(support.write_study(tmp_path, search), tmp_path / "out")


def test_loading_takes_no_private_part_of_pytorch(searched, monkeypatch):
    monkeypatch.setattr("studyrunner.models.cpu_kernels.times_transposed", None)
    model = studyrunner.load_model(searched[1].folder.path)
    x = bumps()[:, None]
    assert ((model.decode(model.encode(x)) - x) ** 2).mean() < 0.01 * x.var()


def test_a_collapsed_ordered_run_can_still_be_cut(tmp_path):
    study = grid(
        "ordered", 3, network={"dense": [8]}, training={"epochs": 1, "learning_rate": 1e-9}
    )
    results = run_here(study, tmp_path, data=bumps())
    assert results.runs.status.tolist() == ["collapsed"]
    assert len(results.details(results.runs.iloc[0])["cut_nmse"]) == 3
