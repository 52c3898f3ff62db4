"""By default every point of a study takes as many steps."""

import numpy as np
import pytest

from studyrunner.commands import planning


def points_of(*overrides):
    """On 900 training snapshots."""
    snapshots = np.random.default_rng(0).normal(size=(1000, 8))
    settings = {
        "data": {"axes": ["time", "point"]},
        "network": "convolutional",
        "search": {"sampler": "grid", "model": {"uae": {"weight": 1}}, "latent_dim": 10},
    }
    study, document = planning.read_study(settings, overrides, snapshots)
    space = planning.make_plan(study, document, snapshots, shrink=False).space
    assert all(point in space for point in space.listed())
    return space.listed() + space.starts


def steps(points):
    return [point.epochs * (900 // point.batch_size) for point in points]


def test_whatever_its_latent_size():
    assert steps(points_of("search.latent_dim=[10, 100, 200]")) == [1008, 1008, 1008]


def test_whatever_its_batch_size():
    start = "search.start={model: ae, batch_size: 450}"
    assert steps(points_of("training.batch_size=[16, 64, 128]", start)) == [1008] * 4


def test_another_batch_size_leaves_the_points_as_they_were():
    (before,) = points_of("training.batch_size=128")
    assert before in points_of("training.batch_size=[32, 128]")


@pytest.mark.parametrize("change", ["training.epochs=500", "training.recipe=paper"])
def test_stated_epochs_and_the_papers_stay(change):
    points = points_of("training.batch_size=[32, 128]", change)
    assert [point.epochs for point in points] == [500, 500]
