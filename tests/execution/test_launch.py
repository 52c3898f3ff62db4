"""Real launches on Ray, through the product's own safe start-up."""

import os
import shutil
import signal
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
import torch

import studyrunner
from studyrunner import InputError
from studyrunner.store.folder import FORMAT_VERSION
from tests.support import (
    alive,
    cli,
    descendants,
    progress,
    results,
    run_here,
    started,
    training_at,
    wait_for,
    write_cluster,
    write_study,
)

SLOW = {"model": {"own_models:Slow": {"weight": 1e-3}}}
SCORES = ["run_id", "nmse", "det_r", "rms_corr", "needed", "epochs"]


def test_a_grid_ends_with_every_result_and_a_quiet_console(launched):
    out, result = launched
    runs = studyrunner.load_runs(out)
    assert len(runs) == 10
    assert runs.pod_nmse.notna().all()
    pd.testing.assert_frame_equal(pd.read_parquet(out / "runs.parquet"), runs)
    pd.testing.assert_frame_equal(
        pd.read_csv(out / "runs.csv")[SCORES], runs[SCORES], check_dtype=False
    )
    assert result.stderr == ""
    for words in ("5 points × 2 seeds", "dashboard at http://127.0.0.1:", "10 of 10 runs done"):
        assert words in result.stdout
    assert result.stdout.endswith(f"Report: {out}/report.html\n")
    assert "\x1b" not in result.stdout


def test_a_moved_study_relaunches_without_training(launched, tmp_path):
    out = shutil.copytree(launched[0], tmp_path / "moved")
    outcome = studyrunner.launch(out / "study.yaml", out, quiet=True)
    assert (outcome.state, outcome.exit_code) == ("done", 0)
    assert results(out) == results(launched[0])


@pytest.mark.slow
def test_one_allowed_core_a_long_tmpdir_and_extension_from_4_to_6(tmp_path):
    search = {"sampler": "tpe", "points": 4, "model": {"uae": {"weight": {"low": 0.01, "high": 1}}}}
    study, out = write_study(tmp_path, search), tmp_path / "out"
    long = tmp_path / ("t" * max(1, 89 - len(str(tmp_path))))
    long.mkdir()
    cluster = write_cluster(tmp_path, dashboard=True)  # which opens sockets in TMPDIR
    arguments = ("launch", study, "--out", out, "--cluster", cluster)
    first = cli(
        *arguments, env={"SLURM_CPUS_PER_TASK": "1", "TMPDIR": str(long), "OMP_NUM_THREADS": "9"}
    )
    assert "Slots    1," in first.stdout, first.stderr
    assert "dashboard at" in first.stdout
    before = results(out)
    one_core = {min(os.sched_getaffinity(0))}
    second = cli(
        *arguments, "--set", "search.points=6", preexec_fn=lambda: os.sched_setaffinity(0, one_core)
    )
    assert "Slots    1," in second.stdout, second.stderr
    assert (len(before), len(results(out))) == (4, 6)
    assert all(results(out)[k] == v for k, v in before.items())
    # Run serially a second time, the study has the same points and results.
    again = run_here(study, tmp_path / "again").runs
    columns = [*SCORES, "weight"]
    pd.testing.assert_frame_equal(
        studyrunner.load_runs(out)[columns][:4], again[columns], check_exact=True
    )


@pytest.mark.slow
def test_runs_that_fail_are_recorded_and_harm_no_other(tmp_path):
    bad = {
        f"own_models:{name}": {"weight": 1} for name in ("Hungry", "NotANumber", "Broken", "Fatal")
    }
    study = write_study(tmp_path, {"model": bad | {"uae": {"weight": 0.1}}})
    result = cli(
        "launch", study, "--cluster", write_cluster(tmp_path, cpus=1, retries=0), cwd=tmp_path
    )
    out = tmp_path / "studies" / "waves"
    runs = studyrunner.load_runs(out)
    assert result.returncode == 1, result.stdout + result.stderr
    assert runs.status.tolist() == ["failed", "diverged", "failed", "failed", "finished"]
    for reason, words in zip(
        runs.reason, ("memory", "nan", "broken on purpose", "died"), strict=False
    ):
        assert words in reason
    assert (
        runs.nmse[4] == run_here(write_study(tmp_path / "b"), tmp_path / "b" / "out").runs.nmse[0]
    )
    assert "broken on purpose" in cli("status", out).stdout
    with pytest.raises(InputError, match="diverged, so it has no model"):
        studyrunner.load_model(out, runs.run_id[1])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.slow
def test_no_slot_idles_beside_a_long_run(tmp_path):
    start = [
        {"model": "own_models:Slow", "weight": w, "epochs": n}
        for w, n in ((1, 60), (2, 6), (3, 6), (4, 6))
    ]
    study = write_study(tmp_path, SLOW | {"sampler": "random", "points": 4, "start": start})
    studyrunner.launch(study, tmp_path / "out", cluster={"cpus": 2, "dashboard": False}, quiet=True)
    long, *short = studyrunner.load_runs(tmp_path / "out").itertuples()
    assert all(a.ended <= b.started for a, b in pairwise(short))
    assert short[-1].ended < long.ended


@pytest.mark.slow
def test_signals_and_kills_lose_nothing_and_leave_nothing(tmp_path):
    study, out = write_study(tmp_path, SLOW | {"seeds": 2}, {"epochs": 110}), tmp_path / "out"
    cluster = write_cluster(tmp_path, checkpoint_every="1s")
    arguments = ("launch", study, "--out", out, "--cluster", cluster)
    shared_memory, reached = set(os.listdir("/dev/shm")), 0
    for how in (signal.SIGINT, signal.SIGTERM, "launcher", "driver"):
        began = progress(out).get("updated", 0)
        with started(*arguments) as launch:
            wait_for(lambda: progress(out).get("updated", 0) > began and training_at(out, reached))  # noqa: B023
            reached = max(run["epoch"] for run in progress(out)["running"])
            home, everyone = Path(progress(out)["token"]).parent, descendants(launch.pid)
            if how == signal.SIGINT:
                second = cli(*arguments)
                assert (second.returncode, "another launch" in second.stderr) == (2, True)
                assert "waves: running" in cli("status", out).stdout
                assert "is still running" in Path(cli("report", out).stdout.strip()).read_text()
            if how == "driver":
                descendants(launch.pid, "execution.driver")[0].kill()
            else:
                launch.send_signal(signal.SIGKILL if how == "launcher" else how)
            output = launch.communicate(timeout=90)[0]
        assert launch.returncode == {"launcher": -9, "driver": 1}.get(how, 130), output
        assert how == "launcher" or "epeat the command" in output
        wait_for(lambda: not alive(everyone) and not home.exists(), 20)  # noqa: B023
        assert set(os.listdir("/dev/shm")) <= shared_memory
        assert list(out.glob("checkpoints/p*"))
    assert cli(*arguments).returncode == 0
    assert not list(out.glob("checkpoints/p*"))
    undisturbed = run_here(
        study, tmp_path / "calm", ["search.model={beta_vae: {weight: 1e-3}}"]
    ).runs
    assert studyrunner.load_runs(out).nmse.tolist() == undisturbed.nmse.tolist()


@pytest.mark.slow
def test_stopping_one_study_leaves_another_alone(tmp_path):
    study, cluster = (
        write_study(tmp_path, SLOW, {"epochs": 80}),
        write_cluster(tmp_path, cpus=1, dashboard=True),
    )
    a, b = tmp_path / "a", tmp_path / "b"
    with (
        started(
            "launch", study, "--out", a, "--cluster", cluster, "--set", "training.epochs=9999"
        ) as stopped,
        started("launch", study, "--out", b, "--cluster", cluster) as other,
    ):
        wait_for(lambda: training_at(a, 0) and training_at(b, 0))
        stopped.terminate()
        assert (stopped.wait(90), other.wait(120)) == (130, 0)
    assert studyrunner.load_runs(b).status.tolist() == ["finished"]


@pytest.mark.slow
def test_the_time_budget_and_the_bound_on_checkpoints(tmp_path):
    study = write_study(tmp_path, SLOW | {"time_budget": "12s"}, {"epochs": 9999})
    cluster = {"dashboard": False, "checkpoint_every": "1s", "checkpoint_disk": "1kB"}
    outcome = studyrunner.launch(study, tmp_path / "out", cluster=cluster, quiet=True)
    assert (outcome.state, outcome.exit_code, outcome.report.exists()) == ("out of time", 0, True)
    assert not list(tmp_path.glob("out/checkpoints/p*"))


@pytest.mark.slow
def test_halving_stops_runs_on_ray_and_arrays_come_from_python(tmp_path):
    from tests.support import waves

    search = {"sampler": "random", "points": 20, "seeds": 1, "model": "uae", "latent_dim": [1, 4]}
    study = {
        "search": search,
        "network": "own_models:linear",
        "training": {"epochs": 10, "batch_size": 8, "learning_rate": 0.1},
    }
    write_study(tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        settings = study | {"search": search | {"objectives": "nmse"}}
        out = studyrunner.launch(
            settings, data=waves(), cluster={"dashboard": False}, quiet=True
        ).folder
    stopped = studyrunner.load_runs(out).query("status == 'stopped'")
    assert len(stopped) > 0
    assert set(stopped.epochs) <= {2, 5}
    assert studyrunner.load_model(out, stopped.run_id.iloc[0]).fields == ["u", "p"]


@pytest.mark.parametrize(
    ("wish", "words"),
    [
        ({"cpus": 9999}, "asks for 9999, but a node has"),
        ({"memory": "9000GB"}, "9,000.0 GB"),
        ({"gpus": 1}, "gpus"),
    ],
)
def test_a_request_that_no_node_can_meet_is_refused_at_once(tmp_path, wish, words):
    if "gpus" in wish and torch.cuda.is_available():
        pytest.skip("there is a GPU")
    with pytest.raises(InputError, match=words):
        studyrunner.launch(write_study(tmp_path), tmp_path / "out", cluster={"per_run": wish})
    assert not (tmp_path / "out").exists()


def test_a_network_too_large_for_memory_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"one run needs about [\d,.]+ GB"):
        studyrunner.launch(write_study(tmp_path, network={"dense": [10**6] * 3}), tmp_path / "out")


def test_a_series_model_too_wide_for_memory_is_refused():
    with pytest.raises(InputError, match=r"one run needs about [\d,.]+ GB"):
        studyrunner.launch(
            "front_lsh", overrides=["search.model={lsh_vae: {width: 100000}}"], dry_run=True
        )


def test_a_folder_that_is_no_study_is_left_alone(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "study.json").write_text('{"mine": 1}')
    result = cli("launch", write_study(tmp_path), "--out", tmp_path / "out")
    assert (result.returncode, "is no study folder" in result.stderr) == (2, True)
    assert os.listdir(tmp_path / "out") == ["study.json"]


def test_a_newer_format_is_refused(launched, tmp_path):
    out = shutil.copytree(launched[0], tmp_path / "copy")
    text = (out / "study.json").read_text()
    now, newer = (f'"format_version": {n}' for n in (FORMAT_VERSION, FORMAT_VERSION + 1))
    (out / "study.json").write_text(text.replace(now, newer))
    with pytest.raises(InputError, match="Upgrade studyrunner"):
        studyrunner.load_runs(out)


def test_a_dry_run_shows_the_plan_and_writes_nothing(tmp_path):
    result = cli("launch", write_study(tmp_path, {"seeds": 3}), "--dry-run", cwd=tmp_path)
    for words in ("108 training snapshots", "convolutions [4]", "3 runs", "Memory", "Time"):
        assert words in result.stdout
    assert not (tmp_path / "studies").exists()


def test_a_users_script_may_be_called_analysis(launched, tmp_path):
    script = (
        "import studyrunner, sys\nprint(len(studyrunner.Results(sys.argv[1]).points), 'ray' in "
        "sys.modules, 'torch' in sys.modules)"
    )
    (tmp_path / "analysis.py").write_text(script)
    command = [sys.executable, "analysis.py", launched[0]]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "5 False False\n"
