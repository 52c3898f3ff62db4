"""Prepares a study's data once, in a cache that all runs on a node map into memory."""

import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from studyrunner.core import locks, machine
from studyrunner.core.errors import InputError
from studyrunner.data import builtin, checks, formats, split
from studyrunner.data.description import ROLES, TEST, TRAINING, UNUSED, VALIDATION, Description
from studyrunner.data.formats.arrays import Array
from studyrunner.data.origin import source_of
from studyrunner.data.snapshots import VALUES, Snapshots
from studyrunner.data.source import Source, parameter_table
from studyrunner.data.standardise import Scaling, Spool
from studyrunner.settings.data import Data, OtherFile

_VERSION = 2
_KEY_LENGTH = 24
_KEPT_DAYS = 30  # since the last launch that used it


def prepare(data: Data, arrays: Mapping[str, Array] | None = None) -> Snapshots:
    """The standardised snapshots, from the cache unless the settings or the files changed."""
    try:
        folder = machine.cache_folder() / _key(data, arrays)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locks.exclusive(folder.with_suffix(".lock")):
            if Snapshots.exist(folder):
                folder.touch()
            else:
                _drop_unused(folder.parent)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(mode=0o700)
                try:
                    _build(data, arrays, folder).save(folder)
                except BaseException:
                    shutil.rmtree(folder, ignore_errors=True)
                    raise
    except InputError as error:
        raise InputError(str(error), error.key or ("data", "path")) from None
    return Snapshots.open(folder)


def _drop_unused(cache: Path) -> None:
    """Only folders that this module made: the cache may lie among a user's own files."""
    for values in cache.glob(f"{'[0-9a-f]' * _KEY_LENGTH}/{VALUES}"):
        folder = values.parent
        with contextlib.suppress(OSError), locks.exclusive(folder.with_suffix(".lock"), wait=False):
            if time.time() - folder.stat().st_mtime > _KEPT_DAYS * 86400:
                shutil.rmtree(folder)


def _other_files(data: Data) -> dict[int, str]:
    held = {VALIDATION: data.validation, TEST: data.test}
    return {role: how.path for role, how in held.items() if isinstance(how, OtherFile)}


def _key(data: Data, arrays: Mapping[str, Array] | None) -> str:
    digest = hashlib.sha256(json.dumps([_VERSION, builtin.VERSION, data.plain()]).encode())
    for name, array in (arrays or {}).items():
        digest.update(repr((name, array.shape, array.dims, array.units)).encode())
        if array.is_real:
            digest.update(np.ascontiguousarray(array.read()).data)
    paths = [data.path if arrays is None else None, *_other_files(data).values()]
    for path in filter(None, [*paths, data.parameters.table if data.parameters else None]):
        for file in formats.expand(path):
            for member in sorted(file.glob("*.npy")) if file.is_dir() else [file]:
                stat = member.stat()
                marks = str(member), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
                digest.update(repr(marks).encode())
    return digest.hexdigest()[:_KEY_LENGTH]


def _build(data: Data, arrays: Mapping[str, Array] | None, folder: Path) -> Description:
    source = source_of(data, arrays)
    spool, role, parameters = _spool(data, source, folder / VALUES)
    simulation = np.array(spool.simulation)
    _split(data, role, simulation, parameters)

    training = np.flatnonzero(role == TRAINING)
    scaling = Scaling(folder / VALUES, spool, training, source.cell_sizes)
    for name, covered in zip(source.fields, scaling.total_size, strict=True):
        if not covered:
            raise InputError(
                f"'{name}' has no value in the training data. Leave it out.", ("data", "fields")
            )
    scale = scaling.scale(data.scaling == "shared")
    if not scale.any():
        raise InputError("no field varies over the training snapshots.", ("data", "fields"))
    checks.refuse_spikes(scaling.point_squares, source)
    gaps, varying_after_all = scaling.apply(scale, np.flatnonzero(role != UNUSED))
    for field in varying_after_all:
        raise InputError(
            f"'{source.fields[field]}' is constant in the training data but not in the held-out "
            "data, so no model can learn it. Leave it out, or change the split.",
            ("data", "fields"),
        )
    varies = (scale > 0).reshape(-1, *(1 for _ in source.geometry.shape))
    cell_sizes = (source.cell_sizes * ~scaling.masked * varies).astype(np.float32)
    checks.refuse_unusable_held_out(scaling.values, role, simulation, cell_sizes, source)

    # Generated numbers may differ in their last digit between machines; their recipe does not.
    recipe = repr((builtin.VERSION, data.builtin, data.seed or 0)).encode()
    digest = hashlib.sha256(recipe) if data.builtin else spool.digest
    for values in (
        role,
        simulation,
        cell_sizes,
        *(() if data.builtin else (spool.offset, parameters)),
    ):
        digest.update(np.nan_to_num(values).tobytes())
    digest.update(repr((spool.shape, data.scaling)).encode())
    return Description(
        fingerprint=digest.hexdigest()[:24],
        origin=data.builtin or os.path.basename(data.path or ""),
        synthetic=data.builtin is not None,
        fields=source.fields,
        units=source.units,
        geometry=source.geometry,
        mean=scaling.mean,
        scale=scale,
        cell_sizes=cell_sizes,
        role=role,
        simulation=simulation,
        time=np.array(spool.time),
        parameters=parameters,
        parameter_names=source.parameter_names,
        coverage=scaling.total_size / len(training),
        gaps=gaps,
        notes=_notes(source, spool, scaling, scale, gaps),
    )


def _spool(
    data: Data, source: Source, path: Path
) -> tuple[Spool, NDArray[np.int8], NDArray[np.float64]]:
    """Write the main data and any held-out files; return each snapshot's role so far."""
    roles: list[int] = []
    rows: list[NDArray[np.float64]] = []
    simulations = 0
    with path.open("wb") as file:
        spool = Spool(file, source)
        for role, other in {TRAINING: None, **_other_files(data)}.items():
            part = source if other is None else source_of(data, other_file=other)
            if other and (part.fields, part.geometry.shape) != (source.fields, spool.shape[1:]):
                problem = f"{other} has shape {part.geometry.shape}, not {spool.shape[1:]}."
                raise InputError(problem, ("data", ROLES[role]))
            if other and set(formats.expand(other)) & set(formats.expand(data.path or "")):
                problem = f"{other} is also among the training files. Narrow 'path'."
                raise InputError(problem, ("data", ROLES[role]))
            machine.check_disk(
                path.parent.parent,
                4 * part.count * spool.offset.size,
                "the data",
                machine.MOVE_CACHE,
            )
            before = simulations
            for block in part.blocks:
                spool.add(block, before + block.simulation)
                simulations = before + block.simulation + 1
            roles += [role] * (len(spool.simulation) - len(roles))
            rows += part.parameters
    if not roles:
        raise InputError("every value is missing.", ("data", "fields"))
    parameters = np.array(rows) if rows else np.empty((simulations, 0))
    if data.parameters and data.parameters.table:
        parameters = parameter_table(data)
    if len(parameters) != simulations or not np.isfinite(parameters).all():
        raise InputError(
            f"there are {simulations} simulations but "
            f"{np.isfinite(parameters).all(axis=1).sum()} complete rows of parameters.",
            ("data", "parameters"),
        )
    return spool, np.array(roles, np.int8), parameters


def _split(
    data: Data,
    role: NDArray[np.int8],
    simulation: NDArray[np.int64],
    parameters: NDArray[np.float64],
) -> None:
    default = builtin.VALIDATION.get(data.builtin or "", 0.1)
    held = {VALIDATION: data.validation or default, TEST: data.test}
    amounts = {role: how for role, how in held.items() if isinstance(how, int | float)}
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


def _notes(
    source: Source, spool: Spool, scaling: Scaling, scale: NDArray[np.float64], gaps: int
) -> list[str]:
    constant = [name for name, deviation in zip(source.fields, scale, strict=True) if not deviation]
    backwards = (np.diff(spool.time) <= 0) & (np.diff(spool.simulation) == 0)
    notes = {
        f"Time does not advance after {backwards.sum():,} of the snapshots. They are taken in the "
        "order stored; check it, since the split follows it.": backwards.any(),
        f"Constant, and left out of all averages: {', '.join(constant)}.": constant,
        f"{scaling.masked.any(axis=0).sum():,} points are masked, and left out of loss, metrics "
        "and POD.": scaling.masked.any(),
        f"{gaps:,} scattered values are missing, and left out of loss, metrics and POD.": gaps,
        f"{spool.empty:,} snapshots hold no value at all, and are skipped.": spool.empty,
    }
    return [note for note, applies in notes.items() if applies]
