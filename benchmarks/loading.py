"""How the time to inspect and to load data grows with its size, and with its number of parts."""

import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyvista
from ruamel.yaml import YAML

from benchmarks.measure import scratch
from studyrunner.commands.inspecting import inspect
from studyrunner.data.cache import prepare
from studyrunner.settings.data import Data

COUNTS = (1250, 2500, 5000)
LARGE = 448, 448  # 0.8 MB a snapshot, and so 4 GB in 5,000
SMALL = np.random.default_rng(0).random((1000, 2))


def large(step: int) -> np.ndarray:
    x = np.linspace(0, 12, LARGE[0], dtype=np.float32)
    return np.outer(np.cos(x - 0.11 * step), np.sin(x - 0.37 * step))


def small(step: int) -> pd.DataFrame:
    """With its points in another order at every step."""
    x, y = np.random.default_rng(step).permutation(SMALL).T
    return pd.DataFrame({"x": x, "y": y, "u": np.sin(9 * x - 0.37 * step) * np.cos(y + 0.1 * step)})


def one_hdf5_file(folder: Path, count: int) -> None:
    with h5py.File(folder / "flow.h5", "w") as file:
        file["t"], values = np.arange(count) / 8, file.create_dataset("u", (count, *LARGE), "f4")
        for step in range(count):
            values[step] = large(step)


def hdf5_files(folder: Path, count: int) -> None:
    for step in range(count):
        with h5py.File(folder / f"step{step}.h5", "w") as file:
            file.update({"u": large(step), "x": np.arange(448.0), "y": np.arange(448.0)})


def hdf5_groups(folder: Path, count: int) -> None:
    with h5py.File(folder / "flow.h5", "w") as file:
        for step in range(count):
            table = small(step)
            file[f"Mesh/{step}/geometry"], file[f"Values/{step}"] = table[["x", "y"]], table.u


def csv_files(folder: Path, count: int) -> None:
    for step in range(count):
        small(step).to_csv(folder / f"step{step}.csv", index=False)


def one_long_table(folder: Path, count: int) -> None:
    steps = (small(step).assign(t=step / 8) for step in range(count))
    pd.concat(steps).to_csv(folder / "flow.csv", index=False)


def vtk_files(folder: Path, count: int) -> None:
    for step in range(count):
        table = small(step)
        mesh = pyvista.PolyData(np.c_[table.x, table.y, 0 * table.x])
        mesh["u"] = table.u.to_numpy()
        mesh.save(folder / f"step{step}.vtp")


def tecplot_zones(folder: Path, count: int) -> None:
    with (folder / "flow.dat").open("w") as file:
        file.write("VARIABLES = x, y, u\n")
        for step in range(count):
            file.write(f"ZONE I={len(SMALL)}, F=POINT, SOLUTIONTIME={step / 8}\n")
            small(step).to_csv(file, sep=" ", header=False, index=False)


def measure(write: Callable[[Path, int], None], count: int, home: Path) -> str:
    folder = Path(tempfile.mkdtemp(dir=home))
    write(folder, count)
    size, began = sum(file.stat().st_size for file in folder.iterdir()), time.monotonic()
    data = Data(**YAML(typ="safe").load(inspect([str(folder)])[1])["data"])
    inspected, processor = time.monotonic(), time.process_time()
    snapshots = prepare(data)
    wall, processor = time.monotonic() - inspected, time.process_time() - processor
    assert len(snapshots.description.role) == count
    for used in (folder, snapshots.folder):
        shutil.rmtree(used)
    return (
        f"{write.__name__}, {count:,} snapshots, {size / 1e9:.2f} GB: inspect "
        f"{inspected - began:.1f} s, loading {wall:.1f} s ({processor:.1f} CPU s)"
    )


if __name__ == "__main__":
    writers = (
        hdf5_files,
        one_hdf5_file,
        csv_files,
        vtk_files,
        hdf5_groups,
        one_long_table,
        tecplot_zones,
    )
    with scratch() as home:
        for write in writers:
            for count in COUNTS:
                print(measure(write, count, home), flush=True)
