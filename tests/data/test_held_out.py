"""Which simulations are held out, and that they are not the training data again."""

import shutil

import numpy as np
import pytest

from studyrunner import InputError
from studyrunner.data.description import TEST, TRAINING, VALIDATION, Description
from studyrunner.data.origin import source_of
from studyrunner.data.reading.parameters import parameter_table
from studyrunner.settings.data import Data
from tests.data.samples import POINTS, TIMES, history, write_table
from tests.support import ROOT, physical, prepared, save_h5

RUNS = {"fields": "u", "axes": ["simulation", "time", "point"]}
SERIES = {"fields": "u", "axes": ["time", "point"]}


def run(case, times=TIMES):
    return history(POINTS, times, case)[:, 0]


def periodic(steps, amplitude=1):
    return amplitude * np.sin(3 * POINTS[:, 0] - 2 * np.pi * (np.arange(steps)[:, None] % 8) / 8)


@pytest.fixture
def runs(tmp_path):
    for case in (1, 2, 3, 7, 10):
        save_h5(tmp_path / f"run{case}.h5", {"u": run(case), "Re": 10.0 * case, "Ma": [case % 4]})
    return tmp_path / "run*.h5"


def test_by_name_and_by_number(runs):
    held = {"validation": {"simulations": ["run2", "run10.h5"]}, "test": {"simulations": 0}}
    description = prepared(runs, **RUNS, **held).description
    assert description.simulation_names == ["run1", "run2", "run3", "run7", "run10"]
    assert description.role[:: len(TIMES)].tolist() == [
        TEST,
        VALIDATION,
        TRAINING,
        TRAINING,
        VALIDATION,
    ]
    description = prepared(runs, **RUNS, test={"simulations": "run10"}, validation=1).description
    assert description.simulations(VALIDATION).tolist() == [3]


@pytest.mark.parametrize(
    ("held", "words"),
    [
        ({"validation": {"simulations": ["run4"]}}, "no simulation 'run4'.* run7, run10"),
        ({"validation": {"simulations": [5]}}, "from 0 to 4"),
        ({"validation": {"simulations": [1]}, "test": {"simulations": ["run2"]}}, "other held-out"),
        ({"validation": {"simulations": [0, 1, 2, 3, 4]}}, "no simulation to train on"),
    ],
)
def test_names_that_do_not_fit(runs, held, words):
    with pytest.raises(InputError, match=words):
        prepared(runs, **RUNS, **held)


def test_an_older_folder_has_empty_names():
    description = Description.load(ROOT / "tests/format_2/data")
    assert description.simulation_names == [""] * (description.simulation.max() + 1)


@pytest.mark.parametrize(
    "copy",
    [run(2), run(2).astype(np.float32), run(2).round(6), run(2)[3:9]],
    ids=["exact", "single", "printed", "stretch"],
)
def test_a_copy_of_a_training_simulation_is_refused(runs, copy):
    save_h5(runs.with_name("run11.h5"), {"u": copy})
    with pytest.raises(InputError, match=r"\(run11\) repeats .* simulation 1 \(run2\)"):
        prepared(runs, **RUNS)


@pytest.mark.parametrize(
    "same",
    [periodic(24), run(1)[:1], np.tile(run(1)[0], (5, 1))],
    ids=["periodic", "one step", "steady"],
)
def test_so_is_a_periodic_or_a_steady_one(tmp_path, same):
    values = [same * factor for factor in (1, 2, 3, 4, 5, 6, 2)]
    with pytest.raises(InputError, match=r"simulation 6 repeats .* simulation 1,"):
        prepared(save_h5(tmp_path / "d.h5", {"u": values}), **RUNS, validation=3)


def test_a_held_out_file_that_overlaps_the_series_is_refused(tmp_path):
    values = run(0, np.arange(60) / 7)
    main, other = (
        save_h5(tmp_path / "a.h5", {"u": values[:45]}),
        save_h5(tmp_path / "b.h5", {"u": values[40:]}),
    )
    with pytest.raises(InputError, match=r"b.h5.* repeats"):
        prepared(main, **SERIES, validation={"path": str(other)})


def test_a_series_that_is_read_twice_is_refused(tmp_path):
    shutil.copy(save_h5(tmp_path / "a.h5", {"u": run(0), "t": TIMES}), tmp_path / "a (copy).h5")
    with pytest.raises(InputError, match="repeat training snapshots, and their times too"):
        prepared(tmp_path / "*.h5", **SERIES)


def test_flows_that_truly_repeat_still_run(tmp_path):
    def count(values, **settings):
        path = save_h5(tmp_path / "d.h5", {"u": values} | settings.pop("more", {}))
        return len(prepared(path, **settings).description.indices(VALIDATION))

    other = {"path": str(save_h5(tmp_path / "later.h5", {"u": periodic(16)}))}
    settling = run(0)[0] + np.exp(-np.arange(80.0))[:, None] * run(1)[0]
    decays = np.exp(-np.outer([1, 4, 3, 2], np.arange(12) / 12))[..., None] * run(0)[0]
    to_one_cycle = [periodic(60) + np.exp(-np.arange(60.0))[:, None] * run(c)[0] for c in range(4)]
    assert count(periodic(80), **SERIES, more={"t": np.arange(80) / 8}) == 8
    assert count(periodic(80), **SERIES, validation=other) == 16
    assert count(settling, **SERIES) == 8
    assert count(decays, **RUNS) == 12
    assert count(to_one_cycle, **RUNS) == 60


def test_groups_that_hold_none_of_the_fields_are_refused(tmp_path):
    arrays = {"u": run(0), "walls/left/mask": [1, 0], "walls/right/mask": [0, 1]}
    with pytest.raises(InputError, match="walls/left holds none of the fields"):
        prepared(save_h5(tmp_path / "d.h5", arrays), **RUNS, groups="walls/*")


@pytest.mark.parametrize(
    "text",
    [
        "case,Re\nrun7,70\nrun10,100\nrun99,0\nrun2,20\nrun1,10\nrun3,30\n",
        "run7,70\nrun10,100\nrun2,20\nrun1,10\nrun3,30\n",
        "note;Re;file\nx;70;RUN07.h5\ny;100;RUN10.h5\nx;20;RUN02.h5\nz;10;RUN01.h5\nx;30;RUN03.h5\n",
        "case,Re\n7,70\n10,100\n2,20\n1,10\n3,30\n",
        "Re\n10\n20\n30\n70\n100\n",
    ],
)
def test_the_rows_of_a_table_of_parameters_find_their_simulations(runs, text):
    runs.with_name("cases.csv").write_text(text)
    parameters = {"table": str(runs.with_name("cases.csv")), "names": "Re"}
    assert prepared(
        runs, **RUNS, parameters=parameters
    ).description.parameters.ravel().tolist() == [10, 20, 30, 70, 100]


def test_a_simulation_without_a_row_is_named_and_new_files_find_theirs(runs):
    runs.with_name("cases.csv").write_text("case,Re\nrun7,70\nrun2,20\nrun1,10\nrun3,30\nrun4,40\n")
    parameters = {"table": str(runs.with_name("cases.csv")), "names": "Re"}
    with pytest.raises(InputError, match="no rows for the simulation 'run10'"):
        prepared(runs, **RUNS, parameters=parameters)
    data = Data.model_validate(RUNS | {"path": str(runs), "parameters": parameters})
    source = source_of(
        data, other_file=str(runs.with_name("run3.h5")), like=source_of(data).geometry
    )
    assert len(list(source.blocks)) == 1
    assert parameter_table(data, source).tolist() == [[30]]


def test_an_array_per_parameter(runs):
    description = prepared(
        runs, **RUNS, parameters={"array": ["Re", "Ma"]}, validation={"simulations": 1}
    ).description
    assert description.parameter_names == ["Re", "Ma"]
    assert description.parameters.tolist() == [[10, 1], [20, 2], [30, 3], [70, 3], [100, 2]]


def test_steady_samples_with_parameters(tmp_path):
    speeds = np.random.default_rng(0).random(30)
    values = np.tanh(speeds[:, None] * POINTS[:, 0])
    settings = {"axes": ["sample", "point"], "parameters": {"array": ["speed"]}}
    write_table(
        tmp_path / "d.csv", {"speed": speeds} | {f"p{n}": v for n, v in enumerate(values.T)}
    )
    for snapshots in (
        prepared(
            save_h5(tmp_path / "d.h5", {"u": values, "speed": speeds}), fields="u", **settings
        ),
        prepared(tmp_path / "d.csv", fields="table", **settings),
    ):
        np.testing.assert_allclose(physical(snapshots)[:, 0], values, atol=1e-6)
        np.testing.assert_array_equal(snapshots.description.parameters[:, 0], speeds)
        held = speeds[snapshots.description.simulations(VALIDATION)]
        assert speeds.min() < held.min() < held.max() < speeds.max()
