"""A study folder as tables and figures."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from studyrunner.analysis import cuts, ranking
from studyrunner.core.errors import InputError, suggest, warn
from studyrunner.core.families import POD, is_custom
from studyrunner.data.sampling import sampling_of
from studyrunner.search.goal import Goal
from studyrunner.store.folder import (
    BASELINE_ERRORS,
    BASELINES,
    PREDICTOR_TEST,
    TEST,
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

    def __init__(self, path: str | Path, *, for_prediction: bool = False) -> None:
        """`for_prediction` ranks the models by `prediction_error`, whatever the study's goal."""
        self.folder = StudyFolder.open(path)
        self.description = self.folder.description
        self.settings: dict[str, Any] = self.folder.manifest.study
        self.name = str(self.settings["name"])
        self.objectives: list[str] = self.folder.manifest.objectives
        self.baselines = self.folder.optional(BASELINES)
        self.runs = RunTable(self.folder).frame()
        for name in self.errors_of_uses:
            self.runs[name] = self.runs.get(name, float("nan"))
        self.rule, self.is_for_prediction = Goal.of(self.folder), for_prediction
        if for_prediction:
            self.rule = replace(self.rule, error="prediction_error")
        self.left_out: list[str] = []  # of the report, and why

    @property
    def errors_of_uses(self) -> list[str]:
        """The columns of prediction, forecasts and own metrics that this study measures."""
        named = [*self.objectives, *self.settings["search"].get("metrics", ())]
        predicted = ["prediction_error"] if self.description.parameter_names else []
        forecast = ["forecast_error"] if "forecast" in self.settings else []
        return [*predicted, *forecast, *dict.fromkeys(filter(is_custom, named))]

    @cached_property
    def for_prediction(self) -> "Results | None":
        """The same study as judged by its predictions, if it has parameters and another goal."""
        if not self.description.parameter_names or self.rule.error == "prediction_error":
            return None
        return Results(self.folder.path, for_prediction=True)

    @property
    def predictor(self) -> "pd.Series[Any] | None":
        """The row of the model that predicts best, in a study with parameters."""
        leaders = (self.for_prediction or self).leading_runs
        return leaders[0] if leaders and self.description.parameter_names else None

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
        manifest, curve, pod = self.folder.manifest, self.baselines.get("pod", []), self._pod_cuts
        if not curve or (self.runs.empty and manifest.planned_points):
            pod = pod[:0]
        if self.rule.error != "nmse":  # which is known for a few sizes of POD only
            scored = pod.reindex(columns=[self.rule.error]).notna().any(axis=1)
            return cuts.with_cuts(self.runs, [pod[scored]], curve)
        modes = int(max([manifest.most_latents, *self.runs.latent_dim]))
        # The latents of a whole series are not to be counted against those of one snapshot.
        if any(sampling_of(model).spans_time for model in set(self.runs.model)):
            modes = 0
        ordered = cuts.of_ordered_runs(self.folder, self.runs)
        return cuts.with_cuts(self.runs, [*ordered, pod[:modes]], curve)

    @cached_property
    def _pod_cuts(self) -> pd.DataFrame:
        return cuts.of_pod(self.folder)

    @property
    def pod_modes(self) -> int:
        """The most that the POD model can have."""
        return len(self._pod_cuts)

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
    def pictured_runs(self) -> "list[pd.Series[Any]]":
        """The leading runs, and the model that predicts best."""
        runs = [*self.leading_runs, *([] if self.predictor is None else [self.predictor])]
        return list({(run.run_id, cuts.cut_size(run)): run for run in runs}.values())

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
        sizes = self._pod_cuts[: self.folder.manifest.most_latents]
        rows = cuts.with_cuts(self.runs[:0], [sizes], self.baselines.get("pod", []))
        if rows.empty:
            raise InputError(f"{self.folder.path} has no POD model yet. Launch the study again.")
        return rows.iloc[-1]

    def details(self, run: "pd.Series[Any]") -> "dict[str, NDArray[Any]]":
        """The arrays behind a run's or a cut's scores."""
        return self.folder.details(run.run_id, cuts.cut_size(run))

    def spectra(self, run_id: str | None = None) -> pd.DataFrame:
        """Each latent's main frequency and its partner; by default the recommendation's."""
        from studyrunner.analysis.spectra import spectra_of

        return spectra_of(self, self.run(run_id)).table()

    @property
    def test_stem(self) -> str:
        return PREDICTOR_TEST if self.is_for_prediction else TEST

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
        return dict(self.folder.optional(f"{self.test_stem}.json").get(self.test_key or "", {}))

    @property
    def test_errors(self) -> "dict[str, NDArray[Any]]":
        """The errors behind `test_scores`, for each sample; empty if the folder lacks them."""
        stored = self.folder.optional_arrays(f"{self.test_stem}.npz")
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

        from studyrunner.analysis.figures.canvas import for_plotly

        return go.Figure(for_plotly(self._plot(name)))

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
        whole = (known for known in matches if f"{known}-".startswith(f"{name}-"))
        return plots.get(name) or plots[next(whole, matches[0])]
