"""The report: one HTML file that works offline."""

from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from studyrunner.analysis import glossary, tables
from studyrunner.analysis.cautions import cautions
from studyrunner.analysis.comparison import comparison
from studyrunner.analysis.figures.canvas import Figure
from studyrunner.analysis.page.packing import pack
from studyrunner.analysis.results import Results
from studyrunner.analysis.training import training_text
from studyrunner.analysis.words import point_name
from studyrunner.core.wording import counted, duration
from studyrunner.settings.document import dump
from studyrunner.store.results import Status

_SCRIPTS = ("unpack.js", "table.js", "brush.js", "numbers.js", "page.js")


def _render(figures: list[Figure], for_scripts: dict[str, Any], **values: Any) -> str:
    here = resources.files(__name__)
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    return environment.from_string((here / "page.html").read_text("utf-8")).render(
        figures=figures,
        sections=list(
            dict.fromkeys(figure.section for figure in figures if figure.section != "Answer")
        ),
        payload=pack(figures, **for_scripts),
        scripts=[
            Markup(get_plotlyjs()),
            *(Markup((here / n).read_text("utf-8")) for n in _SCRIPTS),
        ],
        heading=glossary.heading,
        **values,
    )


def _facts(results: Results) -> tables.TextTable:
    description, runs, manifest = results.description, results.runs, results.folder.manifest
    statuses = runs.status.value_counts()
    launch = manifest.launches[-1]
    best = [results.run(results.run_of(point)) for point in results.ranked.point[:1]]
    return [
        [
            "Data",
            f"{description.origin}: {', '.join(description.fields)} on {description.geometry}",
        ],
        ["Split", description.split_text()],
        ["Network", manifest.network],
        *(["Training", training_text(run)] for run in best),
        ["Runs", ", ".join(f"{statuses.get(status, 0):,} {status}" for status in Status)],
        [
            "Cost",
            f"{duration(runs.seconds.sum())} on "
            f"{', '.join(runs.device.dropna().unique()) or 'nothing yet'}",
        ],
        [
            "Versions",
            ", ".join(f"{name} {version}" for name, version in launch.packages.items()),
        ],
        ["Last launch", f"{launch.time} on {launch.host}, {counted(launch.cpus, 'core')}"],
        ["Data fingerprint", description.fingerprint],
    ]


def study_page(results: Results) -> str:
    return _render(
        results.catalogue,
        {
            "runs": tables.run_list(results),
            "recommended": point_name(results.run()) if results.recommended else None,
        },
        terms=glossary.terms(results.runs.model),
        title=results.name,
        cautions=list(cautions(results)),
        findings=results.answer,
        table=tables.leading_points(results, 5),
        rule=tables.rule_text(results),
        differences=[],
        spans=tables.usable_spans(results),
        troubles=tables.troubles(results),
        facts=_facts(results),
        settings=dump(results.settings),
    )


def comparison_page(studies: Sequence[Results]) -> str:
    figures, values = comparison(studies)
    models = (model for results in studies for model in results.runs.model)
    return _render(
        figures,
        {},
        terms=glossary.terms(models),
        spans=[],
        troubles=[],
        facts=[],
        settings="",
        rule="",
        **values,
    )
