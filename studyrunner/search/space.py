"""The points that a study may train: its settings with their defaults, for the data at hand."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from studyrunner.core.architecture import MODAL, Architecture
from studyrunner.core.errors import InputError, Key
from studyrunner.core.families import FAMILIES, family_of, is_custom
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RECIPES, RunSpec, batch_count
from studyrunner.data.basis import BasisSummary
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.sampling import sampling_of
from studyrunner.data.stretches import why_no_forecast
from studyrunner.search import batch_limits
from studyrunner.search.dimension import Dimension, combine
from studyrunner.search.networks import NetworkTable
from studyrunner.search.older_epochs import kept_epochs
from studyrunner.settings.choices import MAX_GRID, Range
from studyrunner.settings.study import TRAINING_KEYS, ModelSettings, Study
from studyrunner.store.folder import StudyFolder
from studyrunner.store.manifest import BatchMargins, KeptEpochs
from studyrunner.store.points import KINDS, Point

_RUN_SPEC_KEYS = (
    "latent_dim",
    "weight",
    "network",
    "recipe",
    "epochs",
    "batch_size",
    "learning_rate",
)
_GRID_WEIGHTS = 5  # that a grid takes from a family's default range


class Space:
    """It imports no user's code, so it is told the batch margins of their own penalties."""

    def __init__(
        self,
        study: Study,
        description: Description,
        *,
        basis: BasisSummary | None = None,
        older_epochs: KeptEpochs | None = None,
        own_batch_margins: BatchMargins | None = None,
    ) -> None:
        self.study, self._description = study, description
        self.networks = NetworkTable(study, description, basis)
        self.objectives = study.objectives(parametric=bool(description.parameter_names))
        self.own_batch_margins = own_batch_margins or {}
        self._margins = {**batch_limits.batch_margins(FAMILIES), **self.own_batch_margins}
        self._snapshots = len(description.indices(TRAINING))
        self._samples = {
            model: int((sampling_of(model).roles(description) == TRAINING).sum())
            for model in study.search.models
        }
        self._kept_epochs = older_epochs or {}
        self._check_data()
        self.sizes = Dimension.of(study.search.latent_dim, "latent_dim", ("search", "latent_dim"))
        self.models = {
            name: self._dimensions(name, settings, ("search", "model", name))
            for name, settings in study.search.model.items()
            if family_of(name).trained
        }
        self.prediction_network = (
            self.networks.add_for_prediction(study.network) if self.is_guided else None
        )
        starts = {point.identity: point for point in self._starts()}
        self.starts = [point for point in starts.values() if not self.why_untrainable(point)]
        self.skipped = self._check_batches(list(starts.values()))

    @classmethod
    def of(cls, folder: StudyFolder) -> "Space":
        """That of the folder's last launch."""
        return cls(
            folder.study,
            folder.description,
            basis=folder.manifest.basis,
            older_epochs=kept_epochs(folder),
            own_batch_margins=folder.manifest.own_batch_margins,
        )

    def changed(
        self, study: Study | None = None, older_epochs: KeptEpochs | None = None
    ) -> "Space":
        """For another study of the same data, or in a folder whose points keep older epochs."""
        return Space(
            study or self.study,
            self._description,
            basis=self.networks.basis,
            older_epochs=older_epochs or self._kept_epochs,
            own_batch_margins=self.own_batch_margins,
        )

    @property
    def is_guided(self) -> bool:
        """Whether the ordered model is to show which sizes are worth training."""
        searches = self.study.search.sampler != "grid" and self.sizes.searched
        return searches and any(family_of(model).nested for model in self.models)

    def _check_data(self) -> None:
        if "prediction_error" in self.objectives and not self._description.parameter_names:
            raise InputError("prediction_error needs 'data.parameters'.", ("search", "objectives"))
        forecast = self.study.forecast
        if forecast and (problem := why_no_forecast(self._description, forecast.history)):
            raise InputError(problem, ("forecast",))
        for model in self.study.search.models:
            if problem := sampling_of(model).problem(self._description):
                raise InputError(f"{model} {problem}", ("search", "model", model))

    def _dimensions(self, model: str, settings: ModelSettings, key: Key) -> dict[str, Dimension]:
        """Without the settings of training that the study leaves to the recipe."""
        study, family = self.study, family_of(model)
        own = family.defaults | settings.given()
        if family.weights and "weight" not in own:
            low, high = (weight * study.training.reference_variance for weight in family.weights)
            count = _GRID_WEIGHTS if study.search.sampler == "grid" else None
            own["weight"] = Range[float](low=low, high=high, log=True, count=count)
        found = {"latent_dim": self.sizes}
        found |= {name: Dimension.of(v, f"{model}.{name}", (*key, name)) for name, v in own.items()}
        if family.uses_study_network:
            labels = self.networks.labels(study.network)
            found["network"] = Dimension.of(labels, "network", ("network",))
        for name in TRAINING_KEYS:  # a family that has the setting itself does not take the study's
            if (
                name not in family.settings
                and (choice := getattr(study.training, name)) is not None
            ):
                found[name] = Dimension.of(choice, name, ("training", name))
        return found

    def _starts(self) -> Iterator[Point]:
        for index, start in enumerate(self.study.search.start or ()):
            key: Key = ("search", "start", index)
            base = self.study.search.model.get(start.model, ModelSettings())
            dimensions = self._dimensions(start.model, base, key)
            for name in type(start).model_fields:
                if name != "model" and (choice := getattr(start, name)) is not None:
                    choice = self.networks.labels(choice) if name == "network" else choice
                    dimensions[name] = Dimension.of(choice, name, (*key, name))
            yield from map(self.fitted, combine(start.model, dimensions))

    def _corners(self, *, latents_end: int, others_end: int) -> list[Point]:
        """Per model, network and recipe: a point at the lower (0) or upper (1) ends of the rest."""
        corners = []
        for model, own in self.models.items():
            ends = {name: values.bounds[others_end] for name, values in own.items()}
            ends["latent_dim"] = self.sizes.bounds[latents_end]
            kinds = {name: own[name].values or () for name in KINDS if name in own}
            for values in product(*kinds.values()):
                corners.append(
                    self.fitted(Point(model, ends | dict(zip(kinds, values, strict=True))))
                )
        return corners

    def _check_batches(self, starts: list[Point]) -> list[str]:
        """Why some points are skipped; an error if all are."""
        roomiest = self._corners(latents_end=0, others_end=1)
        tightest = self._corners(latents_end=1, others_end=0)
        batch_limits.refuse_if_none_can_train(
            self.study, [self.why_untrainable(point) for point in roomiest + starts]
        )
        reasons = {p.model: why for p in tightest + starts if (why := self.why_untrainable(p))}
        return list(reasons.values())

    def why_untrainable(self, point: Point) -> str | None:
        return batch_limits.why_untrainable(point, self._margins, self._snapshots)

    def listed(self) -> list[Point] | None:
        """Every point that can be trained, models taking turns; None if there are too many."""
        try:
            grids = [
                list(map(self.fitted, combine(model, own))) for model, own in self.models.items()
            ]
            if (size := sum(map(len, grids))) > MAX_GRID:
                problem = f"the grid has {size:,} points; the limit is {MAX_GRID:,}. Use a sampler."
                raise InputError(problem, ("search",))
        except InputError:
            if self.study.search.sampler == "grid":
                raise
            return None
        turns = sorted(
            (i / len(grid), n, i) for n, grid in enumerate(grids) for i in range(len(grid))
        )
        return [grids[n][i] for _, n, i in turns if not self.why_untrainable(grids[n][i])]

    def planned(self, known: Sequence[Point] = ()) -> int:
        """How many points the study will have."""
        fixed = {point.identity for point in (*known, *self.starts)}
        listed = self.listed()
        most = math.inf if listed is None else len(fixed | {point.identity for point in listed})
        wanted = most if self.study.search.sampler == "grid" else self.study.search.points
        return int(max(len(fixed), min(most, wanted)))

    def largest_searched(self) -> list[Point]:
        """Per model, network and recipe, the point with the highest settings."""
        return self._corners(latents_end=1, others_end=1)

    def largest(self) -> list[Point]:
        return self.starts + self.largest_searched()

    def bounding(self) -> list[Point]:
        """The searched points with the lowest and the highest settings."""
        return self._corners(latents_end=0, others_end=0) + self.largest_searched()

    def __contains__(self, point: Point) -> bool:
        own = self.models.get(point.model)
        if own is None or any(point.settings.get(name) is None for name in own):
            return False
        stated = {name: point.settings[name] for name in own}
        in_range = all(value in own[name] for name, value in stated.items())
        return in_range and self.fitted(Point(point.model, stated)) == point

    def fitted(self, point: Point) -> Point:
        """The point, with the recipe's value for each setting of training that it lacks."""
        defaults = {
            "learning_rate": self._default_rate,
            "batch_size": self._default_batch,
            "epochs": self._default_epochs,
        }
        for name, default in defaults.items():
            if name not in point.settings:
                point = point.with_settings(**{name: default(point)})
        return point

    def _default_rate(self, point: Point) -> float:
        plan = self._layers(point)
        return RECIPES[self._recipe(point)].default_rate(len(plan.channels + plan.dense) + 1)

    def _default_batch(self, point: Point) -> int:
        recipe = RECIPES[self._recipe(point)]
        if not recipe.grows_batch:
            return recipe.batch_size
        return max(recipe.batch_size, 1 << math.ceil(math.log2(1.25 * point.latent_dim)))

    def _default_epochs(self, point: Point) -> int:
        kept = self._kept_epochs.get(point.model, {}).get(str(point.batch_size))
        if kept and point.network != MODAL and point.settings["recipe"] == "fast":
            return kept
        family, samples = family_of(point.model), self._samples[point.model]
        recipe = RECIPES[self._recipe(point)]
        return recipe.default_epochs(
            batch_count(samples * family.copies(point.settings), point.batch_size),
            batch_count(samples * family.copies(family.defaults), recipe.batch_size),
            self.networks.layers(MODAL).rank if point.network == MODAL else 0,
        )

    def _recipe(self, point: Point) -> str:
        return family_of(point.model).recipe(point.settings["recipe"], point.network)

    def _layers(self, point: Point) -> Architecture:
        if point.network:
            return self.networks.layers(point.network, point.latent_dim)
        shape = sampling_of(point.model).shape(self._description)
        return Architecture(shape, channels=(), dense=(), activation="")

    def _model_spec(self, point: Point) -> ModelSpec:
        options: dict[str, Any] = {
            n: v for n, v in point.settings.items() if n not in _RUN_SPEC_KEYS
        }
        network, basis = point.network or "", self.networks.basis
        return ModelSpec(
            point.model,
            point.latent_dim,
            self._layers(point),
            factory=network if is_custom(network) else None,
            options=options,
            basis=basis.digest if basis and network == MODAL else None,
        )

    def run_spec(self, point: Point, seed: int) -> RunSpec:
        training = self.study.training
        return RunSpec(
            self._model_spec(point),
            weight=(point.weight or 0) / training.reference_variance,
            seed=seed,
            recipe=self._recipe(point),
            epochs=point.epochs,
            batch_size=point.batch_size,
            learning_rate=point.settings["learning_rate"],
            prune_from_epoch=training.prune_from_epoch,
            prune_threshold=training.prune_threshold,
            asked=self.study.asked,
        )
