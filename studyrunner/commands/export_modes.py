"""An exported model's modes, for ParaView."""

from pathlib import Path
from typing import Any

import numpy as np

from studyrunner.analysis import preview
from studyrunner.commands.previews import Explorer
from studyrunner.core import files
from studyrunner.core.errors import require
from studyrunner.data.geometry import Geometry

_MODES = 10


def _mesh(geometry: Geometry) -> tuple[Any, str, Any]:
    """An empty VTK data set, its suffix, and which of the data's points each of its points is."""
    pyvista = require("pyvista", "export")
    numbers = np.arange(int(np.prod(geometry.shape)))
    if geometry.points is None and geometry.is_grid:
        lines = [geometry.line(a) if a in geometry.axes else np.zeros(1) for a in "xyz"]
        grid = numbers.reshape(geometry.shape).transpose(np.argsort(geometry.axes))
        grid = grid.reshape([len(line) for line in lines])[np.ix_(*map(np.argsort, lines))]
        return pyvista.RectilinearGrid(*map(np.sort, lines)), "vtr", grid.ravel("F")
    points = numbers[:, None].astype(float) if geometry.points is None else geometry.points
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    if geometry.triangles is not None and len(geometry.triangles):
        return pyvista.PolyData.from_regular_faces(points, geometry.triangles), "vtp", numbers
    return pyvista.PolyData(points), "vtp", numbers


def write_modes(run: Explorer, to: Path) -> None:
    """modes.pvd, whose time is the share of each latent's range; an array per latent and field."""
    description = run.description
    mesh, suffix, order = _mesh(description.geometry)
    latents = np.argsort(-np.nan_to_num(run.details["removal_cost"]), kind="stable")[:_MODES]
    sweeps = {latent: run.sweep(latent, "reference") for latent in latents}
    (to / "modes").mkdir()
    entries = []
    for step, share in enumerate(np.linspace(0, 1, preview.STEPS)):
        for field, name in enumerate(description.fields):
            mesh.point_data[f"mean {name}"] = description.mean[field].ravel()[order]
            for latent, sweep in sweeps.items():
                values = description.mean[field] + description.scale[field] * sweep[step, field]
                mesh.point_data[f"z{latent + 1} {name}"] = values.ravel()[order]
        mesh.save(to / "modes" / f"step_{step}.{suffix}")
        entries.append(f'<DataSet timestep="{share}" file="modes/step_{step}.{suffix}"/>')
    collection = f"<Collection>{''.join(entries)}</Collection>"
    files.write(to / "modes.pvd", f'<VTKFile type="Collection">{collection}</VTKFile>')
