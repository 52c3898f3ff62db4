"""`inspect`: a data file's arrays, and a study file for it."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from studyrunner.core.errors import InputError
from studyrunner.core.families import FAMILIES
from studyrunner.data import formats
from studyrunner.data.formats.arrays import Array, readable
from studyrunner.data.guessing import guess, pattern_of
from studyrunner.settings.data import UNSETTLED

_LISTED = 40
_OPEN = (
    "  # The file does not settle the axes marked ?. Name each: simulation, time, sample,\n"
    "  # component, x, y, z or point.\n"
)


def _pattern(paths: list[str]) -> str:
    """One path or pattern for what was given: a file, a folder, or files that a shell listed."""
    paths = [os.path.abspath(os.path.expanduser(path)) for path in paths]
    if len(paths) == 1 and Path(paths[0]).is_dir():
        folder = Path(paths[0])
        known = [
            p for p in folder.iterdir() if p.suffix.lower() in formats.READERS and p.name[0] != "."
        ]
        if not known:
            raise InputError(
                f"{folder} holds no file of a known kind: {' '.join(formats.READERS)}."
            )
        stems = Counter(re.sub(r"\d+", "", path.name) for path in known)
        stem, count = stems.most_common(1)[0]
        suffix = Path(f"_{stem}").suffix
        if suffix == ".npy" and count == 1:
            return str(folder)
        paths = [
            str(p)
            for p in known
            if p.suffix == suffix and (count == 1 or re.sub(r"\d+", "", p.name) == stem)
        ]
    if len(paths) == 1:
        return paths[0]
    parts = zip(*(Path(path).parts for path in paths), strict=False)
    pattern = str(
        Path(*(pattern_of(list(part)) if len(set(part)) > 1 else part[0] for part in parts))
    )
    if set(map(str, formats.expand(pattern))) != set(paths):
        raise InputError(f"{pattern} matches other files than these. Give a pattern, in quotes.")
    return pattern


def _listing(path: str, count: int, arrays: Mapping[str, Array]) -> str:
    lines = [path + (f": {count:,} files; the first holds" if formats.is_series(path) else "")]
    for name in list(arrays)[:_LISTED]:
        array = arrays[name]
        dims = f" ({', '.join(array.dims)})" if array.dims else ""
        lines.append(
            f"  {name:<20} {array.values.dtype!s:<9} {array.shape}{dims} {array.units}".rstrip()
        )
    if len(arrays) > _LISTED:
        lines.append(f"  and {len(arrays) - _LISTED:,} more")
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    bare = re.fullmatch(r"(?!(?i:null|true|false)$)[A-Za-z_/][\w/.*-]*", value, re.ASCII)
    return str(value) if bare else json.dumps(value, ensure_ascii=not value.isprintable())


def inspect(paths: list[str], decimal: str | None = None) -> tuple[str, str]:
    """The listing, and the study file."""
    path = _pattern(paths)
    members = formats.expand(path)
    with formats.open_file(members[0], decimal) as arrays:
        arrays = readable(arrays) or arrays if members[0].suffix.lower() == ".npz" else arrays
        listing = _listing(path, len(members), arrays)
        found = guess(arrays, len(members) if formats.is_series(path) else 0)
    if (
        len({member.parent for member in members}) not in (1, len(members))
        and found.settings["axes"][0] == "time"
    ):
        found.settings["axes"].insert(0, "simulation")  # a folder of steps each
    name = next(part for part in reversed(Path(path).with_suffix("").parts) if "*" not in part)
    text = f"name: {_yaml(name[:100])}\ndata:\n"
    for key, value in (
        {"path": path} | found.settings | ({"decimal": decimal} if decimal else {})
    ).items():
        text += _OPEN * (key == "axes" and UNSETTLED in value)
        text += (
            f"  {key}: {_yaml(value)}"
            + (f"  # {found.comments[key]}" if key in found.comments else "")
            + "\n"
        )
    if UNSETTLED in found.settings["axes"]:
        listing += "\nThe file does not settle which axis is which. Replace each ? under 'axes'."
    models = "    ordered: {}  # shows how many latents are worth training\n"
    ranges = {model: family.weights for model, family in FAMILIES.items() if family.weights}
    models += "".join(
        f"    {model}: {{weight: {{low: {low:g}, high: {high:g}, log: true}}}}\n"
        for model, (low, high) in ranges.items()
        if low < high
    )
    if "parameters" in found.settings:
        models += "    # lsh_vae: {}  # whole histories, searched on their prediction error\n"
    return listing, text + (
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
