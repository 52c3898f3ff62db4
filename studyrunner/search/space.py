"""The points that a study may train: its settings with their defaults, for the data at hand."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from studyrunner.core import architecture
from studyrunner.core.errors import InputError, Key
from studyrunner.core.model_spec import SERIES_MODEL, ModelSpec, is_custom
from studyrunner.core.recipes import RECIPES, RunSpec, batch_count, recipe_name
from studyrunner.data.description import TRAINING, VALIDATION, Description
from studyrunner.data.series import common_length
from studyrunner.search import batch_limits
from studyrunner.search.dimension import Dimension, Point, combine, identity
from studyrunner.search.weights import DEFAULT_WEIGHTS
from studyrunner.settings.choices import MAX_GRID, Range
from studyrunner.settings.study import SERIES_DEFAULTS, Layers, ModelSettings, Study

TRAINING_KEYS = ("epochs", "batch_size", "learning_rate")
KeptEpochs = Mapping[str, Mapping[str, int]]  # an older folder's defaults, by model and batch size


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
    def __init__(
        self, study: Study, about: Description, kept_epochs: KeptEpochs | None = None
    ) -> None:
        self.study, self._about = study, about
        self.network = network_for(study, about.shape, grid=about.geometry.is_grid)
        self.objectives = study.objectives(parametric=bool(about.parameter_names))
        self._snapshots = len(about.indices(TRAINING))
        self._simulations = len(about.simulations(TRAINING))
        self._kept_epochs = kept_epochs or {}
        self._check_data()
        self.models = {
            name: self._dimensions(name, settings, ("search", "model", name))
            for name, settings in study.search.model.items()
        }
        starts = {identity(point): point for point in self._starts()}
        self.starts = [point for point in starts.values() if not self.objection(point)]
        self.skipped = self._check_batches(list(starts.values()))

    def _check_data(self) -> None:
        about = self._about
        if "prediction_error" in self.objectives and not about.parameter_names:
            raise InputError("prediction_error needs 'data.parameters'.", ("search", "objectives"))
        shared = np.intersect1d(about.simulations(TRAINING), about.simulations(VALIDATION))
        if SERIES_MODEL in self.study.search.models and (self._simulations < 3 or len(shared)):
            raise InputError(
                f"lsh_vae learns whole simulations, and needs at least 3 to train on; there "
                f"are {self._simulations}. Name a simulation axis in 'data.axes'.",
                ("search", "model", SERIES_MODEL),
            )

    def _dimensions(self, model: str, settings: ModelSettings, key: Key) -> dict[str, Dimension]:
        study, series = self.study, model == SERIES_MODEL
        own = (SERIES_DEFAULTS if series else {}) | settings.given()
        if model in DEFAULT_WEIGHTS and "weight" not in own:
            low, high = (w * study.training.reference_variance for w in DEFAULT_WEIGHTS[model])
            count = 5 if study.search.sampler == "grid" else None
            own["weight"] = Range[float](low=low, high=high, log=True, count=count)
        found = {
            "latent_dim": Dimension.of(
                study.search.latent_dim, "latent_dim", ("search", "latent_dim")
            )
        }
        found |= {name: Dimension.of(v, f"{model}.{name}", (*key, name)) for name, v in own.items()}
        recipe = RECIPES[self.recipe(model)]
        for name in ("batch_size", "learning_rate", "epochs"):
            stated = None if series and name == "batch_size" else getattr(study.training, name)
            default = getattr(recipe, name)
            if name == "learning_rate":
                default = recipe.default_rate(len(self.network.channels + self.network.dense) + 1)
            if name == "epochs":  # `fitted` then suits it to each point
                default = self._default_epochs(
                    {"model": model} | {key: values.bounds[0] for key, values in found.items()}
                )
            found.setdefault(name, Dimension.of(stated or default, name, ("training", name)))
        return found

    def _starts(self) -> Iterator[Point]:
        for index, start in enumerate(self.study.search.start or ()):
            key: Key = ("search", "start", index)
            base = self.study.search.model.get(start.model, ModelSettings())
            dimensions = self._dimensions(start.model, base, key)
            for name in type(start).model_fields.keys() - {"model"}:
                if (choice := getattr(start, name)) is not None:
                    dimensions[name] = Dimension.of(choice, name, (*key, name))
            for point in combine(start.model, dimensions):
                point = point if start.batch_size else self._with_batch(point)
                yield point if start.epochs else self._with_epochs(point)

    def _check_batches(self, starts: list[Point]) -> list[str]:
        """Why some points are skipped; an error if all are."""
        easiest, hardest = (
            [
                self._with_batch(
                    batch_limits.extreme(model, own["latent_dim"], own["batch_size"], end)
                )
                for model, own in self.models.items()
            ]
            for end in (0, 1)
        )
        batch_limits.refuse_if_all_object(self.study, easiest + starts, self._snapshots)
        reasons = {p["model"]: why for p in hardest + starts if (why := self.objection(p))}
        return list(reasons.values())

    def objection(self, point: Point) -> str | None:
        return batch_limits.objection(point, self._snapshots)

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
        return [grids[n][i] for _, n, i in turns if not self.objection(grids[n][i])]

    def planned(self, known: Sequence[Point] = ()) -> int:
        """How many points the study will have."""
        fixed = {identity(point) for point in (*known, *self.starts)}
        listed = self.listed()
        most = math.inf if listed is None else len(fixed | set(map(identity, listed)))
        wanted = most if self.study.search.sampler == "grid" else self.study.search.points
        return int(max(len(fixed), min(most, wanted)))

    def largest(self) -> list[Point]:
        """Per model the point with the highest settings, and the starting points."""
        return self.starts + [
            self.fitted(
                {"model": model} | {name: dimension.bounds[1] for name, dimension in own.items()}
            )
            for model, own in self.models.items()
        ]

    def __contains__(self, point: Point) -> bool:
        own = self.models.get(point["model"])
        if own is None or own.keys() != point.keys() - {"model"}:
            return False
        follow = {"batch_size": self._fits_batch(point), "epochs": not self.study.training.epochs}
        stated = [name for name in own if not follow.get(name)]
        return self.fitted(point) == point and all(point[name] in own[name] for name in stated)

    def _fits_batch(self, point: Point) -> bool:
        return self.study.training.batch_size is None and self.recipe(point["model"]) == "fast"

    def fitted(self, point: Point) -> Point:
        """The point, with the defaults that follow from its other settings."""
        return self._with_epochs(self._with_batch(point))

    def _with_batch(self, point: Point) -> Point:
        """The fast recipe's batch is doubled until it is comfortably above the latent dimension."""
        if not self._fits_batch(point):
            return point
        doubled = 1 << math.ceil(math.log2(1.25 * point["latent_dim"]))
        return point | {"batch_size": max(RECIPES["fast"].batch_size, doubled)}

    def _with_epochs(self, point: Point) -> Point:
        if self.study.training.epochs:
            return point
        return point | {"epochs": self._default_epochs(point)}

    def _default_epochs(self, point: Point) -> int:
        model, recipe = point["model"], RECIPES[self.recipe(point["model"])]
        if kept := self._kept_epochs.get(model, {}).get(str(point["batch_size"])):
            return kept
        samples = usual_samples = self._snapshots
        if model == SERIES_MODEL:
            samples = self._simulations * (1 + point["resamples"])
            usual_samples = self._simulations * (1 + int(SERIES_DEFAULTS["resamples"]))
        return recipe.default_epochs(
            batch_count(samples, point["batch_size"]), batch_count(usual_samples, recipe.batch_size)
        )

    def keeping(self, kept_epochs: KeptEpochs) -> "Space":
        """This space in a folder whose points had other default epochs, and must keep them."""
        return Space(self.study, self._about, kept_epochs) if kept_epochs else self

    def recipe(self, model: str) -> str:
        return recipe_name(
            self.study.training.recipe, self.study.network, series=model == SERIES_MODEL
        )

    def run_spec(self, point: Point, seed: int) -> RunSpec:
        training, network, model = self.study.training, self.study.network, point["model"]
        plan, factory = (
            self.network,
            network if isinstance(network, str) and is_custom(network) else None,
        )
        if model == SERIES_MODEL:
            fields, *space = self._about.shape
            plan = architecture.Architecture(
                (fields, common_length(self._about), *space), (), (), ""
            )
        options = {
            k: v
            for k, v in point.items()
            if k not in ("model", "latent_dim", "weight", *TRAINING_KEYS)
        }
        return RunSpec(
            ModelSpec(
                model,
                point["latent_dim"],
                plan,
                None if model == SERIES_MODEL else factory,
                options,
            ),
            weight=point.get("weight", 0) / training.reference_variance,
            seed=seed,
            recipe=self.recipe(model),
            prune_from_epoch=training.prune_from_epoch,
            prune_threshold=training.prune_threshold,
            **{name: point[name] for name in TRAINING_KEYS},
        )
