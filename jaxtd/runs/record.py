"""`config.json`: all that is needed to build a run's model and feed it again."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from jaxtd.config import ensembles, planning, settings
from jaxtd.config.architecture import Layout, Preprocessing, Timing
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config
from jaxtd.config.settings import Settings
from jaxtd.runs import migration

FORMAT = 1  # of the files that have none of their own
RECORD_FORMAT = 3
Learnt = Mapping[str, Sequence[int | float]]  # A number of frames stays whole when it is read.


@dataclass(frozen=True)
class Member:
    """What one model of an ensemble has of its own, beside its settings."""

    preprocessing: Preprocessing
    layout: Layout
    learnt: Learnt
    encoder: int  # the first member that has the same frozen encoder, which alone keeps its weights


@dataclass(frozen=True)
class Absence:
    """What training showed of frames with a fault, by the fault's name. Under any other fault, time is unknown."""

    ordinary: tuple[str, ...] = ()  # the model answers as it does anywhere
    classes: Mapping[str, str] = field(default_factory=dict)  # the fault is that class


@dataclass(frozen=True)
class LabelForm:
    """How an estimator was given its labels, which is how it gives them back."""

    dtype: str = "str"
    has_columns: bool = False  # y had one for each label or target
    spellings: Mapping[str, str] = field(default_factory=dict)  # by name, where y had another form of Unicode
    is_from_estimator: bool = False  # `Predictor` then gives them so too, and otherwise as text


@dataclass(frozen=True)
class Limit:
    """The range that training showed of a quantity of tracks, such as the size of a sensor's readings."""

    name: str
    low: float
    high: float
    leeway: float  # the factor by which a recording may lie outside it


@dataclass(frozen=True)
class Record:
    config: Config
    classes: tuple[str, ...]
    preprocessing: Preprocessing = Preprocessing()
    layout: Layout = Layout()
    frame_spacing: float | None = None  # seconds between the frames that training saw
    frame_stride: float = 1.0  # the same in frames, for clips without timestamps
    timing: Timing = Timing()
    learnt: Learnt = field(default_factory=dict)  # by the task: scales, or thresholds
    tuned: Mapping[str, Learnt] = field(default_factory=dict)  # what was chosen for each checkpoint, by its step
    tuned_on: str | None = None  # the split that chose those
    given: Mapping[str, object] = field(default_factory=dict)  # the user's settings, as the run was first given them
    preset: str | None = None  # jaxtd's own, from which the other settings came
    members: tuple[Member, ...] = ()  # of model.ensemble
    absence: Absence | None = None  # None where the run did not record it
    limits: tuple[Limit, ...] = ()
    track_layouts: tuple[str, ...] = ()  # the titles of those that its tracks were read from
    saw_eight_bit: bool | None = None  # among its pictures; None where the run did not record it
    step: int | None = None  # of its one checkpoint, for a model that was stored whole
    label_form: LabelForm = LabelForm()
    label_formats: tuple[str, ...] = ()  # the titles of those that its labels were read from, plain lists aside
    array_shape: tuple[int, ...] | None = None  # of a frame of the tracks, if an estimator had all as such arrays
    narrow_on_cpu: bool = True  # Otherwise `train.precision auto` is float32 there.
    demonstration: bool = False
    init: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    command: tuple[str, ...] = ()

    @property
    def window(self) -> int:
        """The frames that the model takes at once."""
        return self.timing.window or self.config.data.frames

    @property
    def timing_for_new_clips(self) -> Timing:
        """A run with an answer for each frame sees them at training's rate, even if training fixed none."""
        has_rate = self.config.data.fps or self.timing.fps
        if self.config.task.per_frame and self.frame_spacing and not has_rate:
            return dataclasses.replace(self.timing, fps=1 / self.frame_spacing)
        return self.timing

    def of_members(self) -> list["Record"]:
        pairs = zip(ensembles.members(self.config), self.members, strict=True)
        shared = functools.partial(Record, classes=self.classes, timing=self.timing, narrow_on_cpu=self.narrow_on_cpu)
        return [shared(c, preprocessing=m.preprocessing, layout=m.layout, learnt=m.learnt) for c, m in pairs]

    def models(self) -> list["Record"]:
        """An ensemble's, or else itself."""
        return self.of_members() or [self]

    def leading(self) -> tuple[int, "Record"]:
        """An ensemble's first network and its number, or without one, its first solved head. Otherwise itself."""
        members = [dataclasses.replace(each, given=self.given) for each in self.models()]
        return min(enumerate(members), key=lambda pair: pair[1].config.model.is_solved)

    def at_step(self, step: int) -> "Record":
        """With the thresholds that were chosen for that checkpoint."""
        return dataclasses.replace(self, learnt={**self.learnt, **self.tuned.get(str(step), {})})

    def with_config(self, config: Config) -> "Record":
        return dataclasses.replace(self, config=config)

    @property
    def counts_frames(self) -> bool:
        """Whether it chose every n-th frame of recordings whose rate nobody gave."""
        return self.config.data.adapt and self.frame_spacing is None

    def with_given(self, given: Settings) -> "Record":
        """With the user's settings for new clips. A rate that is given only now does not change the frames seen."""
        rate = settings.to_config(given).data.rate
        if rate and self.counts_frames:
            given = {"data.fps": rate / self.frame_stride, **given}
        return self.with_config(planning.with_given(self.config, given))

    def with_settled(self, values: Settings) -> "Record":
        """With values that jaxtd has worked out, such as a blend's temperature."""
        return self.with_config(planning.with_settled(self.config, values))

    def to_json(self) -> dict[str, object]:
        fields = {f.name: getattr(self, f.name) for f in dataclasses.fields(self)}
        fields["config"] = settings.to_json(self.config)
        return {"format": RECORD_FORMAT, **msgspec.to_builtins(fields)}

    @classmethod
    def from_json(cls, stored: Mapping[str, object]) -> "Record":
        """Of any format."""
        stored = migration.migrated(stored)
        kinds = {f.name: f.type for f in dataclasses.fields(cls) if f.name in stored and f.name != "config"}
        fields = {name: msgspec.convert(stored[name], kind) for name, kind in kinds.items()}
        fields["given"] = settings.converted(fields["given"])
        sections = msgspec.convert(stored["config"], dict[str, dict[str, object]])
        return cls(validate(settings.from_json(sections)), **fields)
