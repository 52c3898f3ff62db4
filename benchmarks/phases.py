"""In which third of an impact each latent is at work, for the runs of a ditching study.

A latent's effect on a third is the rise in squared error there when it is held at its training
mean, relative to the data's own variation in that third, over all held-out simulations. The
paper reads the two signs of a latent apart, so they are counted apart as well.
"""

import argparse

import numpy as np

import studyrunner
from studyrunner.data.cache import prepare
from studyrunner.data.description import TRAINING, VALIDATION

OWNED = 2 / 3  # of a latent's effect; an even spread gives each phase a third

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study")
    parser.add_argument("runs", help="a query on the table, such as 'weight == 1e-4'")
    given = parser.parse_args()
    results = studyrunner.Results(given.study)
    description, held = results.description, results.description.indices(VALIDATION)
    x = (
        prepare(results.folder.study.data).samples.values[held] * description.scale[0]
        + description.mean
    )
    lengths = np.unique(description.simulation[held], return_counts=True)[1]
    phase = np.concatenate([3 * np.arange(length) // length for length in lengths])

    def squares(estimate: np.ndarray) -> np.ndarray:
        return np.bincount(phase, ((estimate - x) ** 2).sum(axis=(1, 2, 3)))

    for run in results.runs.query(given.runs).itertuples():
        model = studyrunner.load_model(given.study, run.run_id)
        z, centre = model.latents[held], model.latents[description.indices(TRAINING)].mean(axis=0)
        one = np.eye(model.latent_dim, dtype=bool)[:, None]
        kinds = {"latents": one, "signs": [*(one & (z > centre)), *(one & (z < centre))]}
        for kind, masks in kinds.items():
            rises = np.array([squares(model.decode(np.where(mask, centre, z))) for mask in masks])
            effects = np.maximum(rises - squares(model.decode(z)), 0) / squares(description.mean)
            owned = effects > OWNED * effects.sum(axis=1, keepdims=True)
            print(f"{run.run_id}: of {len(masks)} {kind}, {owned.sum(axis=0)} belong to each third")
