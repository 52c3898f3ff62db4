"""The plain name and the meaning of each column and each model."""

from collections.abc import Iterable

from studyrunner.core.families import family_of

_HEADINGS = {
    "run_id": "run",
    "m": "latents",
    "latent_dim": "latents",
    "learning_rate": "learning rate",
    "batch_size": "batch size",
    "planned_epochs": "planned epochs",
    "explained": "variance explained",
    "nmse": "error (nmse)",
    "pod_nmse": "POD's error",
    "prediction_error": "prediction error",
    "forecast_error": "forecast error",
    "rms_corr": "RMS correlation",
    "max_abs_corr": "largest correlation",
    "det_r": "det R",
    "det_r_active": "det R of active",
    "active": "active latents",
    "needed": "needed latents",
    "reason": "cause or remark",
}
_MODELS = {
    "uae": "uncorrelated autoencoder: its loss penalises the latents' correlations",
    "oae": "orthogonal autoencoder: its loss draws the latents of a batch towards orthonormality",
    "beta_vae": "variational autoencoder, whose divergence (KL) from a normal prior has the weight β",
    "ae": "autoencoder with no penalty",
    "ordered": "autoencoder whose latents are in order of importance, so that it can be cut short",
    "lsh_vae": "least-squares hierarchical variational autoencoder, of whole simulations",
    "pod": "proper orthogonal decomposition, the best linear model of its size",
}
_TERMS = {
    "m": "the number of latents",
    "point, run": "a point is one choice of settings, and a run trains it with one seed",
    "nmse": "normalised mean squared error on held-out data, where the training variance is 1",
    "needed": "the fewest latents that keep 95% of what a model explains",
    "active": "latents whose deviation is over 7% of the largest",
    "RMS correlation": "the root mean square of the correlations among the needed latents",
    "det R": "the determinant of the latents' correlation matrix: 1 if they are uncorrelated",
}


def heading(column: str) -> str:
    return _HEADINGS.get(column, column)


def spelled_out(model: str) -> str:
    return _MODELS.get(model, "an autoencoder with a penalty of your own")


def terms(models: Iterable[str]) -> dict[str, str]:
    return {family_of(m).label: spelled_out(m) for m in dict.fromkeys([*models, "pod"])} | _TERMS
