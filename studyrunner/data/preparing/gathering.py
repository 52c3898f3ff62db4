"""Writes the main data and any held-out files into one spool, and gives each snapshot its role."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from studyrunner.core import machine
from studyrunner.core.errors import InputError, suggest
from studyrunner.data import builtin, split
from studyrunner.data.description import ROLES, TEST, TRAINING, VALIDATION
from studyrunner.data.formats.arrays import Array
from studyrunner.data.formats.memory import IN_MEMORY
from studyrunner.data.origin import source_of
from studyrunner.data.preparing.standardise import Spool
from studyrunner.data.reading import files
from studyrunner.data.reading.parameters import find_simulations, table_rows
from studyrunner.data.reading.stream import units_differ
from studyrunner.data.source import Source
from studyrunner.settings.data import Data, OtherFile, Simulations


@dataclass(frozen=True, kw_only=True)
class Gathered:
    source: Source  # with the names and notes of the held-out files too
    spool: Spool
    role: NDArray[np.int8]
    simulation: NDArray[np.int64]
    time: NDArray[np.float64]
    parameters: NDArray[np.float64]


def _held_out_source(data: Data, main: Source, role: int, path: str) -> Source:
    try:
        own = [] if str(data.path).endswith(IN_MEMORY) else files.expand(str(data.path))
        if set(files.expand(path)) & set(own):
            raise InputError(f"{path} is also among the training files. Narrow 'path'.")
        other = source_of(data, other_file=path, like=main.geometry)
        if other.fields != main.fields:
            raise InputError(f"{path} has the fields {other.fields}, not {main.fields}.")
        for name, units, others in zip(main.fields, main.units, other.units, strict=True):
            if units_differ(units, others):
                raise InputError(f"'{name}' is in {others} in {path}, not in {units}.")
    except InputError as error:
        raise InputError(str(error), ("data", ROLES[role])) from None
    return other


def gather(data: Data, arrays: Mapping[str, Array] | None, path: Path) -> Gathered:
    main = source_of(data, arrays)
    held = {VALIDATION: data.validation, TEST: data.test}
    others = {role: how.path for role, how in held.items() if isinstance(how, OtherFile)}
    sources, roles, simulations = [], list[int](), 0
    with path.open("wb") as file:
        spool = Spool(file, main)
        for role in (TRAINING, *others):
            source = main if role == TRAINING else _held_out_source(data, main, role, others[role])
            needed = 4 * source.count * spool.offset.size
            machine.check_disk(path.parent.parent, needed, "the data", machine.MOVE_CACHE)
            for block in source.blocks:
                spool.add(block, simulations + block.simulation)
            simulations += len(source.simulation_names)
            roles += [role] * (len(spool.simulation) - len(roles))
            sources.append(source)
    if not roles:
        raise InputError("every value is missing.", ("data", "fields"))
    whole = replace(
        main,
        parameters=[row for source in sources for row in source.parameters],
        simulation_names=[name for source in sources for name in source.simulation_names],
        simulation_labels=[label for source in sources for label in source.simulation_labels],
        notes=list(dict.fromkeys(note for source in sources for note in source.notes)),
    )
    time, simulation = np.array(spool.time), np.array(spool.simulation)
    in_units = all("time" in source.geometry.labels for source in sources) and spool.all_have_times
    steps = np.diff(time)[np.diff(simulation) == 0]
    if "time" in main.geometry.labels and (not in_units or (len(steps) and not steps.any())):
        labels = {axis: label for axis, label in main.geometry.labels.items() if axis != "time"}
        whole, time = (
            replace(whole, geometry=replace(main.geometry, labels=labels)),
            np.array(spool.step),
        )
        whole.notes.append("Not all snapshots have a time of their own, so the steps are counted.")
    parameters = _parameters(data, whole)
    return Gathered(
        source=whole,
        spool=spool,
        role=_split(data, whole, np.array(roles, np.int8), simulation, parameters),
        simulation=simulation,
        time=time,
        parameters=parameters,
    )


def _parameters(data: Data, source: Source) -> NDArray[np.float64]:
    count = len(source.simulation_names)
    parameters = np.array(source.parameters) if source.parameters else np.empty((count, 0))
    if data.parameters and data.parameters.table:
        parameters = table_rows(
            data, source.simulation_names, source.simulation_labels, source.notes
        )
    if len(parameters) != count or not np.isfinite(parameters).all():
        raise InputError(
            f"there are {count} simulations but "
            f"{np.isfinite(parameters).all(axis=1).sum()} complete rows of parameters.",
            ("data", "parameters"),
        )
    return parameters


def _named(source: Source, wanted: Simulations, key: tuple[str, ...]) -> list[int]:
    own, numbers = source.simulation_names, []
    for name in wanted.simulations:
        if isinstance(name, int):
            if not 0 <= name < len(own):
                problem = (
                    f"there is no simulation {name}: they are counted from 0 to {len(own) - 1}."
                )
                raise InputError(f"{problem} Put a name in quotes.", key)
            numbers.append(name)
            continue
        (found,) = find_simulations([name], own, source.simulation_labels)
        if not found:
            remedy = suggest(name, own) if any(own) else "They have no names: count them from 0."
            raise InputError(f"there is no simulation '{name}'. {remedy}", key)
        numbers += found
    return numbers


def _split(
    data: Data,
    source: Source,
    role: NDArray[np.int8],
    simulation: NDArray[np.int64],
    parameters: NDArray[np.float64],
) -> NDArray[np.int8]:
    default = builtin.VALIDATION.get(data.builtin or "", 0.1)
    held = {VALIDATION: data.validation or default, TEST: data.test}
    for target, how in held.items():
        if isinstance(how, Simulations):
            key = ("data", ROLES[target], "simulations")
            chosen = np.isin(simulation, _named(source, how, key))
            if (role[chosen] != TRAINING).any():
                raise InputError("one of these is in the other held-out split too.", key)
            role[chosen] = target
            if not (role == TRAINING).any():
                raise InputError("this leaves no simulation to train on.", key)
    amounts = {target: how for target, how in held.items() if isinstance(how, int | float)}
    if not (role == TRAINING).any():
        raise InputError("every value of the training data is missing.", ("data", "fields"))
    split.hold_out(role, simulation, parameters, amounts)
    if data.limit:
        split.thin(role, simulation, data.limit)
    for target in (VALIDATION, TRAINING):
        if (count := int((role == target).sum())) < split.FEWEST:
            raise InputError(
                f"only {count} of the {len(role)} snapshots would be for {ROLES[target]}, and "
                f"correlations need {split.FEWEST}. Change the split, or check 'axes'.",
                ("data", "validation"),
            )
    return role
