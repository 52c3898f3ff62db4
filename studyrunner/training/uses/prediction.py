"""Whole simulations, from their parameters alone."""

import numpy as np
from numpy.typing import NDArray

from studyrunner.core.uses import PREDICTION, Arrays
from studyrunner.data.prediction_error import prediction_errors
from studyrunner.models.predictor import Predictor
from studyrunner.models.trained import decode_steps
from studyrunner.training.uses.use import Encoded, Scored, Subject, Use


class Prediction(Use):
    name = PREDICTION

    def fit(self, model: Encoded) -> Arrays:
        return Predictor(model.description, model.spec, model.latents).best(model.decoder).arrays()

    def score(self, subject: Subject, fitted: Arrays, role: int) -> Scored:
        predictor = Predictor(subject.description, subject.spec, subject.latents, fitted)

        def predict(place: NDArray[np.float64]) -> NDArray[np.float32]:
            return decode_steps(subject.on_fields, subject.spec, predictor.latents(place))

        errors = prediction_errors(subject.snapshots, role, predict)
        arrays = {"prediction_errors": errors.per_simulation, "prediction_shares": errors.shares}
        return Scored({"prediction_error": errors.pooled}, arrays)
