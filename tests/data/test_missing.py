"""What was never measured or written is missing, and never zero."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
import zarr

from studyrunner import InputError
from studyrunner.data.formats import open_file
from tests.data.samples import (
    GRID,
    TIMES,
    at,
    history,
    inspected,
    on_grid,
    point_columns,
    suggested,
)
from tests.data.writers import DAVIS, OPENPIV, TSI
from tests.support import physical, prepared, save_h5

U = on_grid()[:, 0]
SETTINGS = {"fields": "u", "axes": ["time", "x", "y"]}


def read(path):
    with open_file(path) as arrays:
        return arrays["u"].read()


@pytest.mark.parametrize(
    "kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]
)
@pytest.mark.parametrize("length", [None, 12])
def test_a_netcdf_file_that_is_cut_short(tmp_path, kind, length):
    with netCDF4.Dataset(tmp_path / "d.nc", "w", format=kind) as file:
        for name, size in zip("txy", (length, *U.shape[1:]), strict=True):
            file.createDimension(name, size)
        file.title = "odd"
        file.createVariable("code", "i1", ("t",)).flag_values = np.int16([1, 2, 3])
        file.createVariable("u", "f8", tuple("txy"))[:] = U
    np.testing.assert_array_equal(read(tmp_path / "d.nc"), U)
    whole = (tmp_path / "d.nc").read_bytes()
    for kept in (len(whole) * 3 // 4, len(whole) - 1):
        (tmp_path / "cut.nc").write_bytes(whole[:kept])
        with pytest.raises(InputError, match=r"cut.nc is cut short|cannot read .*cut.nc"):
            read(tmp_path / "cut.nc")


@pytest.mark.parametrize("chunks", [(1, 6, 4), (5, 3, 2), True])
@pytest.mark.parametrize("fill", [None, 0, -999])
def test_hdf5_steps_that_were_never_written(tmp_path, chunks, fill):
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("u", (3000, 6, 4), "f8", chunks=chunks, fillvalue=fill)[:12] = U
    snapshots = prepared(tmp_path / "d.h5", **SETTINGS)
    np.testing.assert_allclose(physical(snapshots)[:, 0], U, atol=1e-5)
    assert "2,988 snapshots hold no value" in snapshots.description.notes[-1]


def test_an_hdf5_region_that_was_never_written_and_zeros_that_were(tmp_path):
    wanted = U.copy()
    wanted[:, 0], wanted[:, 4:] = 0, np.nan
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_dataset("u", U.shape, "f8", chunks=(4, 2, 4), fillvalue=0)[:, :4] = wanted[
            :, :4
        ]
    np.testing.assert_array_equal(read(tmp_path / "d.h5"), wanted)


def test_an_array_that_ends_in_zeros(tmp_path):
    path = save_h5(tmp_path / "d.h5", {"u": np.pad(U, ((0, 4), (0, 0), (0, 0)))})
    with pytest.raises(InputError, match="validation snapshots are zero everywhere"):
        prepared(path, **SETTINGS)
    assert "4 snapshots are zero" in prepared(path, **SETTINGS, validation=6).description.notes[0]


def test_hdf5_values_in_a_file_that_is_gone(tmp_path):
    layout = h5py.VirtualLayout(U.shape, "f8")
    layout[:] = h5py.VirtualSource(save_h5(tmp_path / "raw.h5", {"u": U}), "u", U.shape)
    with h5py.File(tmp_path / "d.h5", "w") as file:
        file.create_virtual_dataset("u", layout)
    np.testing.assert_array_equal(read(tmp_path / "d.h5"), U)
    (tmp_path / "raw.h5").unlink()
    with pytest.raises(InputError, match=r"raw.h5, which is missing"):
        read(tmp_path / "d.h5")


@pytest.mark.parametrize(("version", "fill"), [(2, None), (2, np.nan), (3, np.nan), (3, -999)])
def test_a_zarr_chunk_that_is_not_there(tmp_path, version, fill):
    group = zarr.open_group(tmp_path / "d.zarr", mode="w", zarr_format=version)
    group.create_array("u", shape=U.shape, dtype="f8", chunks=(4, 6, 4), fill_value=fill)[:8] = U[
        :8
    ]
    np.testing.assert_array_equal(read(tmp_path / "d.zarr"), np.r_[U[:8], np.nan * U[8:]])


PACKED = np.array([[-32767, -20000, -1250, 0], [300, 1750, 12250, 30000]], "i2")
PACKING = {"scale_factor": np.float32(0.01), "add_offset": np.float32(277.5)}


@pytest.mark.parametrize("suffix", ["nc", "h5", "zarr"])
@pytest.mark.parametrize(
    "limits",
    [
        {"valid_range": np.float32([150, 400])},
        {"valid_range": np.int32([150, 400])},
        {"valid_range": np.int16([-12750, 12250])},
        {"valid_min": 150.0, "valid_max": 400.0},
        {"_FillValue": np.int16(-32767), "missing_value": np.int16([-20000, 30000])},
    ],
    ids=["physical", "whole", "packed", "ends", "markers"],
)
def test_packed_values_with_limits_in_either_unit(tmp_path, suffix, limits):
    path, attributes = tmp_path / f"d.{suffix}", PACKING | limits
    if suffix == "h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("u", data=PACKED).attrs.update(attributes)
    elif suffix == "nc":
        xarray.Dataset({"u": (("t", "x"), PACKED, attributes)}).to_netcdf(path)
    else:
        plain = {key: np.asarray(value).tolist() for key, value in attributes.items()}
        zarr.open_group(path, mode="w").create_array("u", data=PACKED, attributes=plain)
    wanted = [[np.nan, np.nan, 265, 277.5], [280.5, 295, 400, np.nan]]
    np.testing.assert_allclose(read(path), wanted, rtol=1e-6)


@pytest.mark.parametrize("store", ["netcdf", 2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "i2", "scale_factor": 0.001, "add_offset": 1.0, "_FillValue": -9999},
        {"dtype": "f4", "_FillValue": 1e20},
    ],
)
def test_what_xarray_encodes_reads_as_xarray_reads_it(tmp_path, store, encoding):
    data = xarray.Dataset({"u": (("time", "x", "y"), np.where(U > 4, np.nan, U))})
    path = tmp_path / ("d.nc" if store == "netcdf" else "d.zarr")
    if store == "netcdf":
        data.to_netcdf(path, encoding={"u": encoding})
    else:
        data.to_zarr(path, encoding={"u": encoding}, zarr_format=store, consolidated=store == 2)
    with xarray.open_dataset(path, **({"consolidated": False} if store == 3 else {})) as decoded:
        assert decoded.u.isnull().any()
        np.testing.assert_array_equal(read(path), decoded.u)


TECPLOT = 'VARIABLES = "x", "y", "u", "v", "isValid"\nZONE I=6, J=4, F=POINT'
FLAGGED = {
    "davis": (DAVIS, [], [], True),
    "davis tecplot": (TECPLOT, [1], [0], True),
    "tsi": (TSI, [1], [-1], False),
    "openpiv flags": (OPENPIV, [0, 0], [1, 0], False),
    "openpiv mask": (OPENPIV, [0, 0], [0, 1], True),
    "openpiv without a header": ("", [0], [1], True),
    "a mask that hides": ("x y u v mask", [0], [1], True),
    "a mask that keeps": ("x y u v mask", [1], [0], True),
    "a status": ("x y u v Status", [0], [16], False),
}


@pytest.mark.parametrize("name", FLAGGED)
def test_flagged_vectors(tmp_path, name):
    header, valid, invalid, is_zeroed = FLAGGED[name]
    bad = np.random.default_rng(0).random((len(TIMES), len(GRID))) < 0.1
    for step, time in enumerate(TIMES):
        rows = np.column_stack(list(point_columns(GRID, time).values()))
        rows[bad[step], 2:] = 0 if is_zeroed else 99
        flags = np.where(bad[step, :, None], invalid, valid).reshape(len(rows), -1)
        np.savetxt(tmp_path / f"B{step:05d}.txt", np.c_[rows, flags], header=header, comments="")
    wanted, settings = np.where(bad[:, None], np.nan, history(GRID)), suggested(tmp_path)
    np.testing.assert_allclose(at(inspected(tmp_path), GRID), wanted, atol=1e-5)
    if header in (DAVIS, TECPLOT, TSI, OPENPIV):  # whose flags apply without being named
        del settings["flags"]
        np.testing.assert_allclose(at(prepared(**settings), GRID), wanted, atol=1e-5)


def test_flags_beside_arrays(tmp_path):
    bad = np.random.default_rng(0).random(U.shape) < 0.1
    path = save_h5(tmp_path / "d.h5", {"u": U * ~bad, "valid": ~bad})
    np.testing.assert_allclose(
        physical(prepared(path, **SETTINGS))[:, 0], np.where(bad, np.nan, U), atol=1e-5
    )
    np.testing.assert_allclose(
        physical(prepared(path, **SETTINGS, flags={}))[:, 0], U * ~bad, atol=1e-5
    )
