import pytest

from studyrunner.commands import planning
from tests.support import ROOT, write_study


def quick_plan(study, *overrides):
    return planning.make_plan(*planning.read_study(study, overrides), None, shrink=True)


@pytest.mark.parametrize(
    "name", sorted(path.name for path in (ROOT / "search_spaces").glob("*.yaml"))
)
def test_every_bundled_study_shrinks_and_keeps_its_models(name):
    full, space = planning.read_study(name, ())[0], quick_plan(name).space
    assert space.planned() <= (14 if "ordered" in space.models else 10)
    assert space.study.search.seeds == 1
    assert {point.model for point in space.starts + (space.listed() or space.largest())} == set(
        full.search.models
    )


def test_the_main_study_starts_from_the_papers_nine_points():
    space = quick_plan("ditching_m100.yaml").space
    assert [point.latent_dim for point in space.starts] == [100] * 9
    assert space.run_spec(space.starts[0], 0).model.basis
    whole = planning.make_plan(*planning.read_study("ditching_m100.yaml", ()), None, shrink=False)
    assert [point.network for point in whole.space.starts] == ["ditching"] * 9
    assert whole.snapshots.description.role.all()
    assert whole.space.networks.basis == space.networks.basis
    assert space.run_spec(space.starts[0], 0).weight == pytest.approx(1e-3 / 1.2e-4)


def test_warm_up_and_pruning_shrink_with_the_epochs(tmp_path):
    search = {"model": {"beta_vae": {"weight": 1, "warmup_epochs": 100}}, "seeds": 5}
    plan = quick_plan(
        write_study(tmp_path, search, {"recipe": "paper", "epochs": 1000, "prune_from_epoch": 500})
    )
    spec = plan.largest[0]
    assert (spec.epochs, spec.prune_from_epoch, spec.model.options["warmup_epochs"]) == (60, 30, 6)
    assert plan.shrunk == [
        "1 seed instead of 5",
        "60 epochs instead of 1000",
        "the fast recipe instead of the paper's",
    ]
