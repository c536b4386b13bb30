"""What a run keeps of the predictions that its report shows."""

from collections.abc import Sequence

from jaxtd.data.cache.frames import FrameCache
from jaxtd.data.examples import Example
from jaxtd.evaluation import mistakes
from jaxtd.evaluation.figures import figures_of
from jaxtd.evaluation.predictions import Predictions
from jaxtd.runs.directory import Run
from jaxtd.tasks.task import Task


def write_predictions(
    run: Run,
    task: Task,
    found: Predictions,
    examples: Sequence[Example],
    cache: FrameCache,
    heat: mistakes.Heatmap = lambda *_: None,
) -> None:
    run.write_figures([figure._asdict() for figure in figures_of(task, found)])
    run.write_predictions(found.table(task))
    run.write_answers(found.to_arrays())
    worst = mistakes.worth_showing(mistakes.mistakes_of(task, found))
    run.write_mistakes(mistakes.pictured(worst, examples, cache, heat))
