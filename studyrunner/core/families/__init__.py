"""The table of model families. docs/architecture.md says how to add one."""

from functools import cache

from studyrunner.core.families.family import Family, SampleKind
from studyrunner.core.families.lsh_vae import LshVae

__all__ = ["FAMILIES", "POD", "Family", "SampleKind", "family_of", "is_custom"]

POD = "pod"  # the family, and the id under which its model is found
FAMILIES: dict[str, Family] = {
    "uae": Family(
        label="UAE",
        penalty="studyrunner.models.penalties:Uncorrelated",
        weights=(1e-3, 10.0),
        colour="#0072B2",
        marker="circle",
    ),
    "oae": Family(
        label="OAE",
        penalty="studyrunner.models.penalties:Orthogonal",
        weights=(1e-5, 0.1),
        colour="#E69F00",
        marker="square",
    ),
    "beta_vae": Family(
        label="β-VAE",
        penalty="studyrunner.models.penalties:Variational",
        weights=(1e-5, 0.1),
        colour="#009E73",
        marker="diamond",
    ),
    "ae": Family(label="plain AE", settings={}, colour="#CC79A7", marker="triangle-up"),
    "lsh_vae": LshVae(label="LSH-VAE", colour="#D55E00", marker="star"),
    "ordered": Family(
        label="ordered AE",
        penalty="studyrunner.models.penalties:Uncorrelated",
        code="studyrunner.models.ordered:Ordered",
        weights=(0.1, 0.1),
        nested=True,
        colour="#882255",
        marker="cross",
    ),
    POD: Family(
        label="POD",
        code="studyrunner.models.modal:Identity",
        settings={},
        nested=True,
        trained=False,
        colour="#000000",
        marker="hexagon",
    ),
}
_OWN_MARKERS = ("pentagon", "hexagram", "triangle-down")


def is_custom(name: str) -> bool:
    """Users' own penalties, networks and metrics are named `module:attribute`."""
    return ":" in name


def family_of(model: str) -> Family:
    """A name that is not in the table is a user's own penalty. Nothing is imported here."""
    return FAMILIES.get(model) or _own_family(model)


@cache
def _own_family(penalty: str) -> Family:
    marker = _OWN_MARKERS[len(penalty) % len(_OWN_MARKERS)]
    return Family(label=penalty.rsplit(":", 1)[-1], penalty=penalty, marker=marker)
