"""One layer as Keras saved it. Each of its options must be asked for, so that none is passed over."""

import math
from dataclasses import dataclass, field
from typing import TypeGuard, TypeVar

import msgspec
import numpy as np

from jaxtd.config.layers import Pair
from jaxtd.errors import JaxtdError, some

LARGEST = 1 << 20  # of any count or size
# These change no prediction of a finished model. Those that act in training are named when importing.
_NO_EFFECT = ("name", "trainable", "dtype", "batch_input_shape", "batch_shape", "seed", "dropout", "recurrent_dropout")
_NO_EFFECT_ENDINGS = ("_initializer", "_regularizer", "_constraint")
T = TypeVar("T")


@dataclass(eq=False)
class SavedLayer:
    kind: str
    config: dict[str, object]
    version: tuple[int, ...]  # of Keras
    wrapper: str | None = None  # the name of its TimeDistributed
    weights: list[list[np.ndarray]] = field(default_factory=list)  # a list for each direction
    asked: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return str(self.config.get("name", self.kind))

    @property
    def frozen(self) -> bool:
        return self.config.get("trainable") is False

    def refusal(self, why: str) -> JaxtdError:
        return JaxtdError(
            f"The layer {self.name} ({self.kind}) is not supported: {why}. See docs/keras.md for what is imported."
        )

    def get(self, option: str, default: object = None) -> object:
        self.asked.add(option)
        return default if self.config.get(option) is None else self.config[option]

    def one_of(self, option: str, *allowed: T) -> T:
        """The first is the default."""
        value = self.get(option, allowed[0])
        for each in allowed:
            if each == value:
                return each
        raise self._wrong(option, " or ".join(map(str, allowed)))

    def count(self, option: str, default: int | None = None) -> int:
        value = self.get(option, default)
        if not _is_count(value, 1):
            raise self._wrong(option, "a count")
        return value

    def pair(self, option: str, default: Pair | None = None) -> Pair:
        value = self.get(option, default)
        first, second = value if isinstance(value, list | tuple) and len(value) == 2 else (value, value)
        if not (_is_count(first, 1) and _is_count(second, 1)):
            raise self._wrong(option, "one count or two")
        return first, second

    def edges(self, option: str) -> tuple[Pair, Pair]:
        (top, bottom), (left, right) = msgspec.convert(self.get(option), list[list[object]])
        if not (_is_count(top, 0) and _is_count(bottom, 0) and _is_count(left, 0) and _is_count(right, 0)):
            raise self._wrong(option, "counts")
        return (top, bottom), (left, right)

    def number(self, option: str, default: float) -> float:
        (value,) = self.numbers(option, default)
        return value

    def numbers(self, option: str, default: float | None = None) -> tuple[float, ...]:
        value = self.get(option, default)
        value = value.get("config", value)["value"] if isinstance(value, dict) else value  # a NumPy value
        values = np.asarray(value, float)
        if not values.size or math.prod(values.shape[:-1]) != 1 or not np.isfinite(values).all():
            raise self._wrong(option, "a number, or one for each channel")
        return tuple(values.ravel().tolist())

    def skip(self, *options: str) -> None:
        self.asked.update(options)

    def check_all_asked(self) -> None:
        known = {*self.asked, *_NO_EFFECT}
        left = [key for key in self.config if key not in known and not key.endswith(_NO_EFFECT_ENDINGS)]
        if unknown := [key for key in left if self.config[key] is not None]:
            raise self.refusal(f"jaxtd does not know its option {some(unknown)}")

    def _wrong(self, option: str, wanted: str) -> JaxtdError:
        return self.refusal(f"its {option} is {str(self.config.get(option))[:80]}, not {wanted}")


def _is_count(value: object, least: int) -> TypeGuard[int]:
    return type(value) is int and least <= value <= LARGEST
