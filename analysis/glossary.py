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
_MODELS = {  # the name in full, and what sets it apart
    "uae": ("uncorrelated autoencoder", "its loss penalises the latents' correlations"),
    "oae": ("orthogonal autoencoder", "its loss draws a batch's latents towards orthonormality"),
    "beta_vae": ("variational autoencoder", "its divergence (KL) from a prior has the weight β"),
    "ae": ("autoencoder", "it has no penalty"),
    "ordered": ("ordered autoencoder", "its first latents are a model too, so it can be cut"),
    "lsh_vae": ("least-squares hierarchical variational autoencoder", "it encodes whole series"),
    "pod": ("proper orthogonal decomposition", "it is the best linear model of its size"),
}
_OWN = ("autoencoder", "it has a penalty of your own")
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


def full_model_name(model: str) -> str:
    return f"the {_MODELS.get(model, _OWN)[0]} ({family_of(model).label})"


def terms(models: Iterable[str]) -> dict[str, str]:
    return {family_of(m).label: "; ".join(_MODELS.get(m, _OWN)) for m in (*models, "pod")} | _TERMS
