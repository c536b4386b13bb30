"""Self-contained HTML pages about one run, several side by side, or a sweep."""

import urllib.parse
from collections.abc import Sequence

import jinja2

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.errors import counted
from jaxtd.reports import charts, comparison
from jaxtd.reports.learning import SPLITS, Standing, interval_in_words
from jaxtd.reports.ranking import Ranking
from jaxtd.reports.summary import Summary
from jaxtd.runs import metrics
from jaxtd.runs.directory import Run
from jaxtd.runs.fileio import JsonObject
from jaxtd.runs.sweep import SweepFolder
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.figures import Figure, short
from jaxtd.tasks.task import Measure
from jaxtd.telemetry.history import card_in_words

MOST_CLASSES = 24  # in a confusion matrix; past that, the commonest confusions are listed
MOST_RESULTS = 6  # of a sweep, whose confusion and curves are shown


def one_run(run: Run, summary: Summary | None) -> str:
    record, lines = run.record(), metrics.read(run)
    scored, cards = (summary.test or summary.val, summary.cards()) if summary else (None, [])
    task = tasks.of(record)
    measure = task.measure
    figures = [Figure(**figure) for figure in run.figures()] if summary else []
    load = {f"GPU {card['index']}": card["samples"] for card in cards}
    return _render(
        "run.html",
        title=run.path.name,
        summary=summary,
        scored=scored,
        measure=measure,
        task=task,
        cards=[card_in_words(card) for card in cards],
        usage=[
            charts.chart("Devices busy, %", "step", {"busy": _series(lines, "busy", 100)}, 100),
            charts.chart("GPU utilisation by NVML, %", "seconds", load, 100),
            charts.chart("Clips a second", "step", {"rate": _series(lines, "clips_per_second")}),
        ],
        learning=[
            charts.chart(
                "Loss", "step", {"training": _series(lines, "loss"), "validation": _series(lines, "val_loss")}
            ),
            _measure_chart(measure, {"training": (lines, measure.key), "validation": (lines, f"val_{measure.key}")}),
        ],
        figures=charts.of_figures(figures),
        timelines=[charts.timeline(figure) for figure in figures if figure.kind == "timeline"],
        twins=run.twins() if summary else [],
        mistakes=run.mistakes() if summary else [],
        changed={k: v for k, v in settings.flatten(record.config).items() if v != settings.FIELDS[k].default},
        record=record,
    )


def many_runs(runs: Sequence[Run]) -> str:
    rows, logs = comparison.compare(runs), {str(run): metrics.read(run) for run in runs[:8]}
    measure = comparison.measure_of(runs)
    return _render(
        "runs.html",
        measure=measure,
        title=f"{len(runs)} runs",
        rows=rows,
        keys=[key for key in rows[0] if "." in key or key == "init"],
        runs=[(str(run), run.record().config, run.summary()) for run in runs],
        measured=comparison.measured,
        learning=[
            charts.chart("Training loss", "step", {name: _series(log, "loss") for name, log in logs.items()}),
            _measure_chart(measure, {name: (log, f"val_{measure.key}") for name, log in logs.items()}, "Validation "),
        ],
    )


def sweep(ranking: Ranking, folder: SweepFolder) -> str:
    best = ranking.results[:MOST_RESULTS]
    figures = [[f for f in result.task.figures(result.scores) if f.kind != "timeline"] for result in best]
    together = None
    if best and all(len(each) == 1 and each[0].kind == "lines" and len(each[0].series) == 1 for each in figures):
        # One curve for each recipe, as with two classes: they share a chart.
        curves = {result.name: next(iter(first.series.values())) for result, (first,) in zip(best, figures)}
        together, figures = charts.chart(figures[0][0].title, figures[0][0].x_label, curves), [[] for _ in best]
    ends = [end for result in ranking.results for end in result.standing.interval or ()] or [0, 1]
    low = max(min(ends), -1)

    def across(held: Standing) -> list[float]:
        """An interval and its score, in percent of the width that all intervals span."""
        values = sorted([held.score or 0, *(held.interval or ())])
        return [round(100 * max(value - low, 0) / (max(ends) - low or 1), 1) for value in values]

    return _render(
        "sweep.html",
        title=folder.path.name,
        ranking=ranking,
        across=across,
        together=together,
        details=[(r, r.task.scores_to_json(r.scores), charts.of_figures(own)) for r, own in zip(best, figures)],
        link=lambda run: urllib.parse.quote(run.report.relative_to(folder.path).as_posix()),
        predictions=folder.predictions.name,
    )


def _render(template: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxtd.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals |= {"shown": shown, "frame": charts, "interval_in_words": interval_in_words, "short": short}
    environment.globals |= {
        "SPLITS": SPLITS,
        "MOST_CLASSES": MOST_CLASSES,
        "confusions": _confusions,
        "counted": counted,
    }
    return environment.get_template(template).render(values)


def _measure_chart(
    measure: Measure, logs: dict[str, tuple[list[JsonObject], str]], prefix: str = ""
) -> charts.Chart | None:
    title = f"{prefix}{measure.title}"
    scale, unit, top = (100, ", %", 100) if measure.spec.endswith("%") else (1, "", None)
    series = {name: _series(lines, key, scale) for name, (lines, key) in logs.items()}
    return charts.chart(f"{title[0].upper()}{title[1:]}{unit}", "step", series, top)


def _series(lines: list[JsonObject], key: str, scale: float = 1) -> list[tuple[float, float]]:
    return [(line["step"], scale * line[key]) for line in lines if line.get(key) is not None]


def _confusions(scored: JsonObject) -> list[tuple[int, str, str]]:
    names = scored["classes"]
    cells = [
        (n, names[t], names[p]) for t, row in enumerate(scored["confusion"]) for p, n in enumerate(row) if n and t != p
    ]
    return sorted(cells, reverse=True)[:MOST_CLASSES]
