"""A methods text, made from what the study folder records of what ran."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from studyrunner.analysis import tables
from studyrunner.analysis.glossary import full_model_name
from studyrunner.analysis.paper.latex import cite
from studyrunner.analysis.results import Results
from studyrunner.analysis.training import optimiser_name, schedule_text
from studyrunner.analysis.words import is_missing, model_name, number, point_name
from studyrunner.core.architecture import MODAL_ENCODER
from studyrunner.core.families import POD
from studyrunner.core.model_spec import ModelSpec
from studyrunner.core.wording import counted
from studyrunner.data.description import TEST, TRAINING
from studyrunner.statistics.interpolation import LINEAR, TITLES

_SOURCES = {"uae": "schwarz", "oae": "schwarz", "ordered": "rippel", "lsh_vae": "lee"}
_SAMPLERS = {
    "tpe": "Optuna's tree-structured Parzen estimator",
    "gp": "Optuna's Gaussian-process sampler",
    "random": "random sampling",
    "grid": "a grid",
}


@dataclass(frozen=True)
class Trained:
    """The run that stands for the best autoencoder."""

    run: Any  # its row
    spec: ModelSpec
    parameters: int


def _listed(items: Any) -> str:
    *first, last = map(str, items)
    return f"{', '.join(first)} and {last}" if first else last


def _data(results: Results) -> Iterator[str]:
    description, settings = results.description, results.settings["data"]
    origin = "the synthetic data set" if description.synthetic else "the data in"
    fields = _listed(map(description.field_label, range(len(description.fields))))
    yield f"We used {origin} {description.origin}: {fields} on {description.geometry}."
    if description.parameter_names:
        yield f"The simulations differ in {_listed(description.parameter_names)}."
    if settings.get("stride"):
        yield f"That grid keeps one point in {settings['stride']} along each axis."
    if steps := settings.get("time"):
        first, end = steps.get("from", 0), steps.get("to", "the end")
        yield f"Only the steps from {first} to {end} were used."
    by = (
        "by whole simulation" if len(description.simulations(TRAINING)) > 1 else "without shuffling"
    )
    yield f"The data was split {by} into {description.split_text()}."
    divisor = "one common" if settings["scaling"] == "shared" else "its own"
    yield (
        f"Each field was centred on its training mean field, and divided by {divisor} standard "
        "deviation of the training fluctuations."
    )
    if len(set(description.cell_sizes[description.cell_sizes > 0].tolist())) > 1:
        yield "Errors are weighted by the sizes of the cells."
    yield from description.notes


def _search(results: Results) -> Iterator[str]:
    runs, search = results.runs, results.settings["search"]
    if runs.empty:
        return
    models = (
        full_model_name(model) + (cite(_SOURCES[model]) if model in _SOURCES else "")
        for model in runs.model.unique()
    )
    sizes = " to ".join(map(str, sorted({runs.latent_dim.min(), runs.latent_dim.max()})))
    yield f"We compared {_listed(models)}, with {sizes} latent variables."
    is_guided = search["sampler"] != "grid" and (runs.model == "ordered").any()
    guided = ", after first points at the sizes that the ordered model suggested"
    seeds = sorted(runs.seed.unique())
    yield (
        f"The settings were chosen by {_SAMPLERS[search['sampler']]}"
        f"{guided if is_guided and results.rule.error == 'nmse' else ''}: "
        f"{counted(len(results.points), 'point')} in {counted(len(runs), 'run')}, with the "
        f"{'seed' if len(seeds) == 1 else 'seeds'} {_listed(seeds)}."
    )
    if (runs.status != "finished").any():
        counts = runs.status.value_counts()
        yield f"Of these runs, {_listed(f'{n} {status}' for status, n in counts.items())}."
    if (weighted := runs[runs.weight > 0]).size:
        spans = weighted.groupby("model").weight.agg(["min", "max"]).iterrows()
        own = (
            f"{' to '.join(map(number, sorted(set(w))))} ({model_name(str(m))})" for m, w in spans
        )
        variance = number(results.settings["training"]["reference_variance"])
        yield f"The penalties' weights were {_listed(own)}, for a data variance of {variance}."


def _layers(spec: ModelSpec) -> str:
    plan = spec.architecture
    if spec.factory:
        return f"the network {spec.factory}"
    if not spec.family.uses_study_network:
        width, groups = spec.options["width"], _listed(spec.groups)
        return f"convolutions in time with {width} channels, and latent groups of {groups}"
    if spec.basis:
        return (
            f"the first {plan.rank} POD coefficients as its input{cite('fresca')}, a linear path "
            f"that starts it as POD, hidden layers of {_listed(MODAL_ENCODER)} units in the "
            f"encoder and of {_listed(plan.dense[::-1])} in the decoder, and the activation "
            + plan.activation
        )
    parts = []
    if plan.channels:
        parts.append(f"convolutions of width 3 and stride 2 with {_listed(plan.channels)} channels")
    if plan.dense:
        parts.append(f"hidden dense layers of {_listed(plan.dense)} units")
    return _listed([*parts, "a mirrored decoder", f"the activation {plan.activation}"])


def _training(results: Results, best: Trained) -> Iterator[str]:
    run, optimiser = best.run, optimiser_name(best.run)
    yield (
        f"The best autoencoder ({point_name(run)}) has {_layers(best.spec)}: "
        f"{best.parameters:,} trainable parameters."
    )
    yield (
        f"It was trained by {optimiser}{cite('vyas') if optimiser == 'SOAP' else ''} for "
        f"{counted(int(run.epochs), 'epoch')} in batches of {number(run.batch_size)}, with "
        f"{schedule_text(run)}."
    )
    if not is_missing(run.get("warmup_epochs")):
        yield f"Its weight rose from zero over {counted(int(run.warmup_epochs), 'epoch')}."
    if epoch := results.settings["training"].get("prune_from_epoch"):
        threshold = number(results.settings["training"]["prune_threshold"])
        yield f"From epoch {epoch} on, latents under {threshold} of the largest were zeroed."
    if not is_missing(run.kept_epoch):
        yield f"The weights of epoch {number(run.kept_epoch)} were kept, by their validation error."
    if run.aligned:
        yield "Its latents were rotated and rescaled after training."


def _uses(results: Results) -> Iterator[str]:
    if (predictor := results.predictor) is not None:
        method = TITLES[str(results.details(predictor).get("method", LINEAR))]
        yield (
            f"Predictions at unseen parameters decode the latents of {point_name(predictor)}, as "
            f"given by {method}. Their error is the norm of the difference from the truth, over "
            "that of the truth's fluctuation."
        )
    if forecast := results.settings.get("forecast"):
        yield (
            f"Latents were forecast from {counted(forecast['history'], 'snapshot')}, for up to "
            f"{counted(forecast['horizon'], 'step')}, by a long short-term memory network that was "
            "trained on rollouts, with early stopping on the validation data."
        )


def _choice(results: Results) -> Iterator[str]:
    goal, choice = results.rule, results.choices.iloc[0]
    yield (
        "The error (nmse) is the mean squared error of the standardised validation snapshots. The "
        "baseline is the proper orthogonal decomposition (POD) of the same training data."
    )
    if goal.error != "nmse":
        rule = f"the lowest {goal.error.replace('_error', ' error')}"
    else:
        rule = (
            f"the fewest latents among those with an nmse of at most "
            f"{number(tables.error_limit(results))} and, if possible, an RMS correlation of "
            f"at most {number(goal.correlation)}"
        )
    unless = "" if choice.model != POD else ", as no autoencoder showed that it does better"
    yield f"We sought the model with {rule}, and chose {point_name(choice)}{unless}."
    if len(results.description.indices(TEST)):
        yield "The test data took no part in any choice."
    else:
        yield "The choice was made on the same validation data that its scores come from."


def _software(results: Results) -> Iterator[str]:
    launches = results.folder.manifest.launches
    names = dict.fromkeys(name for launch in launches for name in launch.packages)
    versions = (
        f"{name} {' and '.join(dict.fromkeys(each.packages[name] for each in launches))}"
        for name in names
    )
    devices = results.runs.device.dropna().unique()
    where = f" Runs were trained on: {_listed(devices)}." if len(devices) else ""
    yield f"The software was {_listed(versions)}.{where}"


def methods(results: Results, best: Trained | None) -> list[str]:
    """Paragraphs of plain text, with marks for citations."""
    training = _training(results, best) if best else ()
    parts = (_data(results), _search(results), training, _choice(results), _uses(results))
    return [words for part in (*parts, _software(results)) if (words := " ".join(part))]
