"""The command line. It parses and prints; each command imports its work when it runs."""

import atexit
import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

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
def predict(
    folder: Folder,
    at: Annotated[list[str], Option(metavar="NAME=VALUE", help="Once per parameter.")],
    to: Annotated[Path, Option(metavar="FILE.h5")],
    more: Annotated[list[str] | None, Argument(hidden=True)] = None,  # --at a=1 b=2
    run: RunId = None,
    latents: Latents = None,
    extrapolate: Annotated[bool, Option("--extrapolate", help="Allow unsampled regions.")] = False,
    trust: Trust = False,
) -> None:
    """Write a parametric model's fields at unseen parameters."""
    from studyrunner.commands.predicting import parse_assignments, predict_to_file

    predict_to_file(
        folder,
        parse_assignments([*at, *(more or ())]),
        to,
        run,
        latents=latents,
        extrapolate=extrapolate,
        trust=trust,
    )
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
