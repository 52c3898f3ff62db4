"""The points that a study may train: its settings with their defaults, for the data at hand."""

import math
from collections.abc import Iterator, Sequence

from studyrunner.core import architecture
from studyrunner.core.errors import InputError, Key
from studyrunner.core.families import FAMILIES, family_of, is_custom
from studyrunner.core.metrics import METRICS
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.recipes import RECIPES, RunSpec, batch_count
from studyrunner.data.description import TRAINING, Description
from studyrunner.data.sampling import sampling_of
from studyrunner.search import batch_limits
from studyrunner.search.dimension import Dimension, combine
from studyrunner.search.older_epochs import kept_epochs
from studyrunner.settings.choices import MAX_GRID, Range
from studyrunner.settings.study import TRAINING_KEYS, Layers, ModelSettings, Study
from studyrunner.store.folder import StudyFolder
from studyrunner.store.manifest import BatchMargins, KeptEpochs
from studyrunner.store.points import Point

_RUN_SPEC_KEYS = ("latent_dim", "weight", "epochs", "batch_size", "learning_rate")
_GRID_WEIGHTS = 5  # that a grid takes from a family's default range


def network_for(study: Study, shape: tuple[int, ...], *, grid: bool) -> architecture.Architecture:
    network = study.network
    if isinstance(network, Layers):
        layers = tuple(network.channels), tuple(network.dense), network.activation
        plan = architecture.Architecture(shape, *layers)
    else:
        plan = architecture.named(network, shape, grid=grid)
    if plan.channels and not grid:
        problem = "convolutions need a grid, and the data has points. Use 'auto' or dense layers."
        raise InputError(problem, ("network",))
    return plan


class Space:
    """It imports no user's code, so it is told the batch margins of their own penalties."""

    def __init__(
        self,
        study: Study,
        description: Description,
        older_epochs: KeptEpochs | None = None,
        own_batch_margins: BatchMargins | None = None,
    ) -> None:
        self.study, self._description = study, description
        self.network = network_for(study, description.shape, grid=description.geometry.is_grid)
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
        self.models = {
            name: self._dimensions(name, settings, ("search", "model", name))
            for name, settings in study.search.model.items()
        }
        starts = {point.identity: point for point in self._starts()}
        self.starts = [point for point in starts.values() if not self.why_untrainable(point)]
        self.skipped = self._check_batches(list(starts.values()))

    @classmethod
    def of(cls, folder: StudyFolder) -> "Space":
        """That of the folder's last launch."""
        return cls(
            folder.study, folder.description, kept_epochs(folder), folder.manifest.own_batch_margins
        )

    def keeping(self, older_epochs: KeptEpochs) -> "Space":
        """This space in a folder whose points had other default epochs, and must keep them."""
        if not older_epochs:
            return self
        return Space(self.study, self._description, older_epochs, self.own_batch_margins)

    def _check_data(self) -> None:
        for name in self.objectives:
            if METRICS[name].needs_parameters and not self._description.parameter_names:
                raise InputError(f"{name} needs 'data.parameters'.", ("search", "objectives"))
        for model in self.study.search.models:
            if problem := sampling_of(model).problem(self._description):
                raise InputError(f"{model} {problem}", ("search", "model", model))

    def _dimensions(self, model: str, settings: ModelSettings, key: Key) -> dict[str, Dimension]:
        study, family = self.study, family_of(model)
        own = family.defaults | settings.given()
        if family.weights and "weight" not in own:
            low, high = (weight * study.training.reference_variance for weight in family.weights)
            count = _GRID_WEIGHTS if study.search.sampler == "grid" else None
            own["weight"] = Range[float](low=low, high=high, log=True, count=count)
        sizes = Dimension.of(study.search.latent_dim, "latent_dim", ("search", "latent_dim"))
        found = {"latent_dim": sizes}
        found |= {name: Dimension.of(v, f"{model}.{name}", (*key, name)) for name, v in own.items()}
        for name in TRAINING_KEYS:
            # A family that has the setting itself does not take the study's.
            choice = None if name in family.settings else getattr(study.training, name)
            if choice is None:
                lowest = Point(model, {each: values.bounds[0] for each, values in found.items()})
                choice = self._training_default(name, lowest)
            if choice is not None:
                found.setdefault(name, Dimension.of(choice, name, ("training", name)))
        return found

    def _training_default(self, name: str, point: Point) -> float | None:
        """The recipe's value, which `fitted` may suit to each point; None if it has none."""
        recipe = RECIPES[self.recipe(point.model)]
        if name == "learning_rate":
            return recipe.default_rate(len(self.network.channels + self.network.dense) + 1)
        if name == "epochs":
            return self._default_epochs(point)
        return recipe.batch_size if name == "batch_size" else None

    def _starts(self) -> Iterator[Point]:
        for index, start in enumerate(self.study.search.start or ()):
            key: Key = ("search", "start", index)
            base = self.study.search.model.get(start.model, ModelSettings())
            dimensions = self._dimensions(start.model, base, key)
            for name in type(start).model_fields:
                if name != "model" and (choice := getattr(start, name)) is not None:
                    dimensions[name] = Dimension.of(choice, name, (*key, name))
            for point in combine(start.model, dimensions):
                point = point if start.batch_size else self._with_batch(point)
                yield point if start.epochs else self._with_epochs(point)

    def _check_batches(self, starts: list[Point]) -> list[str]:
        """Why some points are skipped; an error if all are."""
        roomiest, tightest = (
            [
                self._with_batch(extreme(model, own["latent_dim"], own["batch_size"]))
                for model, own in self.models.items()
            ]
            for extreme in (batch_limits.roomiest, batch_limits.tightest)
        )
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

    def largest(self) -> list[Point]:
        """The starting points, and per model the point with the highest settings."""
        return self.starts + [
            self.fitted(Point(model, {name: values.bounds[1] for name, values in own.items()}))
            for model, own in self.models.items()
        ]

    def __contains__(self, point: Point) -> bool:
        own = self.models.get(point.model)
        if own is None or own.keys() != point.settings.keys():
            return False
        follow = {"batch_size": self._fits_batch(point), "epochs": not self.study.training.epochs}
        stated = [name for name in own if not follow.get(name)]
        return self.fitted(point) == point and all(point.settings[n] in own[n] for n in stated)

    def _fits_batch(self, point: Point) -> bool:
        return self.study.training.batch_size is None and self.recipe(point.model) == "fast"

    def fitted(self, point: Point) -> Point:
        """The point, with the defaults that follow from its other settings."""
        return self._with_epochs(self._with_batch(point))

    def _with_batch(self, point: Point) -> Point:
        """The fast recipe's batch is doubled until it is comfortably above the latent dimension."""
        if not self._fits_batch(point):
            return point
        doubled = 1 << math.ceil(math.log2(1.25 * point.latent_dim))
        return point.with_settings(batch_size=max(RECIPES["fast"].batch_size, doubled))

    def _with_epochs(self, point: Point) -> Point:
        if self.study.training.epochs:
            return point
        return point.with_settings(epochs=self._default_epochs(point))

    def _default_epochs(self, point: Point) -> int:
        if kept := self._kept_epochs.get(point.model, {}).get(str(point.batch_size)):
            return kept
        family, samples = family_of(point.model), self._samples[point.model]
        recipe = RECIPES[self.recipe(point.model)]
        return recipe.default_epochs(
            batch_count(samples * family.copies(point.settings), point.batch_size),
            batch_count(samples * family.copies(family.defaults), recipe.batch_size),
        )

    def recipe(self, model: str) -> str:
        return family_of(model).recipe(self.study.training.recipe, self.study.network)

    def _model_spec(self, point: Point) -> ModelSpec:
        options = {name: v for name, v in point.settings.items() if name not in _RUN_SPEC_KEYS}
        if not family_of(point.model).uses_study_network:
            shape = sampling_of(point.model).shape(self._description)
            no_layers = architecture.Architecture(shape, channels=(), dense=(), activation="")
            return ModelSpec(point.model, point.latent_dim, no_layers, None, options)
        network = self.study.network
        factory = network if isinstance(network, str) and is_custom(network) else None
        return ModelSpec(point.model, point.latent_dim, self.network, factory, options)

    def run_spec(self, point: Point, seed: int) -> RunSpec:
        training = self.study.training
        return RunSpec(
            self._model_spec(point),
            weight=(point.weight or 0) / training.reference_variance,
            seed=seed,
            recipe=self.recipe(point.model),
            epochs=point.epochs,
            batch_size=point.batch_size,
            learning_rate=point.settings["learning_rate"],
            prune_from_epoch=training.prune_from_epoch,
            prune_threshold=training.prune_threshold,
        )
