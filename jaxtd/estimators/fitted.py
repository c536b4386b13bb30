"""All that a fitted estimator holds. It is in memory, so it needs no folder and can be pickled."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import jax
import pandas as pd

from jaxtd import tasks, transforms
from jaxtd.config import custom, planning
from jaxtd.config.definitions import Unstorable
from jaxtd.errors import JaxtdError
from jaxtd.estimators import tables
from jaxtd.estimators.inputs import BadArgument, frame_shape
from jaxtd.estimators.labels import Answers
from jaxtd.evaluation.predictions import Predictions
from jaxtd.inference import network
from jaxtd.inference.network import Network
from jaxtd.media import crops
from jaxtd.media.timeline import Media
from jaxtd.models.weights import HostWeights
from jaxtd.runs import checkpoints, sharing
from jaxtd.runs.checkpoints import Checkpoint
from jaxtd.runs.directory import ANSWERS, OUT_OF_FOLD, Run, code_name
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import warn
from jaxtd.transforms import stream


@dataclass(frozen=True)
class Code:
    """What one setting names of the user's own."""

    name: str
    source: str | None = None
    reason: str = ""  # why there is no source
    live: custom.UsersCode | None = None  # It serves where there is none.

    def reference(self) -> str:
        if self.source is None:
            assert self.live
            return custom.name_of(self.live)
        # With the comment it is other source than the live object's, whose globals may have changed since.
        return custom.defined_by(f"# As it was stored.\n{self.source}", self.name)


@dataclass
class Fitted:
    record: Record
    checkpoint: Checkpoint
    code: dict[str, Code]  # by setting
    files: dict[str, bytes]  # of its file, but for the weights and the code
    held_out: pd.DataFrame
    labels: pd.DataFrame
    summary: dict[str, object] | None
    without_crop: str = ""  # why it cannot answer for whole frames
    devices: int | None = None
    _network: Network | None = field(default=None, repr=False)

    @classmethod
    def of(cls, run: Run, trust_code: bool, places: Mapping[str, int], is_own: bool) -> "Fitted":
        """`places` are those of the clips in X. A run that `is_own` has been trained by this process."""
        stored = run.record()
        record = stored if is_own else run.trusted_record(trust_code)
        startup.start()
        checkpoint = checkpoints.load(run.checkpoints, run.reported_checkpoint(), only=record.step)
        network.check_weights(record, checkpoint.weights, run)
        record = record.at_step(checkpoint.progress.step)
        files = sharing.files_of(run, stored.at_step(checkpoint.progress.step))
        code = _code_of(record, checkpoint.weights)
        answers = Answers(tasks.of(record), record.label_form)
        labels = run.labels()
        held_out = pd.DataFrame()
        if name := next(filter(run.has_answers, (OUT_OF_FOLD, ANSWERS)), None):
            groups = {row.path: row.group for row in labels}
            held_out = tables.held_out(Predictions.stored(run, name), answers, groups, places)
        fitted = cls(record, checkpoint, code, files, held_out, tables.labels(labels, answers), run.summary())
        try:
            fitted.record = record.with_config(network.with_crop(record.config, run))
        except JaxtdError as error:
            fitted.without_crop = str(error)
        return fitted

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name not in ("_network", "answers")}

    @functools.cached_property
    def answers(self) -> Answers:
        return Answers(tasks.of(self.record), self.record.label_form)

    def network_for(self, clips: Sequence[Media]) -> Network:
        if self.without_crop and not all(crops.box_in(clip.name) for clip in clips):
            raise JaxtdError(self.without_crop)
        for clip in clips if self.record.array_shape else ():
            if (shape := frame_shape(clip)) not in (None, self.record.array_shape):
                raise BadArgument(
                    f"{clip.name} has readings of the shape {shape}, but the model learnt from "
                    f"{self.record.array_shape}. Give the same channels, in the same order, with time first."
                )
        if self._network is None:
            self._network = Network(self._with_its_code(), self.checkpoint.weights, startup.start()[: self.devices])
        return self._network

    def _with_its_code(self) -> Record:
        references = {key: code.reference() for key, code in self.code.items() if _is_of_model(key)}
        return self.record.with_config(planning.with_settled(self.record.config, references))

    def to_files(self) -> dict[str, bytes]:
        if any(code.live for code in self.code.values()):  # A worker of n_jobs has no source, but this process may.
            again = _code_of(self._with_its_code(), self.checkpoint.weights)
            self.code |= {key: code for key, code in again.items() if _is_of_model(key)}
        files = self.files | checkpoints.as_files(self.checkpoint)
        for key, code in self.code.items():
            if code.source is not None:
                files[code_name(key)] = code.source.encode()
            elif _is_of_model(key):
                raise JaxtdError(f"The model cannot be saved, since {code.name} ({key}) cannot be: {code.reason}.")
            else:
                warn(f"{key} is not in the file, and predicting does not need it. It cannot be stored: {code.reason}.")
        return files


def _is_of_model(key: str) -> bool:
    return key.startswith("model.")


def _code_of(record: Record, weights: HostWeights) -> dict[str, Code]:
    """A package's code is left out, since its name is enough."""
    by_setting = {}
    metrics = (record.config.train.metrics or {}).values()
    named = custom.used(record.config) | {f"train.metrics.{place}": str(each) for place, each in enumerate(metrics)}
    for key, reference in named.items():
        name = reference.rpartition(":")[2]
        try:
            if (source := custom.source_of(reference)) is None:
                continue
            if _is_of_model(key):
                _check_source(record, weights, key, Code(name, source))
            by_setting[key] = Code(name, source)
        except Unstorable as reason:
            by_setting[key] = Code(name, None, str(reason), custom.resolve(reference) if _is_of_model(key) else None)
    return by_setting


def _check_source(record: Record, weights: HostWeights, key: str, code: Code) -> None:
    """A class may depend on what no source shows, such as an attribute that was set later."""
    expected = _program(record, weights)
    with contextlib.suppress(Exception):  # Whatever the user's code raises, it is not the same model.
        if (
            _program(record.with_config(planning.with_settled(record.config, {key: code.reference()})), weights)
            == expected
        ):
            return
    raise Unstorable("its source alone gives another model; let it depend only on what its definition shows")


def _program(record: Record, weights: HostWeights) -> str:
    frames = stream.blank(transforms.of(record.config), 1, record.window)
    mask = jax.ShapeDtypeStruct((1, record.window), bool)
    return jax.jit(network.whole_model(record).run).lower(weights, frames, mask).as_text()
