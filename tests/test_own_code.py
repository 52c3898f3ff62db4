"""Somebody else's study folder or model runs no code unless the user trusts it."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors
import safetensors.torch

import studyrunner
from tests.support import ROOT, cli, opened, run_here, started, write_study

RUN = "p0000-uae-m2-s0"
TRIPWIRE = "open({!r}, 'a').write(__name__ + ' ')\n"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A finished study with a user's own network."""
    home = tmp_path_factory.mktemp("original")
    study = write_study(home, network="their_models:linear")
    shutil.copy(ROOT / "tests" / "own_models.py", home / "their_models.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", list(sys.path))
        folder = run_here(study, home / "out").folder.path
    del sys.modules["their_models"]
    return folder


@pytest.fixture
def theirs(original, tmp_path):
    """A copy that holds modules. Each leaves its name in `ran`, beside it, when it is imported."""
    folder = shutil.copytree(original, tmp_path / "theirs")
    tripwire = TRIPWIRE.format(str(tmp_path / "ran"))
    for name in ("numexpr", "bottleneck", "typer", "typing"):
        (folder / f"{name}.py").write_text(tripwire)
    network = (ROOT / "tests" / "own_models.py").read_text()
    (folder / "their_models.py").write_text(network + tripwire)
    return folder


def ran(folder):
    path = folder.parent / "ran"
    return set(path.read_text().split()) if path.exists() else set()


def rename_in_header(folder, **changes):
    (path,) = folder.glob("runs/*/weights.safetensors")
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["studyrunner"])
    header["spec"] |= changes
    tensors = safetensors.torch.load(path.read_bytes())
    path.write_bytes(safetensors.torch.save(tensors, {"studyrunner": json.dumps(header)}))


@pytest.mark.parametrize("command", ["status", "report", "figures"])
def test_looking_at_a_study_imports_nothing_from_it(theirs, command):
    shutil.rmtree(theirs / "previews")
    result = cli(command, ".", cwd=theirs)
    assert (ran(theirs), result.returncode) == (set(), 0), result.stderr


def test_nor_does_the_installed_command_with_the_folder_on_the_path(theirs, monkeypatch):
    (theirs / "typing.py").unlink()  # these come before studyrunner's first line
    (theirs / "typer.py").unlink()
    monkeypatch.setenv("PYTHONPATH", ".")
    command = [sys.executable, "-P", "-c", "from studyrunner.cli import main; main()"]
    subprocess.run([*command, "status", "."], cwd=theirs, check=True, capture_output=True)
    assert not ran(theirs)


def test_nor_does_the_dashboard(theirs):
    with started("dashboard", ".", "--port", 0, cwd=theirs) as server:
        assert "http://127.0.0.1" in server.stdout.readline()
    assert not ran(theirs)


def test_a_report_imports_no_network_even_from_the_users_own_path(theirs, tmp_path):
    (tmp_path / "mine").mkdir()
    shutil.move(theirs / "their_models.py", tmp_path / "mine")
    shutil.rmtree(theirs / "previews")
    assert cli("report", theirs, env={"PYTHONPATH": str(tmp_path / "mine")}).returncode == 0
    assert not ran(theirs)
    assert "which a report never imports" in (theirs / "report.html").read_text()


def test_a_launch_from_inside_it_needs_trust(theirs, tmp_path):
    for name in ("numexpr", "bottleneck"):  # trust would let these in, too
        (theirs / f"{name}.py").unlink()
    arguments = ("launch", "study.yaml", "--out", tmp_path / "mine", "--dry-run")
    refused = cli(*arguments, cwd=theirs)
    assert (ran(theirs), refused.returncode, "--trust" in refused.stderr) == (set(), 2, True)
    assert cli(*arguments, "--trust", cwd=theirs).returncode == 0
    assert ran(theirs) == {"their_models"}


def test_its_folder_is_not_handed_to_a_batch_job(theirs, tmp_path):
    folder, _, _ = opened(theirs / "study.yaml", tmp_path / "mine", ["network=auto"])
    assert not Path(folder.manifest.code_folder).is_dir()


def test_its_points_name_no_code_for_workers(tmp_path):
    folder, _, ledger = opened(write_study(tmp_path), tmp_path / "out")
    ledger.next_run()
    (record,) = folder.points()
    folder.save_point(replace(record, point=replace(record.point, model="this:s")))
    _, _, ledger = opened(tmp_path / "study.yaml", tmp_path / "out")
    assert [run.spec.model.model for run in iter(ledger.next_run, None)] == ["uae"]


def test_nor_a_network(tmp_path):
    folder, _, ledger = opened(write_study(tmp_path), tmp_path / "out")
    ledger.next_run()
    (record,) = folder.points()
    folder.save_point(replace(record, point=record.point.with_settings(network="this:s")))
    _, _, ledger = opened(tmp_path / "study.yaml", tmp_path / "out")
    assert [run.spec.model.factory for run in iter(ledger.next_run, None)] == [None]


@pytest.fixture
def fresh_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("their_models", None)


@pytest.mark.slow
def test_its_network_loads_and_exports_only_with_trust(
    theirs, tmp_path, monkeypatch, fresh_imports
):
    monkeypatch.chdir(theirs)
    sys.path.append(str(theirs))
    with pytest.raises(studyrunner.InputError, match=r"from inside .*trust=True"):
        studyrunner.load_model(".", RUN)
    sys.path.pop()
    refused = cli("export", ".", "--run", RUN, "--to", tmp_path / "model", cwd=theirs)
    assert (ran(theirs), refused.returncode, "--trust" in refused.stderr) == (set(), 2, True)
    assert (
        cli("export", theirs, "--run", RUN, "--to", tmp_path / "model", "--trust").returncode == 0
    )
    assert ran(theirs) == {"their_models"}

    shutil.move(theirs / "their_models.py", tmp_path / "model")
    with pytest.raises(studyrunner.InputError, match="from inside"):
        studyrunner.load_model(tmp_path / "model")
    assert studyrunner.load_model(tmp_path / "model", trust=True).latent_dim == 2


def test_the_users_own_network_needs_no_trust(original, monkeypatch, fresh_imports):
    monkeypatch.chdir(original.parent)
    assert studyrunner.load_model(original, RUN).latent_dim == 2


@pytest.mark.parametrize(
    "name",
    ["builtins:print", "numpy:where", "studyrunner.cli:figures", "script:main", "script:os.getenv"],
)
def test_a_weights_header_cannot_name_just_anything(theirs, tmp_path, monkeypatch, name):
    script = "import os\ndef main(): pass\n" + TRIPWIRE.format(str(tmp_path / "ran"))
    (tmp_path / "script.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    rename_in_header(theirs, factory=name)
    with pytest.raises(studyrunner.InputError, match="no network, penalty or metric in a file"):
        studyrunner.load_model(theirs, RUN)
    assert not ran(theirs)
