"""What the tasks share whose targets come from marks: a number for each name, for a clip or for each of its frames.

An unknown target is NaN, and counts in no loss and no score.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from jaxtyping import Float

from jaxtd.config import custom
from jaxtd.config.schema import Code, Config
from jaxtd.errors import JaxtdError, some
from jaxtd.runs.fileio import JsonObject
from jaxtd.runtime.terminal import shown
from jaxtd.tasks.marks import Frames, Labelled, Mark, rows_of
from jaxtd.tasks.task import Answer, Objective, Scored, Scores, Table, Task, checked_losses

if TYPE_CHECKING:
    from jax import Array

ByName = dict[str, float | None]  # a score for each label or target; None where it is undefined


@dataclass(frozen=True)
class MeanOverKnown(Objective):
    each: Callable[[Array, Array], Array]  # the loss of every output, given targets without NaN
    custom_loss: Code | None
    for_custom: Callable[[Array], Array] = lambda outputs: outputs  # puts outputs in the targets' units

    def weights(self, targets: Float[Array, "clips ... names"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        return jnp.isfinite(targets).reshape(len(targets), -1).sum(1).astype(jnp.float32)

    def losses(self, outputs: Array, targets: Float[Array, "clips ... names"]) -> Float[Array, " clips"]:
        import jax.numpy as jnp

        if self.custom_loss:
            return checked_losses(custom.resolve(self.custom_loss)(self.for_custom(outputs), targets), len(targets))
        known = jnp.where(jnp.isfinite(targets), self.each(outputs, jnp.nan_to_num(targets)), 0)
        return known.reshape(len(targets), -1).sum(1) / jnp.maximum(self.weights(targets), 1)


class Marked(Task[Scores, Answer]):
    unmarked: ClassVar[float]  # the target that no mark speaks of

    @classmethod
    def names_in(
        cls, config: Config, clips: Sequence[Labelled], order: Callable[[set[str]], list[str]]
    ) -> tuple[str, ...]:
        names = order({mark.name for clip in clips for mark in clip.marks} - {""})
        if not names:
            raise JaxtdError("No clip has a label. Name the list's columns to predict: --task.targets NAME,NAME.")
        return tuple(names)

    @property
    def outputs(self) -> int:
        return len(self.names)

    def targets(self, clips: Sequence[Labelled]) -> Float[np.ndarray, "clips names"]:
        whole = Frames(np.zeros(1, int), None)
        return np.concatenate(
            [self.painted([mark._replace(start=None, end=None) for mark in clip.marks], whole) for clip in clips]
        )

    def frame_targets(self, clip: Labelled, frames: Frames) -> Float[np.ndarray, "frames names"]:
        return self.painted(clip.marks, frames)

    def painted(self, marks: Sequence[Mark], frames: Frames) -> np.ndarray:
        column = {name: place for place, name in enumerate(self.names)}
        if unknown := sorted({mark.name for mark in marks} - column.keys() - {""}):
            raise JaxtdError(f"The run does not know {some(unknown)}. It predicts {some(self.names, 10)}.")
        targets = np.full((len(frames.numbers), len(column)), self.unmarked, np.float32)
        for mark in sorted(marks, key=lambda mark: not np.isnan(mark.value)):  # what is known wins
            targets[frames.within(mark), column.get(mark.name, slice(None))] = mark.value
        return targets

    def check_splits(self, targets: Mapping[str, np.ndarray]) -> list[str]:
        if unknown := [name for name, known in zip(self.names, np.isfinite(targets["train"]).any(0)) if not known]:
            raise JaxtdError(f"No training clip has a value for {some(unknown)}. Leave it out of --task.targets.")
        if len(targets["val"]) and not np.isfinite(targets["val"]).any():
            raise JaxtdError("No validation clip has a known target. Label some, or set --data.val_share 0.")
        return []

    def scores_to_json(self, scores: Scores) -> JsonObject:
        return {f.name: getattr(scores, f.name) for f in dataclasses.fields(scores) if f.repr}  # type: ignore[arg-type]

    def worst(self, errors: Float[np.ndarray, " rows"], scored: Sequence[Scored]) -> list[tuple[int, int, int | None]]:
        """Clips by their error, each with its worst row and, if that is a frame, its place in the clip.

        Frames are judged with their neighbours, so that an event's edge that is a frame off does not come first.
        """
        found, start = [], 0
        for clip, (_, frames, _) in enumerate(scored):
            own = errors[start : start + (len(frames.numbers) if frames else 1)]
            lasting = own * np.convolve(own, np.ones(9))[4:-4]
            place = int(lasting.argmax())
            found.append((-lasting[place], clip, start + place, place if frames else None))
            start += len(own)
        return [each[1:] for each in sorted(found)]

    def table(self, scored: Sequence[Scored], targets: np.ndarray, predicted: np.ndarray, title: str) -> Table:
        """A row for each clip or frame. `title` makes the header of a prediction from its name."""
        header = ["path", "frame", "time"] if self.per_frame else ["path"]
        table: Table = [
            [*header, *(f"true({n})" if n in header else n for n in self.names), *map(title.format, self.names)]
        ]
        for (path, frames, original), rows in zip(scored, rows_of(scored)):
            true, said = targets[rows], predicted[rows]
            if frames and original:  # as `predict` does, a frame that was not seen takes the last answer
                said = said[frames.numbers.searchsorted(original.frames.numbers, "right") - 1]
                frames, true = original
            places = frames.places() if frames else [()]
            table += ([path, *place, *map(_cell, [*a, *b])] for place, a, b in zip(places, true, said))
        return table


def _cell(value: object) -> object:
    if isinstance(value, np.floating):
        return "" if np.isnan(value) else float(f"{value:.7g}")
    return value


def mean_of_known(values: Mapping[str, float | None]) -> float | None:
    known = [value for value in values.values() if value is not None]
    return float(np.mean(known)) if known else None


def by_name_in_words(title: str, columns: Mapping[str, Mapping[str, float | None]]) -> str:
    names = list(next(iter(columns.values())))
    width = max(map(len, [title, *names]))
    rows = [
        (title, *columns),
        *((name, *(shown(column[name], ".4g") for column in columns.values())) for name in names),
    ]
    return "\n".join(f"{name:{width}}" + "".join(f"{cell:>11}" for cell in cells) for name, *cells in rows)
