import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from studyrunner import InputError, launch
from studyrunner.commands import planning
from studyrunner.settings.study import Study
from tests.support import ROOT, cli, save_h5, waves

CLEAN = """\
name: waves
data:
  path: waves.h5
  fields: [u, p]
  axes: [time, x, y]
search:
  sampler: tpe
  model:
    uae: {weight: {low: 1e-3, high: 10, log: true}}
    beta_vae: {weight: 0.001}
  latent_dim: [2, 4]
training:
  batch_size: 16
"""


@pytest.fixture
def study(tmp_path):
    save_h5(tmp_path / "waves.h5", waves())

    def write(text, encoding="utf-8"):
        (tmp_path / "s.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "s.yaml"

    return write


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("1e-3", "1.0E-3").replace("0.001", "1E-03"), "utf-8"),
        (CLEAN.replace("uae:", "UAE:").replace("beta_vae", "beta-vae"), "utf-8"),
        (CLEAN.replace("beta_vae", "β-VAE").replace("tpe", "TPE").replace(", x", ", X"), "utf-8"),
    ],
)
def test_reads_the_same_however_it_was_saved(study, text, encoding):
    clean = planning.read_study(study(CLEAN), ())[0]
    assert planning.read_study(study(text, encoding), ())[0] == clean
    assert clean.search.model["uae"].weight.low == clean.search.model["beta_vae"].weight == 0.001


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("batch_size", "batchsize", 13, "Did you mean 'batch_size'"),
        ("waves.h5", "gone.h5", 3, "no such file"),
        ("[u, p]", "[u, q]", 4, "no array 'q'"),
        ("[time, x, y]", "[time, x]", 5, "shape (120, 14, 9), but 2 axes"),
        ("[time, x, y]", "[x, y, time]", 5, "in the order stored"),
        ("[time, x, y]", '["?", x, y]', 5, "Replace each '?'"),
        ("weight: 0.001", "weight: -1", 10, "greater than or equal to 0"),
        ("weight: 0.001", "weight: .nan", 10, "finite"),
        ("weight: 0.001", "weight: true", 10, "expected a number"),
        ("low: 1e-3", "low: 20", 9, "Swap them"),
        ("low: 1e-3", "low: 0", 9, "low above 0"),
        ("beta_vae", "vae", 10, "unknown model"),
        ("beta_vae", "UAE", 10, "given twice"),
        ("beta_vae", "ae", 10, "ae has no such setting"),
        ("beta_vae", "lsh_vae", 10, "whole simulations"),
        ("beta_vae", "nowhere:Mine", 10, "cannot import"),
        ("sampler: tpe", "sampler: grid", 9, "add 'count'"),
        ("  sampler: tpe", "  sampler: tpe\n  sampler: gp", 8, "duplicate key"),
        ("  sampler", "\tsampler", 7, "spaces, not tabs"),
        ("[2, 4]", "[2.5]", 11, "integer"),
        ("    beta_vae: {weight: 0.001}\n  latent_dim: [2, 4]", "  latent_dim: 16", 12, "of 17"),
    ],
)
def test_bad_input_names_its_line_and_remedy(study, tmp_path, old, new, line, words):
    path = study(CLEAN.replace(old, new))
    with pytest.raises(InputError) as caught:
        launch(path, tmp_path / "out")
    assert str(caught.value).startswith(f"{path}:{line}: ")
    assert words in str(caught.value)
    assert not (tmp_path / "out").exists()


def test_the_command_gives_one_line_and_exit_2(study, tmp_path):
    result = cli("launch", study(CLEAN), "--set", "training.epochs=0", cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert result.stderr.startswith("error: --set training.epochs=0: training.epochs: must be")


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 60))
HUGE = "{low: 1, high: 2, count: 1000}"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "#" * 70_000, "at most 64,000 bytes"),
        ("a: " + "[" * 500 + "]" * 500, "levels deep"),
        (BOMB, "aliases expanded"),
        ("a: &a [*a]", "aliases expanded"),
        ("data: !!python/object/apply:os.getcwd []", "constructor"),
        (
            CLEAN.split("search")[0]
            + f"search: {{sampler: grid, model: {{uae: {{weight: {HUGE}}}}}}}\n"
            + f"training: {{learning_rate: {HUGE}}}",
            "limit is 100,000",
        ),
    ],
    ids=range(6),
)
def test_limits(study, tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        launch(study(text), tmp_path / "out")


def test_overrides_leave_aliased_sections_apart():
    study = planning.read_study("periodic_m2", ["search.model.uae.weight=[1, 2]"])[0]
    assert study.search.model["uae"].weight == [1, 2]
    assert len(study.search.model["oae"].weight) == 6


@pytest.mark.parametrize(("kind", "bundle"), [("study", "search_spaces"), ("cluster", "clusters")])
def test_bundled_files_are_valid_and_match_the_schema(kind, bundle):
    schema = json.loads(cli("schema", kind).stdout)
    for path in (ROOT / bundle).glob("*.yaml"):
        jsonschema.validate(YAML(typ="safe").load(path), schema)
        read = (
            planning.read_study(path.name, ())[0]
            if kind == "study"
            else planning.read_cluster(path.stem)
        )
        assert type(read).model_validate(read.plain()) == read
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"data": {}, "kidn": 1}, schema)


def test_everything_but_data_has_a_default():
    study = Study.model_validate({"data": {"builtin": "ditching"}})
    assert study.search.models == ["ordered", "uae", "oae", "beta_vae"]
    assert study.objectives(parametric=False) == ["nmse", "rms_corr", "needed"]
