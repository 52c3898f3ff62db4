"""`inspect`: a data set's arrays with their roles, and a study file for it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from studyrunner.core.families import FAMILIES
from studyrunner.data.formats.arrays import Array, Options
from studyrunner.data.guessing import Guess
from studyrunner.data.guessing.finding import path_for
from studyrunner.data.guessing.of_files import Inspection, inspected
from studyrunner.settings.data import UNSETTLED, Data

_OPEN = (
    "  # The file does not settle the axes marked ?. Name each: simulation, time, sample,\n"
    "  # component, x, y, z or point.\n"
)


def _described(array: Array | None) -> str:
    if array is None:
        return ""
    dims = f" ({', '.join(array.dims)})" if array.dims else ""
    kind = "complex" if array.is_complex else str(array.values.dtype) if array.is_real else "text"
    return f"{kind:<8} {array.shape}{dims} {array.units}".rstrip()


def _series(found: Inspection) -> Iterator[str]:
    entries = [member.entry for member in found.members]
    if len(entries) > 1:
        some = entries if len(entries) < 5 else [*entries[:3], None, entries[-1]]
        yield f"{len(entries):,} files, in this order: " + ", ".join(
            e.path if e else "..." for e in some
        )
        if families := {entry.family for entry in entries} - {""}:
            yield f"Their names show {len(families):,} simulations."
        if entries[0].time is not None and "time" in found.guess.settings["axes"]:
            yield f"Their names give times from {entries[0].time:g} to {entries[-1].time:g}."
    if found.steps:
        span = (
            "" if None in found.times else f", from t = {found.times[0]:g} to {found.times[-1]:g}"
        )
        yield f"{found.steps:,} steps{span}."
    if blocks := found.first.blocks:
        listed = (name + (" (read)" if is_read else "") for name, is_read in blocks.items())
        yield f"Blocks, of which --block chooses others: {', '.join(listed)}."
    yield from found.first.notes


def _listing(path: str, found: Inspection, others: Sequence[str]) -> str:
    guess = found.guess
    rows = [(name, _described(array), guess.roles[name]) for name, array in guess.arrays.items()]
    widths = [min(max(len(row[column]) for row in rows), 45) for column in (0, 1)]
    lines = [path, *_series(found)]
    lines += [f"  {name:<{widths[0]}}  {kind:<{widths[1]}}  {role}" for name, kind, role in rows]
    lines += [f"Not read: {', '.join(others)}"] if others else []
    lines += [f"Check '{key}': {doubt}." for key, doubt in guess.doubts.items()]
    if UNSETTLED in guess.settings["axes"]:
        lines.append("The file does not settle which axis is which. Replace each ? under 'axes'.")
    return "\n".join(map(_printable, lines))


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return str(value)
    bare = re.fullmatch(r"(?!(?i:null|true|false)$)[A-Za-z_/][\w/.*-]*", value, re.ASCII)
    quoted = json.dumps(value, ensure_ascii=False)
    return value if bare else "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)


def _data_section(settings: Mapping[str, Any], guess: Guess) -> str:
    text = "data:\n"
    for key in (key for key in Data.model_fields if settings.get(key)):
        text += _OPEN * (key == "axes" and UNSETTLED in settings[key])
        text += f"  # Check: {_printable(guess.doubts[key])}.\n" if key in guess.doubts else ""
        comment = f"  # {_printable(guess.comments[key])}" if key in guess.comments else ""
        text += f"  {key}: {_yaml(settings[key])}{comment}\n"
    return text


def inspect(
    paths: list[str], decimal: str | None = None, blocks: Sequence[str] = ()
) -> tuple[str, str]:
    """The listing, and the study file."""
    options = Options(decimal=decimal, blocks=blocks)
    path, others = path_for(paths, options)
    with inspected(path, options) as found:
        listing = _listing(path, found, others)
    settings = found.guess.settings | {"path": path, "decimal": decimal, "block": list(blocks)}
    name = next(part for part in reversed(Path(path).with_suffix("").parts) if "*" not in part)
    data = _data_section(settings, found.guess)
    return listing, f"name: {_yaml(name[:100])}\n{data}{_other_sections(settings)}"


def _other_sections(settings: Mapping[str, Any]) -> str:
    models = "    ordered: {}  # shows how many latents are worth training\n"
    ranges = {model: family.weights for model, family in FAMILIES.items() if family.weights}
    models += "".join(
        f"    {model}: {{weight: {{low: {low:g}, high: {high:g}, log: true}}}}\n"
        for model, (low, high) in ranges.items()
        if low < high
    )
    if "parameters" in settings:
        models += "    # lsh_vae: {}  # whole histories, searched on their prediction error\n"
    return (
        "  validation: 0.1  # of the simulations if there are several, "
        "else the last tenth in time\n"
        "network: auto\n"
        "search:\n"
        "  sampler: tpe  # or gp, grid, random\n"
        "  points: 30\n"
        "  seeds: 3\n"
        f"  model:  # the data is standardised, so these weights suit any units\n{models}"
        "  latent_dim: {low: 1, high: 16}\n"
        "training:\n"
        "  recipe: fast\n"
    )
