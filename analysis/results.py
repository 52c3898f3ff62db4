"""A study folder as tables and figures."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from studyrunner.analysis import cuts, ranking
from studyrunner.core.errors import InputError, suggest, warn
from studyrunner.core.families import POD
from studyrunner.data.sampling import sampling_of
from studyrunner.search.goal import Goal
from studyrunner.statistics.cuts import details_of_cut
from studyrunner.store.folder import (
    BASELINE_ERRORS,
    BASELINES,
    DETAILS,
    TEST_ERRORS,
    TEST_SCORES,
    StudyFolder,
)
from studyrunner.store.runs import RunTable

if TYPE_CHECKING:
    import plotly.graph_objects as go
    from numpy.typing import NDArray

    from studyrunner.analysis.figures.canvas import Figure

_LEADERS = 6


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
    def runs_and_cuts(self) -> pd.DataFrame:
        """`runs`, and a row for each size that an ordered run or POD can be cut to."""
        if self.rule.error != "nmse":
            return self.runs.assign(**{cuts.CUT_FROM: float("nan")})
        manifest = self.folder.manifest
        modes = int(max([manifest.most_latents, *self.runs.latent_dim]))
        waiting = self.runs.empty and manifest.planned_points
        # The latents of a whole series are not to be counted against those of one snapshot.
        of_series = any(sampling_of(model).spans_time for model in set(self.runs.model))
        curve = self.baselines.get("pod", [])
        pod_modes = 0 if waiting or of_series or not curve else modes
        return cuts.with_cuts(self.folder, self.runs, curve, pod_modes=pod_modes)

    @cached_property
    def all_points(self) -> pd.DataFrame:
        """`points`, and the cuts as points with numbers below zero."""
        return ranking.points_table(self.runs_and_cuts, self.rule)

    @cached_property
    def points(self) -> pd.DataFrame:
        """One row per point, with means and ranges over its seeds."""
        return self.all_points[self.all_points.point >= 0].reset_index(drop=True)

    @cached_property
    def choices(self) -> pd.DataFrame:
        """All that could be recommended, POD included; the recommendation first."""
        from studyrunner.analysis.recommendation import choices

        return choices(self)

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """The autoencoders among them."""
        return self.choices[self.choices.model != POD]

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
        return str(self._median_run(point).run_id)

    def _median_run(self, point: int) -> "pd.Series[Any]":
        return ranking.median_run(self.runs_and_cuts, self.all_points, point, self.rule)

    @cached_property
    def leading_runs(self) -> "list[pd.Series[Any]]":
        """The row of each model's best run or cut, the recommended one first."""
        return [self._median_run(p) for p in self.choices.drop_duplicates("model").point[:_LEADERS]]

    @property
    def leaders(self) -> list[str]:
        return [str(run.run_id) for run in self.leading_runs]

    @property
    def recommended(self) -> str | None:
        """A run's id, or `pod`. `run()` has its scores, and the latents that it is cut to."""
        return self.leaders[0] if self.leaders else None

    def run(self, run_id: str | None = None) -> "pd.Series[Any]":
        """A run's row; by default the recommendation's. POD's is that of its best size."""
        if run_id is None and self.leading_runs:
            return self.leading_runs[0]
        if run_id is None:
            raise InputError(f"{self.folder.path} has no run to recommend yet. Name one by its id.")
        if run_id.lower() == POD:
            return self._pod_run()
        found = self.runs[self.runs.run_id == run_id]
        if found.empty:
            raise InputError(
                f"no run '{run_id}' in {self.folder.path}. {suggest(run_id, self.runs.run_id)}"
            )
        return found.iloc[0]

    def _pod_run(self) -> "pd.Series[Any]":
        sizes = self.choices[self.choices.model == POD]
        if len(sizes):
            return self._median_run(sizes.point.iloc[0])
        # It does not compete in this study, but is there all the same.
        modes = self.folder.manifest.most_latents
        rows = cuts.with_cuts(
            self.folder, self.runs[:0], self.baselines.get("pod", []), pod_modes=modes
        )
        if rows.empty:
            raise InputError(f"{self.folder.path} has no POD model yet. Launch the study again.")
        return rows.iloc[-1]

    def details(self, run: "pd.Series[Any]") -> "dict[str, NDArray[Any]]":
        """The arrays behind a run's or a cut's scores."""
        details, size = self.folder.arrays(run.run_id, DETAILS), cuts.cut_size(run)
        return details_of_cut(details, size) if size else details

    @property
    def test_key(self) -> str | None:
        """What the scores on the test split are filed under."""
        if not self.leading_runs:
            return None
        run = self.leading_runs[0]
        return self.folder.preview(run.run_id, cuts.cut_size(run)).stem

    @property
    def test_scores(self) -> dict[str, float]:
        """The recommended run's scores on the test split, once the study has ended."""
        return dict(self.folder.optional(TEST_SCORES).get(self.test_key or "", {}))

    @property
    def test_errors(self) -> "dict[str, NDArray[Any]]":
        """The errors behind `test_scores`, for each sample; empty if the folder lacks them."""
        stored = self.folder.optional_arrays(TEST_ERRORS)
        return stored if str(stored.get("run_id")) == self.test_key else {}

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
