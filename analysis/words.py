"""How models, points and numbers are written, everywhere."""

import math
from typing import Any

from studyrunner.core.families import POD, family_of
from studyrunner.core.wording import counted
from studyrunner.data.description import Description


def model_name(model: str) -> str:
    return family_of(model).label


def is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def number(value: Any, digits: int = 3) -> str:
    if is_missing(value):
        return "–"
    if isinstance(value, str):  # a setting may be a name
        return value
    if abs(value) < 1e6 and value == int(value):
        return f"{int(value):,}"
    return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e")


def percent(share: float) -> str:
    """With enough digits that nearly all does not read as all."""
    if is_missing(share):
        return "–"
    digits = min(max(1, 1 - math.floor(math.log10(max(abs(1 - share), 1e-9) * 100))), 4)
    return f"{100 * share:,.{digits}f}%"


def marked_model(point: Any) -> str:
    """A point's or run's model, marked if an earlier release aligned its latents."""
    return model_name(point.model) + (" (aligned)" if point.aligned else "")


def size_name(point: Any) -> str:
    whole = getattr(point, "cut_from", None)
    cut = "" if is_missing(whole) or point.model == POD else f" of {number(whole)}"
    return f"{point.latent_dim}{cut}"


def point_name(point: Any) -> str:
    if point.model == POD:
        return f"POD with {counted(point.latent_dim, 'mode')}"
    weight = "" if is_missing(point.weight) else f", weight {number(point.weight)}"
    return f"{marked_model(point)}, m = {size_name(point)}{weight}"


def simulation_name(description: Description, simulation: int) -> str:
    """With its parameters; empty if the data is one series."""
    if len(description.parameters) == 1:
        return ""
    values = zip(description.parameter_names, description.parameters[simulation], strict=True)
    at = ", ".join(f"{name} = {number(value, 4)}" for name, value in values)
    name = description.simulation_names[simulation] or simulation
    return f"simulation {name}" + (f" ({at})" if at else "")


def with_range(point: Any, metric: str) -> str:
    low, high = (number(getattr(point, f"{metric}_{end}")) for end in ("min", "max"))
    return number(getattr(point, metric)) + ("" if low == high else f" ({low} to {high})")
