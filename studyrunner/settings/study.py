"""The study file: what to search. Where it runs is the cluster file's business."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from studyrunner.core.architecture import AUTO
from studyrunner.core.errors import InputError, suggest
from studyrunner.core.families import FAMILIES, SampleKind, family_of, is_custom
from studyrunner.core.metrics import OBJECTIVES
from studyrunner.core.uses import Asked, Forecasting
from studyrunner.settings.base import (
    Count,
    Duration,
    Name,
    Natural,
    NonNegative,
    OneOrMore,
    Positive,
    Section,
    canonical,
)
from studyrunner.settings.choices import Range, choice_of
from studyrunner.settings.data import Data
from studyrunner.settings.networks import IMPORT, Layers, Networks, listed

if TYPE_CHECKING:
    Counts = Any
    Naturals = Any
    Rates = Any
    Weights = Any
    Shares = Any
    Epochs = Any
    Groups = Any
    Copies = Any
    Recipes = Any
else:
    Counts, Naturals = choice_of(Count), choice_of(Natural)
    Rates, Weights = choice_of(Positive), choice_of(NonNegative)
    Shares = choice_of(Annotated[NonNegative, Field(lt=1)])
    Epochs = choice_of(Annotated[Count, Field(le=1_000_000)])
    Groups = choice_of(Annotated[Count, Field(le=100)])
    Copies = choice_of(Annotated[Natural, Field(le=1000)])
    Recipes = choice_of(Annotated[Literal["fast", "paper"], Name], ranges=False)

_DEFAULT_MODELS = ("uae", "oae", "beta_vae")


def _known_model(name: str) -> str:
    if name not in FAMILIES and not re.fullmatch(IMPORT, name):
        raise ValueError(f"unknown model '{name}'. {suggest(name, FAMILIES)}")
    return name


def _known_objective(name: str) -> str:
    if name not in OBJECTIVES and not re.fullmatch(IMPORT, name):
        raise ValueError(f"unknown objective '{name}'. {suggest(name, OBJECTIVES)}")
    return name


def _own_metric(name: str) -> str:
    if not re.fullmatch(IMPORT, name):
        raise ValueError(f"expected a function of your own, as module:function, not '{name}'.")
    return name


ModelName = Annotated[str, Name, AfterValidator(_known_model)]
Objective = Annotated[str, Name, AfterValidator(_known_objective), Field(examples=list(OBJECTIVES))]


class ModelSettings(Section):
    weight: Weights | None = None
    """The penalty's weight, for data of variance `training.reference_variance`."""
    warmup_epochs: Naturals | None = None
    """Raise the weight from 0 over this many epochs."""
    groups: Groups | None = None
    """lsh_vae: latent groups; `latent_dim` is the size of the top one."""
    group_dim: Counts | None = None
    """lsh_vae: the size of each lower group."""
    width: Counts | None = None
    """lsh_vae: channels of the convolutions."""
    resamples: Copies | None = None
    """lsh_vae: copies of each series per epoch, resampled in time."""
    amplitude: Shares | None = None
    """lsh_vae: the largest random change of amplitude."""
    offset: Shares | None = None
    """lsh_vae: the largest random offset, relative to the amplitude."""
    batch_size: Counts | None = None
    """lsh_vae: series per batch."""

    def given(self) -> dict[str, Any]:
        return {k: v for k in ModelSettings.model_fields if (v := getattr(self, k)) is not None}

    def check_for(self, model: str, *key: str, besides: tuple[str, ...] = ()) -> None:
        allowed = family_of(model).settings
        for name in self.given().keys() - {*allowed, *besides}:
            raise InputError(f"{model} has no such setting. {suggest(name, allowed)}", (*key, name))


class SearchedTraining(Section):
    """The settings of training that can be searched. One with no value is no part of a point."""

    recipe: Recipes | None = None
    batch_size: Counts | None = None
    learning_rate: Rates | None = None
    """At the peak of the recipe's schedule."""
    epochs: Epochs | None = None


TRAINING_KEYS = tuple(SearchedTraining.model_fields)


class Start(SearchedTraining, ModelSettings):
    """Points to train first, with every seed and to the end. Lists are combined as in a grid."""

    model: ModelName
    latent_dim: Counts | None = None
    network: Networks | None = None

    @model_validator(mode="after")
    def _fits_model(self) -> Self:
        self.check_for(self.model, besides=TRAINING_KEYS)
        family = family_of(self.model)
        if not family.trained:
            raise InputError(f"{self.model} needs no training, and always competes.", ("model",))
        if self.network and not family.uses_study_network:
            raise InputError(f"{self.model} has layers of its own. Leave this out.", ("network",))
        return self


class Search(Section):
    sampler: Annotated[Literal["tpe", "gp", "grid", "random"], Name] = "tpe"
    points: Count = 30
    """How many points to train, starting points included. A grid ignores it."""
    seeds: Annotated[Count, Field(le=1000)] = 3
    seed: Natural = 0
    """The sampler's seed."""
    model: dict[ModelName, ModelSettings] = Field(
        default_factory=lambda: {name: ModelSettings() for name in _DEFAULT_MODELS},
        min_length=1,
    )
    """With neither this nor `latent_dim`, and a sampler, `ordered` is among them."""
    latent_dim: Counts = [2, 4, 8, 16]
    """With `ordered` and a sampler, the default is 1 to 16."""
    start: OneOrMore[Start] | None = None
    objectives: OneOrMore[Objective] | None = None
    """Default: what the recommendation weighs, which is nmse, rms_corr and needed; forecast_error,
    with a `forecast` section; or prediction_error, with lsh_vae and parameters."""
    metrics: OneOrMore[Annotated[str, AfterValidator(_own_metric)]] | None = None
    """Errors of your own, as module:function, that are to be columns without being objectives."""
    halving: bool = True
    """Stop clearly beaten points early, and spare them further seeds. Never applies to a grid."""
    time_budget: Duration | None = None
    """Wall-clock time for the study, summed over its launches."""

    @field_validator(
        "model",
        mode="before",
        json_schema_input_type=str | list[str] | dict[str, ModelSettings | None],
    )
    @classmethod
    def _by_name(cls, value: Any) -> Any:
        if isinstance(value, str):
            return {value: {}}
        if isinstance(value, list) and all(isinstance(name, str) for name in value):
            return {name: {} for name in value}
        seen = set()
        for name in value if isinstance(value, dict) else ():
            if canonical(name) in seen:
                raise InputError("this model is given twice. Keep one.", (name,))
            seen.add(canonical(name))
        return value

    @model_validator(mode="after")
    def _fits_models(self) -> Self:
        for name, settings in self.model.items():
            settings.check_for(name, "model", name)
            if is_custom(name) and settings.weight is None:
                raise InputError("your own penalty needs a 'weight'.", ("model", name))
        return self

    @model_validator(mode="after")
    def _finds_the_size(self) -> Self:
        """Unless sizes are stated, the ordered model shows which ones are worth training."""
        if self.sampler != "grid" and "latent_dim" not in self.model_fields_set:
            if "model" not in self.model_fields_set:
                self.model = {"ordered": ModelSettings(), **self.model}
            if "ordered" in self.model:
                self.latent_dim = Range[Count](low=1, high=16)
        return self

    @property
    def models(self) -> list[str]:
        """Those that are trained."""
        named = dict.fromkeys([*self.model, *(start.model for start in self.start or ())])
        return [name for name in named if family_of(name).trained]


class Training(SearchedTraining):
    recipe: Recipes = "fast"
    reference_variance: Positive = 1.0
    """The variance of the data for which weights are stated; they are divided by it."""
    prune_from_epoch: Count | None = None
    """From this epoch on, zero the latents whose relative deviation is under the threshold."""
    prune_threshold: Annotated[Positive, Field(lt=1)] = 0.07


class Thresholds(Section):
    """The rule for the recommended run."""

    error_factor: Annotated[Positive, Field(ge=1)] = 1.5
    """An accurate point's error is within this factor of the best."""
    variance_share: Annotated[Positive, Field(le=1)] = 0.9
    """An accurate point explains at least this share of what the best explains."""
    error: Annotated[Positive, Field(lt=1)] | None = None
    """An accurate point's nmse is at most this; the two above then apply only if none is."""
    correlation: Annotated[Positive, Field(le=1)] | None = None
    """The largest rms_corr of a disentangled point. Default: 0.15."""


class Forecast(Section):
    """Gives each finished run a model of its latents' dynamics."""

    history: Annotated[Count, Field(le=100)] = 3
    """How many snapshots a forecast starts from."""
    horizon: Count = 100
    """How many steps a scored rollout takes at most. The next one starts from the truth again."""


def _text(value: Any) -> Any:
    """YAML reads a name such as 2027-01-02 as a date."""
    return value if isinstance(value, dict | list) else str(value)


class Study(Section):
    name: Annotated[str, Field(min_length=1, max_length=100), BeforeValidator(_text)] | None = None
    """Default: the study file's name."""
    data: Data
    network: Networks = AUTO
    search: Search = Field(default_factory=Search)
    training: Training = Field(default_factory=Training)
    recommend: Thresholds = Field(default_factory=Thresholds)
    forecast: Forecast | None = None

    @model_validator(mode="before")
    @classmethod
    def _empty_section_counts(cls, values: Any) -> Any:
        """A bare `forecast:` turns forecasting on."""
        is_bare = isinstance(values, dict) and values.get("forecast", ...) is None
        return values | {"forecast": {}} if is_bare else values

    @model_validator(mode="after")
    def _can_forecast(self) -> Self:
        if not self.forecast and "forecast_error" in (self.search.objectives or ()):
            problem = "forecast_error needs a 'forecast' section, such as forecast: {history: 3}."
            raise InputError(problem, ("search", "objectives"))
        if self.forecast and self.data.axes and "time" not in self.data.axes:
            raise InputError("a forecast needs a time axis in 'data.axes'.", ("forecast",))
        for model in self.search.models if self.forecast else ():
            if family_of(model).sample is SampleKind.SERIES:
                problem = f"{model} has one set of latents for a whole simulation, not for each "
                raise InputError(f"{problem}step, so it cannot forecast.", ("forecast",))
        return self

    @property
    def asked(self) -> Asked:
        named = [*(self.search.objectives or ()), *(self.search.metrics or ())]
        forecasting = Forecasting(**self.forecast.model_dump()) if self.forecast else None
        return Asked(forecasting, tuple(dict.fromkeys(filter(is_custom, named))))

    @property
    def networks(self) -> list[str | Layers]:
        """All that it names, those of its starting points included."""
        own = (start.network for start in self.search.start or () if start.network)
        return [network for each in (self.network, *own) for network in listed(each)]

    def objectives(self, *, parametric: bool) -> list[str]:
        if self.search.objectives:
            return list(dict.fromkeys(self.search.objectives))
        if self.forecast:
            return ["forecast_error"]
        predicts = parametric and any(family_of(m).predicts_by_default for m in self.search.models)
        return ["prediction_error"] if predicts else ["nmse", "rms_corr", "needed"]
