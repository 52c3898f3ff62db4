"""The range of each model's weight that is worth searching, for data of unit variance."""

from studyrunner.core.model_spec import SERIES_MODEL

DEFAULT_WEIGHTS = {
    "uae": (1e-3, 10.0),
    "oae": (1e-5, 0.1),
    "beta_vae": (1e-5, 0.1),
    SERIES_MODEL: (1e-6, 1e-6),
}
