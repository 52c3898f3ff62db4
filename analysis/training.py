"""How a run was trained, in words, from its row of the table."""

from typing import Any

from studyrunner.analysis.words import is_missing, number, point_name
from studyrunner.core.families import family_of
from studyrunner.core.recipes import RECIPES, Recipe
from studyrunner.core.wording import counted


def recipe_of(run: Any) -> Recipe:
    network = None if is_missing(run.network) else run.network
    return RECIPES[family_of(run.model).recipe(run.recipe, network)]


def optimiser_name(run: Any) -> str:
    name = recipe_of(run).optimiser
    return "SOAP" if name.endswith("soap") else name.capitalize()


def schedule_text(run: Any) -> str:
    recipe, peak = recipe_of(run), run.learning_rate
    if recipe.first == recipe.last == 1:
        return f"a constant learning rate of {number(peak)}"
    return (
        f"one cosine cycle of the learning rate, from {number(peak * recipe.first)} to "
        f"{number(peak)} after {recipe.rise:.0%} of the steps and down to "
        f"{number(peak * recipe.last)}"
    )


def training_text(run: Any) -> str:
    if is_missing(run.learning_rate):
        return point_name(run)
    return (
        f"{point_name(run)}: {optimiser_name(run)} for {counted(int(run.epochs), 'epoch')} in "
        f"batches of {number(run.batch_size)}, with {schedule_text(run)}"
    )
