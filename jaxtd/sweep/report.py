"""A sweep's HTML page."""

import urllib.parse

from jaxtd.evaluation.for_report.figures import figures_of
from jaxtd.reports import charts
from jaxtd.reports.pages import render
from jaxtd.runs.sweep import SweepFolder
from jaxtd.sweep.ranking import Ranking

MOST_RESULTS = 6  # of a sweep, whose confusion and curves are shown


def page(ranking: Ranking, folder: SweepFolder) -> str:
    best = ranking.results[:MOST_RESULTS]
    figures = [[f for f in figures_of(result.task, result.first) if f.kind in charts.PLAIN] for result in best]
    together = None
    if best and all(len(each) == 1 and each[0].kind == "lines" and len(each[0].series) == 1 for each in figures):
        # One curve for each recipe, as with two classes: they share a chart.
        curves = {result.name: next(iter(first.series.values())) for result, (first,) in zip(best, figures)}
        together = charts.chart(figures[0][0].title, figures[0][0].x_label, curves)
        figures = [[] for _ in best]
    scores = {result.name: (result.estimate.score, result.estimate.interval) for result in ranking.results}
    return render(
        "sweep.html",
        title=folder.path.name,
        ranking=ranking,
        intervals=charts.intervals(f"{best[0].task.metric.title}, with its 95% interval", scores) if best else None,
        together=together,
        details=[(r, r.first.scores(r.task).to_json(), charts.of_figures(own)) for r, own in zip(best, figures)],
        link=lambda run: urllib.parse.quote(run.report.relative_to(folder.path).as_posix()),
        predictions=folder.predictions.name,
    )
