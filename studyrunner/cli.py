"""The command line. It parses and prints; each command imports its work when it runs."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import studyrunner
from studyrunner.core import own_code
from studyrunner.core.errors import InputError, StudyError

app = typer.Typer(
    help="Hyperparameter studies of autoencoder reduced-order models.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
Folder = Annotated[Path, Argument(metavar="DIR", help="A study folder.")]
RunId = Annotated[
    str | None, Option("--run", metavar="ID", help="A run, or `pod`. Default: the recommendation.")
]
Latents = Annotated[
    int | None, Option(metavar="K", help="Keep the first K latents of an ordered or POD model.")
]
Trust = Annotated[
    bool, Option("--trust", help="Allow code inside a study folder or model to be imported.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A study folder, or an exported model.")]
Data = Annotated[
    list[str], Argument(metavar="DATA", help="Files, a folder or a pattern, as the study's were.")
]
FieldFile = Annotated[Path, Option(metavar="FILE.h5")]
At = Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Once per parameter.")]
MoreAt = Annotated[list[str] | None, Argument(hidden=True)]  # --at a=1 b=2
Extrapolate = Annotated[bool, Option("--extrapolate", help="Allow unsampled parameters.")]


@app.command()
def launch(
    study: Annotated[
        str, Argument(metavar="STUDY.yaml", help="A file, or a bundled study's name.")
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: studies/<name>.")] = None,
    cluster: Annotated[str | None, Option(metavar="NAME|FILE", help="Default: local.")] = None,
    overrides: Annotated[
        list[str] | None, Option("--set", metavar="a.b=value", help="Change a setting.")
    ] = None,
    quick: Annotated[
        bool, Option("--quick", help="Shrink the study to a few CPU minutes.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and its cost only.")] = False,
    trust: Trust = False,
) -> None:
    """Run a study and write its report. Given the same DIR again, resume or extend it."""
    from studyrunner.commands.launching import launch

    result = launch(
        study,
        out,
        cluster=cluster,
        overrides=overrides or (),
        quick=quick,
        dry_run=dry_run,
        trust=trust,
    )
    raise typer.Exit(result.exit_code)


@app.command()
def inspect(
    paths: Annotated[
        list[str], Argument(metavar="FILE", help="A data file, a folder or a pattern.")
    ],
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="A text table's decimal mark.")
    ] = None,
    block: Annotated[
        list[str] | None, Option(help="A block, patch or zone to read. May be repeated.")
    ] = None,
) -> None:
    """List a data file's arrays with their roles, and print a study file for it."""
    from studyrunner.commands.inspecting import inspect

    listing, study = inspect(paths, decimal, block or ())
    print(listing, file=sys.stderr)
    print(study, end="")


@app.command()
def status(folder: Folder) -> None:
    """Show progress, time left, the best points and failures."""
    from studyrunner.commands.status import show_status

    show_status(folder)


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Several are compared.")],
    to: Annotated[
        Path | None, Option(metavar="FILE.html", help="Default: DIR/report.html.")
    ] = None,
) -> None:
    """Rebuild the report, also of an unfinished study."""
    from studyrunner.commands.reporting import report

    print(report(*folders, to=to))


@app.command()
def figures(
    folder: Folder,
    to: Annotated[
        Path | None, Option(metavar="FOLDER", help="Without it, list their names.")
    ] = None,
    kind: Annotated[Literal["pdf", "svg", "png"], Option("--format")] = "pdf",
    only: Annotated[str | None, Option(metavar="NAME", help="All whose names start so.")] = None,
) -> None:
    """Save the report's figures for a paper, each with its numbers as CSV."""
    from studyrunner.analysis.results import Results

    results = Results(folder)
    print(*(results.save_figures(to, kind, only) if to else results.figure_names), sep="\n")


@app.command()
def paper(
    folder: Folder, to: Annotated[Path, Option(metavar="FOLDER")], trust: Trust = False
) -> None:
    """Write the figures with their numbers, a LaTeX table, and a methods text with BibTeX."""
    print(studyrunner.paper(folder, to, trust=trust))


@app.command()
def dashboard(
    folder: Folder, port: Annotated[int, Option(help="0 takes a free one.")] = 8080
) -> None:
    """Serve optuna-dashboard on the study, on loopback."""
    from studyrunner.commands.dashboard import serve

    serve(folder, port, lambda text: print(text, flush=True))


@app.command()
def export(
    folder: Folder,
    to: Annotated[Path, Option(metavar="FOLDER")],
    run: RunId = None,
    latents: Latents = None,
    trust: Trust = False,
) -> None:
    """Write a model's weights, ONNX files, latent series and modes."""
    from studyrunner.commands.exporting import export

    print(export(folder, to, run, latents=latents, trust=trust))


@app.command()
def encode(
    model: Model,
    data: Data,
    to: Annotated[Path, Option(metavar="z.parquet", help="Or a .csv file.")],
    run: RunId = None,
    latents: Latents = None,
    trust: Trust = False,
) -> None:
    """Write the latents of new snapshots, a row for each."""
    from studyrunner.commands.coding import encode_file
    from studyrunner.commands.new_data import one_path

    loaded = studyrunner.load_model(model, run, latents=latents, trust=trust)
    encode_file(loaded, one_path(data), to)
    print(to)


@app.command()
def decode(
    model: Model,
    table: Annotated[Path, Argument(metavar="z.parquet", help="With columns z1, z2, ...")],
    to: FieldFile,
    run: RunId = None,
    latents: Latents = None,
    trust: Trust = False,
) -> None:
    """Write the fields of a table of latents, in the data's units."""
    from studyrunner.commands.coding import decode_file

    decode_file(studyrunner.load_model(model, run, latents=latents, trust=trust), table, to)
    print(to)


@app.command()
def evaluate(
    model: Model,
    data: Data,
    to: Annotated[
        Path | None, Option(metavar="FILE.csv", help="For each snapshot's errors; or .parquet.")
    ] = None,
    run: RunId = None,
    latents: Latents = None,
    trust: Trust = False,
) -> None:
    """Show a model's errors on new data beside POD's, and flag unfamiliar snapshots."""
    from studyrunner.commands.evaluating import evaluate_file
    from studyrunner.commands.new_data import one_path

    loaded = studyrunner.load_model(model, run, latents=latents, trust=trust)
    print(*evaluate_file(loaded, one_path(data), to), sep="\n")


@app.command()
def forecast(
    model: Model,
    steps: Annotated[int, Option(metavar="N")],
    to: FieldFile,
    data: Annotated[
        str | None,
        Option(
            "--from", metavar="DATA", help="A file or a quoted pattern. Default: the study's data."
        ),
    ] = None,
    at: At = None,
    more: MoreAt = None,
    run: RunId = None,
    latents: Latents = None,
    extrapolate: Extrapolate = False,
    trust: Trust = False,
) -> None:
    """Write the fields that follow the last snapshots of the data."""
    from studyrunner.commands.forecasting import forecast_to_file
    from studyrunner.commands.predicting import parse_assignments

    place = parse_assignments([*(at or ()), *(more or ())])
    loaded = studyrunner.load_model(model, run, latents=latents, trust=trust)
    forecast_to_file(loaded, data, steps, to, place, extrapolate=extrapolate)
    print(to)


@app.command()
def predict(
    model: Model,
    to: FieldFile,
    at: At = None,
    more: MoreAt = None,
    at_table: Annotated[
        Path | None, Option(metavar="cases.csv", help="A column per parameter, a row per case.")
    ] = None,
    run: RunId = None,
    latents: Latents = None,
    extrapolate: Extrapolate = False,
    trust: Trust = False,
) -> None:
    """Write a parametric model's fields at unseen parameters."""
    from studyrunner.commands import predicting

    place = predicting.parse_assignments([*(at or ()), *(more or ())])
    if bool(place) == bool(at_table):
        raise InputError("give either --at NAME=VALUE, once per parameter, or --at-table FILE.")
    loaded = studyrunner.load_model(model, run, latents=latents, trust=trust)
    if at_table:
        predicting.predict_table_to_file(loaded, at_table, to, extrapolate=extrapolate)
    else:
        predicting.predict_to_file(loaded, place, to, extrapolate=extrapolate)
    print(to)


@app.command()
def node(
    address: Annotated[str, Argument(metavar="IP", help="This machine's address in the cluster.")],
    join: Annotated[str | None, Option(metavar="HEAD:6379", help="Default: be the head.")] = None,
    cpus: Annotated[int | None, Option(min=0, help="Default: all.")] = None,
) -> None:
    """Make this machine a node of a Ray cluster that needs a token and calls no outside host."""
    from studyrunner.execution.node import serve
    from studyrunner.settings.cluster import Cluster

    raise typer.Exit(serve(address, join, Cluster(), cpus))


@app.command()
def check(
    cluster: Annotated[str | None, Option(metavar="NAME|FILE", help="Default: local.")] = None,
) -> None:
    """Try this machine or a cluster in under a minute, and say what would go wrong."""
    from studyrunner.commands.checking import check

    raise typer.Exit(check(cluster))


@app.command()
def schema(kind: Literal["study", "cluster"]) -> None:
    """Print the JSON Schema of study or cluster files, for editors."""
    import json

    from studyrunner.execution.backends import file_model
    from studyrunner.settings.study import Study

    print(json.dumps((Study if kind == "study" else file_model()).model_json_schema(), indent=1))


def main() -> None:
    # PYTHONPATH may hold '.', and the current folder may be somebody else's study.
    sys.path[:] = [place for place in sys.path if not own_code.enclosing_study(place)]
    gc.set_threshold(100_000)  # or the collector takes a quarter of the time that imports do
    atexit.register(gc.freeze)  # and half a second to take PyTorch apart
    try:
        app()
    except (InputError, StudyError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        wrong_place = PermissionError | NotADirectoryError | FileExistsError | IsADirectoryError
        sys.exit(2 if isinstance(error, InputError | wrong_place) else 1)
