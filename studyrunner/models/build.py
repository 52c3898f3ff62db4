"""From a model's specification to its network and penalty."""

import pkgutil

from studyrunner.core.model_spec import ModelSpec, is_custom
from studyrunner.models import cpu
from studyrunner.models.hierarchical import Hierarchical
from studyrunner.models.network import Autoencoder, Network, layers
from studyrunner.models.penalties import PENALTIES, Penalty


def penalty_of(model: str) -> Penalty:
    penalty: Penalty = (pkgutil.resolve_name(model) if is_custom(model) else PENALTIES[model])()
    return penalty


def build(spec: ModelSpec, *, outputs: int | None = None, tuned: bool = False) -> Network:
    """A new network; `tuned` takes the forms that are fastest on a CPU."""
    shape = spec.architecture.shape
    if spec.takes_series:
        return Hierarchical(shape, spec.groups, spec.options["width"])
    outputs = int(outputs or penalty_of(spec.model).outputs)
    if spec.factory:
        make = pkgutil.resolve_name(spec.factory)
        encoder, decoder = make(shape, spec.latent_dim, outputs * spec.latent_dim)
    else:
        encoder, decoder = layers(spec.architecture, spec.latent_dim, outputs)
        if tuned:
            cpu.tune(encoder, decoder)
    return Autoencoder(encoder, decoder, spec.latent_dim)
