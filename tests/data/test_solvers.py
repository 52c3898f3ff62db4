"""What solvers write, with their blocks and patches. OpenFOAM itself writes its cases."""

import os
import re
import shutil
import subprocess

import h5py
import meshio
import netCDF4
import numpy as np
import pytest
import pyvista

from studyrunner import InputError
from studyrunner.commands.inspecting import inspect
from studyrunner.data.cache import prepare
from studyrunner.data.formats import open_file
from studyrunner.settings.data import Data
from tests.data import writers
from tests.data.samples import (
    GRID,
    POINTS,
    TIMES,
    TRIANGLES,
    assert_flow,
    at,
    flow,
    in_space,
    inspected,
    report_from_inspect,
    suggested,
)  # fmt: skip
from tests.support import physical

STEPS = [f"{0.02 * step:g}" for step in range(1, 9)]
CAVITY = {
    "system/blockMeshDict": """
        vertices ((0 0 0) (2 0 0) (2 1 0) (0 1 0) (0 0 0.1) (2 0 0.1) (2 1 0.1) (0 1 0.1));
        blocks (hex (0 1 2 3 4 5 6 7) (6 4 1) simpleGrading (3 1 1));
        boundary (lid {type wall; faces ((3 7 6 2));}
            walls {type wall; faces ((0 4 7 3) (2 6 5 1) (1 5 4 0));}
            sides {type empty; faces ((0 3 2 1) (4 5 6 7));});""",
    "system/controlDict": """
        application icoFoam; startFrom startTime; startTime 0; stopAt endTime; endTime 0.16;
        deltaT 0.01; writeControl timeStep; writeInterval 2; writeFormat ascii; writePrecision 8;
        functions {
            raw {type surfaces; libs ("libsampling.so"); writeControl writeTime; surfaceFormat raw;
                fields (p U); interpolationScheme cell;
                surfaces (lid {type patch; patches (lid);});}
            vtk {$raw; surfaceFormat vtk;}
            ensight {$raw; surfaceFormat ensight;}}""",
    "system/fvSchemes": """
        ddtSchemes {default Euler;} gradSchemes {default Gauss linear;}
        divSchemes {default Gauss linear;} laplacianSchemes {default Gauss linear corrected;}
        interpolationSchemes {default linear;} snGradSchemes {default corrected;}""",
    "system/fvSolution": """
        solvers {"p.*" {solver PCG; preconditioner DIC; tolerance 1e-9; relTol 0;}
            U {solver smoothSolver; smoother symGaussSeidel; tolerance 1e-9; relTol 0;}}
        PISO {nCorrectors 2; pRefCell 0; pRefValue 0;}""",
    "system/decomposeParDict": "numberOfSubdomains 2; method simple; coeffs {n (2 1 1);}",
    "constant/transportProperties": "nu 0.1;",
    "0/p": """
        dimensions [0 2 -2 0 0 0 0]; internalField uniform 0;
        boundaryField {lid {type zeroGradient;} walls {type zeroGradient;} sides {type empty;}}""",
    "0/U": """
        dimensions [0 1 -1 0 0 0 0]; internalField uniform (0 0 0);
        boundaryField {lid {type fixedValue; value uniform (1 0 0);} walls {type noSlip;}
            sides {type empty;}}""",
}


def foam(case, *command):
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam", **os.environ, "PWD": str(case)}
    subprocess.run(command, cwd=case, env=environment, check=True, capture_output=True)


@pytest.fixture(scope="module")
def cavity(tmp_path_factory):
    """The case with its exports; and beside it `solved`, with the cells' centres and volumes."""
    if not shutil.which("icoFoam"):
        pytest.skip("OpenFOAM is not installed")
    case = tmp_path_factory.mktemp("foam") / "cavity"
    for name, text in CAVITY.items():
        kind = {"0/p": "volScalarField", "0/U": "volVectorField"}.get(name, "dictionary")
        (case / name).parent.mkdir(parents=True, exist_ok=True)
        header = (
            f"FoamFile {{version 2.0; format ascii; class {kind}; object {name.split('/')[1]};}}"
        )
        (case / name).write_text(f"{header}\n{text}\n")
    for command in ("blockMesh", "icoFoam", "foamToVTK", "foamToEnsight"):
        foam(case, command)
    solved = shutil.copytree(case, case.with_name("solved"))
    for function in ("writeCellCentres", "writeCellVolumes"):
        foam(solved, "postProcess", "-func", function, "-time", "0.16")
    parallel = shutil.copytree(case, case.with_name("parallel"))
    foam(parallel, "decomposePar", "-time", "0:")
    for step in STEPS:
        shutil.rmtree(parallel / step)
    return case


def internal_field(path):
    """Straight from OpenFOAM's text, as (cell, component)."""
    listed = re.search(
        r"internalField\s+nonuniform.*?\d+\s*\((.*?)\)\s*;", path.read_text(), re.DOTALL
    )[1]
    return np.array(re.sub("[()]", " ", listed).split(), float).reshape(24, -1)


def solution(case):
    """(step, field, cell), and the cells' centres and volumes."""
    solved = case.with_name("solved")
    values = [
        np.c_[internal_field(solved / t / "U"), internal_field(solved / t / "p")].T for t in STEPS
    ]
    return np.array(values), *(internal_field(solved / "0.16" / name) for name in "CV")


ON_CELLS = {
    "fields": ["cell:U", "cell:p"],
    "coordinates": {"point": "cell_centres"},
    "weights": "cell_sizes",
}


@pytest.mark.parametrize(
    ("where", "changes"), [(".", {}), ("../parallel", {}), ("EnSight", {}), ("VTK", ON_CELLS)]
)
def test_a_case_and_its_exports(cavity, where, changes):
    values, centres, volumes = solution(cavity)
    snapshots = inspected(cavity / where, **changes)
    description = snapshots.description
    np.testing.assert_allclose(at(snapshots, centres)[1:], values, atol=1e-5)
    np.testing.assert_allclose(description.time, [0, *map(float, STEPS)])
    order, own = (
        np.lexsort(points.round(4).T) for points in (centres, description.geometry.points)
    )
    np.testing.assert_allclose(
        description.cell_sizes[0][own], volumes[order, 0] / volumes.mean(), rtol=1e-4
    )


@pytest.mark.parametrize(
    ("where", "blocks"),
    [
        (".", ["lid"]),
        ("EnSight", ["l*"]),
        *((f"postProcessing/{kind}", []) for kind in ("raw", "vtk", "ensight")),
    ],
)
def test_a_patch_and_the_surfaces_sampled_on_it(cavity, where, blocks):
    values, centres, _ = solution(cavity)
    snapshots = inspected(cavity / where, blocks, fields="p", axes=["time", "point"])
    below_the_lid = np.flatnonzero(centres[:, 1] > 0.8)  # whose pressure the lid has too
    got = at(snapshots, centres[below_the_lid, :1])[-len(STEPS) :, 0]
    np.testing.assert_allclose(got, values[:, 3, below_the_lid], atol=1e-5)
    np.testing.assert_allclose(snapshots.description.time[-len(STEPS) :], list(map(float, STEPS)))


def test_fields_that_are_sampled_into_files_of_their_own(cavity):
    pattern = cavity / "postProcessing/raw/*/*.raw"
    data = Data(path=str(pattern), fields=["p", "U_x"], axes=["time", "point"])
    got = physical(prepare(data))
    np.testing.assert_allclose(
        got[:, 0],
        [np.loadtxt(cavity / f"postProcessing/raw/{t}/p_lid.raw")[:, 3] for t in STEPS],
        atol=1e-6,
    )
    np.testing.assert_array_equal(got[:, 1], 1)


def test_an_unknown_patch_lists_the_known_ones(cavity):
    assert "internalMesh (read), boundary/lid" in inspect([str(cavity)])[0]
    with pytest.raises(InputError, match=r"no block 'top'.* boundary/lid"):
        inspect([str(cavity)], blocks=["top"])


def test_a_case_that_changes_is_read_again(cavity, tmp_path):
    case = shutil.copytree(cavity, tmp_path / "case")
    (case / "a.foam").touch()
    foam(case, "postProcess", "-func", "mag(U)", "-time", "0.02:")
    settings = suggested(case / "a.foam")
    assert (settings["fields"], settings["time"]) == (["U", "mag(U)", "p"], {"from": 1})
    assert len(prepare(Data(**settings)).description.time) == len(STEPS)
    (case / "0.1/p").unlink()
    with pytest.raises(InputError, match=r"\(step 5\) has no array 'p'"):
        prepare(Data(**settings))


@pytest.mark.parametrize(
    ("folder", "file"),
    [(".", "0.1/p"), ("EnSight", "data/00000004/p"), ("VTK", "cavity_8/internal.vtu")],
)
@pytest.mark.parametrize("share", [0.7, None])
def test_a_step_that_is_cut_short_or_gone(cavity, tmp_path, folder, file, share):
    copy = shutil.copytree(cavity / folder, tmp_path / "copy")
    settings, whole = suggested(copy), (copy / file).read_bytes()
    (copy / file).unlink()
    if share:
        (copy / file).write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(InputError, match="copy"):
        prepare(Data(**settings))


@pytest.mark.slow
@pytest.mark.parametrize(
    "where", [".", "EnSight", "VTK", "postProcessing/raw", "postProcessing/vtk"]
)
def test_from_inspect_to_a_report(cavity, tmp_path, where):
    assert "p" in report_from_inspect(cavity / where, tmp_path).description.fields


def test_exodus_as_netcdf_reads_it(tmp_path):
    path = writers.exodus(tmp_path, np.random.default_rng(0))
    with netCDF4.Dataset(path) as file:
        points, wanted = np.c_[file["coordx"][:], file["coordy"][:]], file["vals_nod_var1"][:]
    snapshots = inspected(path)
    np.testing.assert_allclose(at(snapshots, points)[:, 0], wanted, atol=1e-5)
    assert len(snapshots.description.geometry.triangles) == 2 * len(writers.QUADS)


def stored(name, shape, kind="Float"):
    attributes = f'Dimensions="{shape}" NumberType="{kind}" Precision="8" Format="HDF"'
    return f"<DataItem {attributes}>d.h5:/{name}</DataItem>"


def xdmf_of_two_series(path, skipped=None):
    """As FEniCSx writes it: a series for each field, all on the one mesh."""
    count, text = len(TRIANGLES), '<Xdmf Version="3.0"><Domain>'
    mesh = f'<Topology TopologyType="Triangle" NumberOfElements="{count}">'
    mesh += stored("cells", f"{count} 3", "Int") + "</Topology>"
    mesh += '<Geometry GeometryType="XY">' + stored("points", "30 2") + "</Geometry>"
    with h5py.File(path / "d.h5", "w") as file:
        file.update({"points": POINTS, "cells": TRIANGLES.astype(np.int64)})
        for index, name in enumerate("uv"):
            text += f'<Grid Name="{name}" GridType="Collection" CollectionType="Temporal">'
            for step, time in enumerate(TIMES):
                file[f"{name}/{step}"] = flow(POINTS, time)[index]
                text += f'<Grid GridType="Uniform">{mesh}<Time Value="{time}"/>'
                if (name, step) != skipped:
                    text += f'<Attribute Name="{name}" AttributeType="Scalar" Center="Node">'
                    text += stored(f"{name}/{step}", 30) + "</Attribute>"
                text += "</Grid>"
            text += "</Grid>"
    (path / "d.xdmf").write_text(text + "</Domain></Xdmf>")
    return path / "d.xdmf"


def test_xdmf_with_a_series_for_each_field(tmp_path):
    assert_flow(inspected(xdmf_of_two_series(tmp_path)), POINTS)
    assert_flow(inspected(tmp_path / "d.h5"), POINTS, timed=False)
    with pytest.raises(InputError, match=r"step 4\) has no array 'u'"):
        inspected(xdmf_of_two_series(tmp_path, skipped=("u", 4)))
    (tmp_path / "d.h5").unlink()
    with pytest.raises(InputError, match=r"d.h5, which is missing"):
        inspected(tmp_path / "d.xdmf")


@pytest.mark.parametrize("binary", [False, True])
def test_a_vtk_file_that_is_cut_short(tmp_path, binary):
    mesh = pyvista.PolyData(in_space(POINTS))
    mesh["u"] = flow(POINTS, 0)[0]
    mesh.save(tmp_path / "a.vtk", binary=binary)
    (tmp_path / "a.vtk").write_bytes((tmp_path / "a.vtk").read_bytes()[:-90])
    with pytest.raises(InputError, match=r"a.vtk"), open_file(tmp_path / "a.vtk") as arrays:
        arrays["u"].read()


def test_tecplot_values_on_cells_as_meshio_writes_them(tmp_path):
    centres, sides = POINTS[TRIANGLES].mean(axis=1), np.diff(POINTS[TRIANGLES], axis=1)
    for time in TIMES:
        values = {name: [own] for name, own in zip("uv", flow(centres, time), strict=True)}
        meshio.Mesh(POINTS, [("triangle", TRIANGLES)], cell_data=values).write(
            tmp_path / f"t{time}.dat", "tecplot"
        )
    snapshots, areas = inspected(tmp_path), abs(np.linalg.det(sides))
    assert_flow(snapshots, centres)
    np.testing.assert_allclose(snapshots.description.cell_sizes[0], areas / areas.mean(), rtol=1e-5)


def numbers(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in np.asarray(rows).tolist())


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (
            "N=30, E={e}, F=FEPOINT, ET=TRIANGLE",
            "N=30, E={e}, F=FEPOINT, ET=TRIANGLE, D=(1,2,FECONNECT)",
        ),
        (
            "NODES=30, ELEMENTS={e}, DATAPACKING=POINT, ZONETYPE=FETRIANGLE",
            "NODES=30, ELEMENTS={e}, DATAPACKING=POINT, ZONETYPE=FETRIANGLE\n"
            "VARSHARELIST=([1-2]=1), CONNECTIVITYSHAREZONE=1",
        ),
    ],
)
def test_tecplot_elements_that_later_zones_share(tmp_path, first, later):
    text = "# made by hand\nvariables = x y u v\n"
    for step, time in enumerate(TIMES):
        text += f'zone T="t = {time}", {(later if step else first).format(e=len(TRIANGLES))}\n'
        text += (
            numbers(flow(POINTS, time).T)
            if step
            else numbers(np.c_[POINTS, flow(POINTS, time).T]) + numbers(TRIANGLES + 1)
        )
    (tmp_path / "a.plt").write_text(text)
    snapshots = inspected(tmp_path / "a.plt")
    assert_flow(snapshots, POINTS)
    np.testing.assert_array_equal(snapshots.description.geometry.triangles, TRIANGLES)


def test_tecplot_zones_that_are_blocks(tmp_path):
    for time in TIMES:
        zones = {"left": GRID[:12], "right": GRID[12:]}
        text = 'VARIABLES = "x" "y" "u" "v"\n'
        for title, points in zones.items():
            text += f'ZONE T="{title}" I=4 J=3 F=POINT\n' + numbers(
                np.c_[points, flow(points, time).T]
            )
        (tmp_path / f"t{time}.dat").write_text(text)
    assert_flow(inspected(tmp_path), GRID)
    right = inspected(tmp_path, ["right"])
    assert_flow(right, GRID[12:])
    assert right.description.geometry.shape == (3, 4)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "ZONE I=3, F=BLOCK\n0 1 2\n5 6\n",
            "a.dat:2: this zone has 5 numbers, but its header promises 6",
        ),
        ("ZONE I=3, F=POINT\n0 5\n1 6\n", "a.dat:2: this zone has 2 rows"),
        ("ZONE I=2, F=POINT\n0 5\n1 6.1.1\n", "a.dat:4: '6.1.1'"),
        ("ZONE N=3, E=1, ZONETYPE=FEPOLYGON\n0 1 2\n", "FEPOLYGON are not read"),
    ],
)
def test_tecplot_files_that_are_refused_say_why(tmp_path, text, words):
    (tmp_path / "a.dat").write_text("VARIABLES = x, u\n" + text)
    with pytest.raises(InputError, match=words):
        inspect([str(tmp_path / "a.dat")])
