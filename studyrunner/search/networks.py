"""The networks that a study names, laid out for the data at hand."""

from collections.abc import Iterator
from dataclasses import replace

from studyrunner.core import architecture
from studyrunner.core.architecture import AUTO, CONVOLUTIONAL, MODAL, Architecture
from studyrunner.core.errors import InputError
from studyrunner.core.families import family_of, is_custom
from studyrunner.data.basis import BasisSummary
from studyrunner.data.description import Description
from studyrunner.settings.networks import Layers, Networks, listed
from studyrunner.settings.study import Study

HIGHEST_FLOOR = 0.005  # of the validation variance, above which `auto` tries convolutions too
HIGHEST_INTERPOLATION = 0.05  # POD's `prediction_error`, above which it tries them for predictions


def needs_basis(study: Study) -> bool:
    takes_one = any(family_of(model).uses_study_network for model in study.search.models)
    return takes_one and any(network in (AUTO, MODAL) for network in study.networks)


def own_networks(study: Study) -> list[str]:
    """The user's functions that it names."""
    return [name for name in study.networks if isinstance(name, str) and is_custom(name)]


def layers_for(network: str | Layers, shape: tuple[int, ...], *, grid: bool) -> Architecture:
    """Of any network but the modal one."""
    if isinstance(network, Layers):
        plan = Architecture(
            shape, tuple(network.channels), tuple(network.dense), network.activation
        )
    else:
        plan = architecture.named(network, shape, grid=grid)
    if plan.channels and not grid:
        problem = "convolutions need a grid, and the data has points. Use 'auto' or dense layers."
        raise InputError(problem, ("network",))
    return plan


class NetworkTable:
    """Each network under the label that points and the table of runs know it by."""

    def __init__(self, study: Study, description: Description, basis: BasisSummary | None) -> None:
        self._description, self.basis = description, basis
        self._layers: dict[str, Architecture] = {}
        self._settings: dict[str, str | Layers] = {}
        goal = study.objectives(parametric=bool(description.parameter_names))[0]
        self._predicts = goal == "prediction_error"
        self.labels(study.networks)

    def labels(self, networks: Networks) -> list[str]:
        shape, grid = self._description.shape, self._description.geometry.is_grid
        found = []
        for network in (each for named in listed(networks) for each in self._resolved(named)):
            if network == MODAL:
                plan = architecture.modal(shape, self.basis.rank if self.basis else 0)
            else:
                plan = layers_for(network, shape, grid=grid)
            found.append(str(plan) if isinstance(network, Layers) else network)
            self._layers[found[-1]], self._settings[found[-1]] = plan, network
        return list(dict.fromkeys(found))

    def _resolved(self, network: str | Layers) -> list[str | Layers]:
        """Dense layers end in a linear map, as POD does: only convolutions can pass its floor."""
        if network != AUTO:
            return [network]
        high_floor = self.basis and self.basis.floor > HIGHEST_FLOOR
        is_worth_it = high_floor or (self._predicts and self._moves)
        return [MODAL, CONVOLUTIONAL] if self._convolves and is_worth_it else [MODAL]

    @property
    def _convolves(self) -> bool:
        shape, grid = self._description.shape, self._description.geometry.is_grid
        return bool(architecture.named(CONVOLUTIONAL, shape, grid=grid).channels)

    @property
    def _moves(self) -> bool:
        """Whether features move with the parameters. Modal latents then interpolate badly too."""
        return bool(self.basis and self.basis.interpolation > HIGHEST_INTERPOLATION)

    def add_for_prediction(self, stated: Networks) -> str | None:
        """The network that `auto` tries for its predictions alone, if any."""
        is_worth_it = AUTO in listed(stated) and self._convolves and self._moves
        return self.labels(CONVOLUTIONAL)[0] if is_worth_it else None

    def __contains__(self, label: object) -> bool:
        return label in self._layers

    def __iter__(self) -> Iterator[str]:
        return iter(self._layers)

    def setting(self, label: str) -> str | Layers:
        """How a study file names it."""
        return self._settings[label]

    def layers(self, label: str, latent_dim: int = 1) -> Architecture:
        """A modal network takes at least as many modes as it has latents, to start as POD."""
        plan = self._layers[label]
        if label != MODAL or not self.basis:
            return plan
        return replace(plan, rank=max(plan.rank, min(latent_dim, self.basis.modes)))

    def __str__(self) -> str:
        def described(label: str, plan: Architecture) -> str:
            if label == MODAL and self.basis:
                return f"modal ({plan.rank} POD modes, which leave {self.basis.floor:.2%})"
            return label if is_custom(label) or label == str(plan) else f"{label} ({plan})"

        return "; ".join(described(*pair) for pair in self._layers.items())
