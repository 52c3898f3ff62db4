"""A study folder as tables and figures."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from studyrunner.analysis import ranking
from studyrunner.core.errors import InputError, suggest, warn
from studyrunner.search.goal import Goal
from studyrunner.store.folder import (
    BASELINE_ERRORS,
    BASELINES,
    TEST_ERRORS,
    TEST_SCORES,
    StudyFolder,
)
from studyrunner.store.runs import RunTable

if TYPE_CHECKING:
    import plotly.graph_objects as go
    from numpy.typing import NDArray

    from studyrunner.analysis.figures.canvas import Figure

_LEADERS = 5


class Results:
    """What a study has found so far. It reads the folder once; make a new one to see more."""

    def __init__(self, path: str | Path) -> None:
        self.folder = StudyFolder.open(path)
        self.description = self.folder.description
        self.settings: dict[str, Any] = self.folder.manifest.study
        self.name = str(self.settings["name"])
        self.objectives: list[str] = self.folder.manifest.objectives
        self.baselines = self.folder.optional(BASELINES)
        self.runs = RunTable(self.folder).frame()
        if self.description.parameter_names and "prediction_error" not in self.runs:
            self.runs["prediction_error"] = float("nan")
        self.rule = Goal.of(self.folder)
        self.left_out: list[str] = []  # of the report, and why

    def leave_out(self, why: str) -> None:
        if why not in self.left_out:
            self.left_out.append(why)
            warn(why)

    @cached_property
    def baseline_errors(self) -> "dict[str, NDArray[Any]]":
        """The baselines' errors on each held-out sample; empty if the folder lacks them."""
        return self.folder.optional_arrays(BASELINE_ERRORS)

    @property
    def points_tried(self) -> int:
        """A point that was trained again, having been aligned, counts once."""
        return min(len(self.points), int(self.folder.manifest.planned_points))

    @cached_property
    def points(self) -> pd.DataFrame:
        """One row per point, with means and ranges over its seeds."""
        return ranking.points_table(self.runs, self.rule)

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The points that could be recommended, best first."""
        return ranking.ranked(self.points, self.rule)

    @cached_property
    def curve_keys(self) -> list[str]:
        """`model`, `latent_dim`, and the further settings that were varied besides the weight."""
        return ranking.curve_keys(self.runs)

    @cached_property
    def spans(self) -> pd.DataFrame:
        """The usable span of weights per model and latent dimension."""
        return ranking.spans(self.points, self.curve_keys, self.rule)

    def run_of(self, point: int) -> str:
        """The seed that stands for a point."""
        return ranking.median_run(self.runs, self.points, point, self.rule)

    @cached_property
    def leaders(self) -> list[str]:
        """Each model's best run, the recommended one first."""
        return [self.run_of(p) for p in self.ranked.drop_duplicates("model").point[:_LEADERS]]

    @property
    def recommended(self) -> str | None:
        return self.leaders[0] if self.leaders else None

    def run(self, run_id: str | None = None) -> "pd.Series[Any]":
        """A run's row; by default the recommended run's."""
        run_id = run_id or self.recommended
        if run_id is None:
            raise InputError(f"{self.folder.path} has no run to recommend yet. Name one by its id.")
        found = self.runs[self.runs.run_id == run_id]
        if found.empty:
            raise InputError(
                f"no run '{run_id}' in {self.folder.path}. {suggest(run_id, self.runs.run_id)}"
            )
        return found.iloc[0]

    @property
    def test_scores(self) -> dict[str, float]:
        """The recommended run's scores on the test split, once the study has ended."""
        return dict(self.folder.optional(TEST_SCORES).get(self.recommended or "", {}))

    @property
    def test_errors(self) -> "dict[str, NDArray[Any]]":
        """The errors behind `test_scores`, for each sample; empty if the folder lacks them."""
        stored = self.folder.optional_arrays(TEST_ERRORS)
        return stored if str(stored.get("run_id")) == self.recommended else {}

    @property
    def answer(self) -> list[str]:
        """The findings in plain sentences."""
        from studyrunner.analysis.answer import findings

        return findings(self)

    @cached_property
    def catalogue(self) -> "list[Figure]":
        from studyrunner.analysis.figures import all_figures

        return all_figures(self)

    @property
    def figure_names(self) -> list[str]:
        return [name for figure in self.catalogue for name in figure.by_name()]

    def figure(self, name: str) -> "go.Figure":
        """A plotly figure, by one of `figure_names` or the start of one."""
        import plotly.graph_objects as go

        return go.Figure(self._plot(name))

    def figure_data(self, name: str) -> pd.DataFrame:
        """The numbers that a figure draws."""
        from studyrunner.analysis.saving import numbers

        return numbers(self._plot(name))

    def save_figures(
        self, to: str | Path, kind: str = "pdf", only: str | None = None
    ) -> list[Path]:
        """Each figure as it first appears in the report, or all whose names start with `only`."""
        from studyrunner.analysis.saving import save

        return save(self.catalogue, Path(to), kind, only)

    def _plot(self, name: str) -> dict[str, Any]:
        plots = {n: plot for figure in self.catalogue for n, plot in figure.by_name().items()}
        matches = [known for known in plots if known.startswith(name)]
        if not matches:
            raise InputError(
                f"no figure '{name}'. {suggest(name, (f.name for f in self.catalogue))}"
            )
        return plots.get(name) or plots[matches[0]]
