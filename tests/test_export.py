import numpy as np
import onnxruntime
import pandas as pd
import pytest
import pyvista

import studyrunner
from studyrunner import InputError
from tests.support import cli, waves

RUN = "p0000-uae-m2-s0"


def test_an_exported_model_is_the_studys_model(launched, tmp_path):
    result = cli("export", launched[0], "--to", tmp_path / "model", "--run", RUN)
    assert (result.returncode, result.stderr) == (0, "")
    to, data = tmp_path / "model", waves()
    x = np.stack([data["u"], data["p"]], axis=1).astype(np.float32)
    model = studyrunner.load_model(launched[0], RUN)
    z = model.encode(x)

    encoder, decoder = (
        onnxruntime.InferenceSession(to / f"{name}.onnx") for name in ("encoder", "decoder")
    )
    np.testing.assert_allclose(encoder.run(None, {"x": x})[0], z, atol=1e-4)
    np.testing.assert_allclose(
        decoder.run(None, {"z": z[:1]})[0], model.decode(z[:1]), rtol=1e-6, atol=1e-4
    )
    np.testing.assert_array_equal(studyrunner.load_model(to).decode(z), model.decode(z))

    table = pd.read_parquet(to / "latents.parquet")
    np.testing.assert_allclose(table[["z1", "z2"]], z, atol=2e-3)
    assert (table.time.tolist(), table.split.iloc[-1]) == (data["t"].tolist(), "validation")

    reader = pyvista.PVDReader(to / "modes.pvd")
    reader.set_active_time_value(1.0)
    swept = z[108 + 12 // 3].copy()
    swept[0] = z[:, 0].max()
    np.testing.assert_allclose(
        reader.read()[0]["z1 u"], model.decode(swept[None])[0, 0].ravel("F"), atol=2e-3
    )
    with pytest.raises(InputError, match="is not empty"):
        studyrunner.export(launched[0], to)


def test_wrong_shapes_and_unknown_runs_are_explained(launched):
    model = studyrunner.load_model(launched[0])
    with pytest.raises(InputError, match=r"expected \(snapshot, field, x, y\)"):
        model.encode(np.zeros((2, 14, 9)))
    with pytest.raises(InputError, match=r"shape \(n, 2\)"):
        model.decode(np.zeros(2))
    with pytest.raises(InputError, match="Did you mean 'p0000-uae-m2-s"):
        studyrunner.load_model(launched[0], "p0000-uae-m2")
    with pytest.raises(InputError, match="no parameters"):
        model.predict(speed=1)
