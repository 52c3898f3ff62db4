"""`encode` and `decode`: between users' files and tables of latents."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from studyrunner.commands.field_file import check_new, field_file
from studyrunner.commands.new_data import Piece, number_columns, pieces_of
from studyrunner.commands.reduced_model import ReducedModel
from studyrunner.core import files
from studyrunner.core.errors import InputError
from studyrunner.data.snapshots import chunks
from studyrunner.store.table_files import spreadsheet_safe

TABLES = (".parquet", ".csv")


def latent_columns(z: NDArray[Any]) -> dict[str, NDArray[Any]]:
    return {f"z{index + 1}": values for index, values in enumerate(z.T)}


def identities(piece: Piece) -> dict[str, Any]:
    """The columns that say which snapshots these are."""
    return {"source": piece.label, "simulation": piece.simulation, "time": piece.times}


def write_table(table: pd.DataFrame, to: Path) -> None:
    with files.drafted(to) as partial:
        if to.suffix.lower() == ".csv":
            table.assign(source=table.source.map(spreadsheet_safe)).to_csv(partial, index=False)
        else:
            table.to_parquet(partial)


def encode_file(model: ReducedModel, data: str, to: Path) -> None:
    """A row per snapshot; for a model of whole series, per simulation."""
    check_new(to, *TABLES)
    whole, tables = model.sampling.spans_time, []
    for piece in pieces_of(model.origin, data, whole=whole):
        columns = identities(piece)
        if whole:
            del columns["time"]
        z = model.encode(model.sampling.as_samples(piece.values))
        tables.append(pd.DataFrame(columns | latent_columns(z)))
    write_table(pd.concat(tables, ignore_index=True), to)


def decoded(model: ReducedModel, z: NDArray[Any]) -> Iterator[tuple[slice, NDArray[np.float64]]]:
    """A few rows at a time."""
    for rows in chunks(np.arange(len(z)), int(np.prod(model.spec.architecture.shape))):
        yield slice(rows[0], rows[-1] + 1), model.decode(z[rows])


def _latents(columns: Mapping[str, NDArray[Any]], names: list[str], path: Path) -> NDArray[Any]:
    found = [name for name in columns if name[:1] == "z" and name[1:].isdecimal()]
    if set(found) != set(names):
        raise InputError(
            f"this model has {len(names)} latents, so {path} needs columns of numbers z1 to "
            f"{names[-1]}, and no further ones. It has {', '.join(found) or 'none of them'}."
        )
    z = np.column_stack([columns[name] for name in names])
    if len(bad := np.argwhere(~np.isfinite(z))):
        raise InputError(
            f"{names[bad[0, 1]]} in row {bad[0, 0] + 1} of {path} is no finite number."
        )
    return z


def decode_file(model: ReducedModel, table: Path, to: Path) -> None:
    check_new(to)
    names = [f"z{number}" for number in range(1, model.latent_dim + 1)]
    columns = number_columns(table, names)
    z, axes = _latents(columns, names, table), dict[str, int]()
    if model.sampling.spans_time:
        axes = {"simulation": len(z), "time": model.spec.architecture.shape[1]}
    with field_file(to, model.description, axes or {"time": len(z)}) as file:
        for rows, values in decoded(model, z):
            file.put(rows, values)
        file.add({name: columns.get(name) for name in ("time", "simulation")})
