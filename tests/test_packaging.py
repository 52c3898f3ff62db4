import shutil
import subprocess
import sys
import zipfile

from tests.support import ROOT


def test_the_wheel_has_every_file_under_one_name(tmp_path):
    ignored = shutil.ignore_patterns(".*", "studies", "build", "tests", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=ignored)
    wanted = {
        f"studyrunner/{path.relative_to(source)}"
        for name in ("analysis", "search_spaces", "clusters")
        for path in (source / name).rglob("*.*")
    }
    wanted |= {str(path.relative_to(source)) for path in (source / "studyrunner").rglob("*.py")}
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source],
        check=True,
        capture_output=True,
    )
    names = set(zipfile.ZipFile(next(source.glob("dist/*.whl"))).namelist())
    assert wanted <= names
    assert {name.split("/")[0].split("-")[0] for name in names} == {"studyrunner"}
