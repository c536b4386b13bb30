"""What is predicted: targets, the loss and scores. A new task is a file here, and a line in `TASKS`.

Listing and inspecting data need the tasks but not JAX, so only the functions that compute with it import it.
"""

from collections.abc import Sequence

from jaxtd.annotations.clips import Clip, class_order
from jaxtd.annotations.table import LabelType
from jaxtd.config.schema import Config
from jaxtd.errors import look_up
from jaxtd.runs.record import Record
from jaxtd.tasks.classify import Classify
from jaxtd.tasks.multilabel import Multilabel
from jaxtd.tasks.per_frame import FrameClasses, FrameLabels
from jaxtd.tasks.regress import Regress
from jaxtd.tasks.task import Task

TASKS: dict[str, type[Task]] = {"classify": Classify, "multilabel": Multilabel, "regress": Regress}
# Kinds that take another class for task.per_frame.
PER_FRAME: dict[str, type[Task]] = {"classify": FrameClasses, "multilabel": FrameLabels}


def kind(config: Config) -> type[Task]:
    return look_up("task.kind", config.task.kind, TASKS | PER_FRAME if config.task.per_frame else TASKS)


def label_type(config: Config) -> LabelType:
    task = config.task
    return kind(config).takes._replace(
        per_frame=task.per_frame, columns=task.columns, has_background=task.background is True
    )


def for_clips(config: Config, clips: Sequence[Clip], order: Sequence[str]) -> Task:
    """The task of a new run. `order` holds the names whose order the data fixes."""
    names = class_order({value.name for clip in clips for value in clip.values} - {""}, order)
    return kind(config)(config, kind(config).names_for(names, clips))


def of(record: Record) -> Task:
    return kind(record.config)(record.config, record.classes, record.learnt)
