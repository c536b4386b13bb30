"""Self-contained HTML pages about one run, or several side by side."""

import base64
import functools
from collections.abc import Mapping

import jinja2
import msgspec
import numpy as np

from jaxtd import tasks
from jaxtd.annotations.metrics import Agreement
from jaxtd.config import settings
from jaxtd.errors import counted
from jaxtd.profiling import verdict
from jaxtd.profiling.history import card_in_words
from jaxtd.reports import answer_in_words, charts, comparison, drawing, methods
from jaxtd.reports.drawing import short
from jaxtd.reports.learning import SPLITS, interval_in_words, most_alike
from jaxtd.reports.summary import Summary
from jaxtd.runs import metrics
from jaxtd.runs.directory import Run
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.results import Metric

MOST_CLASSES = 24  # in a confusion matrix; past that, the commonest confusions are listed


def one_run(run: Run, summary: Summary | None) -> str:
    record = run.record()
    lines = metrics.read(run)
    scored = (summary.test or summary.val) if summary else None
    cards = summary.cards() if summary else []
    task = tasks.of(record)
    metric = task.metric
    figures = run.figures() if summary else []
    totals = [figure for figure in figures if figure.kind == "totals"]
    load = {f"GPU {card['index']}": card["samples"] for card in cards}
    return render(
        "run.html",
        title=run.path.name,
        summary=summary,
        splits=SPLITS | ({"val": "cross-validated"} if summary and summary.search else {}),
        scored=scored,
        metric=metric,
        task=task,
        cards=[card_in_words(card) for card in cards],
        usage=[
            charts.chart("Devices busy, %", "step", {"busy": _series(lines, "busy", 100)}, 100),
            charts.chart("GPU utilisation by NVML, %", "seconds", load, 100),
            charts.chart(f"{metric.batched.title()} a second", "step", {"rate": _series(lines, "clips_per_second")}),
        ],
        learning=[
            charts.chart(
                "Loss", "step", {"training": _series(lines, "loss"), "validation": _series(lines, "val_loss")}
            ),
            _metric_chart(metric, {"training": (lines, metric.key), "validation": (lines, f"val_{metric.key}")}),
        ],
        figures=charts.of_figures(figures),
        timelines=charts.timelines([figure for figure in figures if figure.kind == "timeline"]),
        totals=[
            charts.chart(f"Predicted {each.title} in each recording", each.x_label, each.series, scatter=True)
            for each in totals
        ],
        agreement=[
            (name, figure.title, len(points), Agreement.of(*np.array(points, float).T))
            for figure in totals
            for name, points in figure.series.items()
            if points
        ],
        methods=methods.of(record, task, summary, run.split()) if summary else None,
        labels=base64.b64encode(run.label_picture.read_bytes()).decode() if run.label_picture.exists() else None,
        is_mostly_right=bool(summary and summary.learning and summary.learning.is_mostly_right()),
        look_alikes=run.look_alikes() if summary else [],
        mistakes=run.mistakes() if summary else [],
        changed={k: v for k, v in settings.flatten(record.config).items() if v != settings.DEFAULTS[k]},
        record=record,
    )


def many_runs(compared: comparison.Comparison) -> str:
    metric, groups, summaries = compared
    logs = {str(run): metrics.read(run) for run in list(summaries)[:8]}
    return render(
        "runs.html",
        metric=metric,
        title=f"{len(summaries)} runs",
        groups=groups,
        runs=[(str(run), run.record().config, summary) for run, summary in summaries.items()],
        learning=[
            charts.chart("Training loss", "step", {name: _series(log, "loss") for name, log in logs.items()}),
            _metric_chart(metric, {name: (log, f"val_{metric.key}") for name, log in logs.items()}, "Validation "),
        ],
    )


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxtd.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals |= {"shown": shown, "interval_in_words": interval_in_words, "short": short}
    environment.globals |= {
        "SPLITS": SPLITS,
        "MOST_CLASSES": MOST_CLASSES,
        "confusions": _confusions,
        "counted": counted,
        "colour": drawing.colour,
        "speed": verdict,
        "words": answer_in_words,
        "most_alike": most_alike,
    }
    return environment


def _metric_chart(
    metric: Metric, logs: dict[str, tuple[list[metrics.Line], str]], prefix: str = ""
) -> charts.Chart | None:
    title = f"{prefix}{metric.title}"
    scale, unit, top = (100, ", %", 100) if metric.spec.endswith("%") else (1, "", None)
    series = {name: _series(lines, key, scale) for name, (lines, key) in logs.items()}
    return charts.chart(f"{title[0].upper()}{title[1:]}{unit}", "step", series, top)


def _series(lines: list[metrics.Line], key: str, scale: float = 1) -> list[tuple[float, float]]:
    return [(metrics.step_of(line), scale * value) for line in lines if (value := line.get(key)) is not None]


def _confusions(scored: Mapping[str, object]) -> list[tuple[int, str, str]]:
    names = msgspec.convert(scored["classes"], list[str])
    confusion = msgspec.convert(scored["confusion"], list[list[int]])
    cells = [(n, names[t], names[p]) for t, row in enumerate(confusion) for p, n in enumerate(row) if n and t != p]
    return sorted(cells, reverse=True)[:MOST_CLASSES]
