"""A new run's record and first weights: random, then pretrained or another run's where asked."""

import dataclasses
import importlib.metadata
import platform
import statistics
import sys

import jaxtd
from jaxtd.annotations.formats.python_values import has_whole_numbers
from jaxtd.config import settings
from jaxtd.config.planning import Facts, planned
from jaxtd.data import examples, ranges
from jaxtd.data.dataset import Dataset
from jaxtd.data.sampling import ASSUMED_RATE
from jaxtd.errors import JaxtdError, some
from jaxtd.inference import network
from jaxtd.models import solved
from jaxtd.models.pretrained import published
from jaxtd.models.weights import HostWeights, in_encoder, is_frozen
from jaxtd.runs.checkpoints import Checkpoint, Progress
from jaxtd.runs.directory import Run
from jaxtd.runs.record import LabelForm, Record
from jaxtd.runtime.terminal import say
from jaxtd.training import signals
from jaxtd.training.going_on import Source
from jaxtd.training.plan import Plan


def first_checkpoint(plan: Plan, dataset: Dataset) -> tuple[Record, Checkpoint]:
    config = dataset.cache.config
    helpful = None if config.data.signals else signals.helpful(dataset)
    config = planned(config, Facts(window=dataset.cache.sampler.window, signals=helpful))
    spacing, stride = _frame_spacing(dataset)
    record = Record(
        config,
        dataset.task.names,
        dataset.preprocessing(config),
        timing=dataset.cache.timing,
        learnt=dataset.learnt(),
        absence=dataset.absence,
        label_formats=dataset.label_formats,
        saw_eight_bit=any(not example.info.levels for example in dataset.examples()),
        track_layouts=tuple(sorted({example.info.layout for example in dataset.examples()} - {""})),
        frame_spacing=spacing,
        frame_stride=stride,
        given=settings.stated(plan.config),
        preset=plan.config.preset.builtin,
        label_form=LabelForm("int64") if has_whole_numbers(plan.pairs) else LabelForm(),
        demonstration=plan.demonstration,
        init=str(plan.init.source) if plan.init else None,
        versions=versions(),
        command=tuple(sys.argv),
    )
    taken: HostWeights = {}
    if plan.init:
        record, taken = _inherit(record, plan.init, Source.of(plan.init, config, plan.is_part, plan.trust_code))
    if config.data.tracks:
        record = dataclasses.replace(record, limits=ranges.limits(config, dataset.windows, record.preprocessing))
    if config.model.is_solved:
        centres = min(len(examples.rows(dataset.splits["train"])), solved.MOST_CENTRES)
        record = dataclasses.replace(record, layout=dataclasses.replace(record.layout, centres=centres))
    if config.model.weights:
        encoder, preprocessing = published.load(config.model, network.weight_shapes(record))
        record = dataclasses.replace(record, preprocessing=preprocessing)
        taken = taken | encoder
    weights = network.model_of(record).new_weights(config.train.seed, taken) | taken
    return record, Checkpoint(Progress(), weights if plan.init else for_fold(record, weights), {})


def for_fold(record: Record, first: HostWeights) -> HostWeights:
    """Each fold's network has first weights of its own, so that their mean gains more."""
    model = record.config.model
    train = record.config.train
    if not train.leave_out:
        return first
    kept = [name for name in first if is_frozen(name, model) or (model.weights and in_encoder(name))]
    return first | network.model_of(record).new_weights(train.seed + train.leave_out, kept)


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("jax", "flax", "optax", "grain", "av")}
    return {"jaxtd": jaxtd.__version__, "python": platform.python_version(), **libraries}


def _frame_spacing(dataset: Dataset) -> tuple[float | None, float]:
    """The usual distance between the frames of a training clip: in seconds where that is known, and in frames."""
    sampler = dataset.cache.sampler
    if fps := sampler.data.fps or sampler.timing.fps:
        durations = [example.info.duration for example in dataset.splits["train"]]
        rates = [round(frames / seconds, 3) for frames, seconds, _ in durations if seconds]
        if not sampler.data.adapt:
            return 1 / fps, (sampler.data.rate or fps) / fps
        # New clips without times are most likely from the same camera or sensor.
        usual = statistics.median_low(rates) if rates else ASSUMED_RATE
        return 1 / fps if rates else None, (sampler.data.rate or usual) / fps
    seen = [(example.info, example.extent(sampler).seen) for example in dataset.splits["train"]]
    seconds = [info.seconds / count for info, count in seen if info.seconds]
    stride = statistics.median(info.length / count for info, count in seen)
    return statistics.median(seconds) if seconds else None, stride


def _inherit(record: Record, init: Run, source: Source) -> tuple[Record, HostWeights]:
    other = source.record
    same_cell = other.config.model.cell == record.config.model.cell
    layout = other.layout if same_cell else dataclasses.replace(other.layout, cell_options=())
    seeing = ["channels", "pool", *(["signals", "per_animal", "flip"] if record.config.data.tracks else [])]
    same_input = all(getattr(other.config.data, key) == getattr(record.config.data, key) for key in seeing)
    scaling = other.preprocessing if same_input else record.preprocessing
    record = dataclasses.replace(record, preprocessing=scaling, layout=layout)
    weights = source.for_classes(record)
    if source.number is not None:
        say(f"{init.source} is a blend, of which model {source.number + 1} is taken.")
    shapes = network.weight_shapes(record)
    misfits = [name for name, shape in shapes.items() if name not in weights or weights[name].shape != shape.shape]
    if encoders := list(filter(in_encoder, misfits)):
        raise JaxtdError(
            f"The encoder of {init.source} does not fit this one ({some(encoders)}). Drop the --model "
            "flags that change it."
        )
    layer = {name: name.split("/")[1] for name in shapes}
    new = {layer[name] for name in misfits}
    if record.config.model.is_solved and not same_input:
        new |= set(layer.values()) - {"encoder"}
    parts = sorted({"the cell" if part in ("forward", "backward") else part for part in new})
    say(f"Starting from {init.source}" + (f", with new weights for: {', '.join(parts)}." if new else "."))
    if other.classes != record.classes:
        kept = [] if "head" in new else [record.classes[place] for place in source.remaining(record)]
        keeping = f" What it learnt of {some(kept)} is kept." if kept else ""
        say(f"Its classes ({some(other.classes)}) are not the data's ({some(record.classes)}).{keeping}")
    return record, {name: weights[name] for name in shapes if layer[name] not in new}
