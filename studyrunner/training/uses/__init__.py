"""What a trained model is put to: prediction, forecasts and users' own metrics.

Each is fitted and scored alike for a run that has just ended, a saved run, a cut and POD.
"""

from studyrunner.core.uses import Asked
from studyrunner.data.description import Description
from studyrunner.training.uses.forecast import Forecast
from studyrunner.training.uses.own_metrics import OwnMetrics
from studyrunner.training.uses.prediction import Prediction
from studyrunner.training.uses.use import Use


def uses_of(asked: Asked, description: Description) -> list[Use]:
    uses: list[Use] = [Prediction()] if description.parameter_names else []
    if asked.forecasting:
        uses.append(Forecast(asked.forecasting))
    if asked.own_metrics:
        uses.append(OwnMetrics(asked.own_metrics))
    return uses
