"""`media/resize.py` in ONNX, for frames of any size: Pillow's arithmetic, with each of its roundings.

ONNX's own Resize rounds elsewhere, and a model of small differences between frames notices that.
"""

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from jaxtd.config.schema import DataConfig
from jaxtd.interop.onnx.graph import Graph, Value
from jaxtd.media.resize import RECIPROCAL_BITS

_WEIGHT_BITS = 22  # of Pillow's fixed-point numbers
_ROWS = 2
_COLUMNS = 3


@dataclass(frozen=True)
class Term:
    """A value of the graph in float64, which holds all these whole numbers exactly."""

    graph: Graph
    value: Value

    def apply(self, operator: str, *others: "Term | float | np.ndarray", **attributes: object) -> "Term":
        """Numbers become float64. Arrays keep their type, as for axes."""
        inputs = (
            other.value if isinstance(other, Term) else other if isinstance(other, np.ndarray) else np.float64(other)
            for other in others
        )
        return Term(self.graph, self.graph.add(operator, self.value, *inputs, **attributes))

    def __add__(self, other: "Term | float") -> "Term":
        return self.apply("Add", other)

    def __sub__(self, other: "Term | float") -> "Term":
        return self.apply("Sub", other)

    def __mul__(self, other: "Term | float") -> "Term":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Term | float") -> "Term":
        return self.apply("Div", other)

    def __floordiv__(self, other: "Term | float") -> "Term":
        """Of what is not negative."""
        return (self / other).cast(TensorProto.INT64).cast()

    def cast(self, kind: int = TensorProto.DOUBLE) -> "Term":
        return self.apply("Cast", to=kind)

    def constant(self, number: float) -> "Term":
        return Term(self.graph, np.array(number, np.float64))

    def side(self, axis: int) -> "Term":
        return self.apply("Shape").apply("Gather", np.array(axis)).cast()

    def counting(self) -> "Term":
        """0, 1, ... up to before it."""
        return self.constant(0).apply("Range", self, 1)

    def with_axes(self, *axes: int) -> "Term":
        return self.apply("Unsqueeze", np.array(axes))

    def whole_numbers(self, *numbers: "Term | float") -> "Term":
        first, *others = ((n if isinstance(n, Term) else self.constant(n)).with_axes(0) for n in numbers)
        return first.apply("Concat", *others, axis=0).cast(TensorProto.INT64)


def resized(data: DataConfig, graph: Graph, values: Value) -> Value:
    """From uint8 `[batch, time, any height, any width, 3]` to float32 at `data.shape`."""
    frames = Term(graph, values).cast(TensorProto.FLOAT)
    height, width = frames.side(_ROWS), frames.side(_COLUMNS)
    rows, columns = map(frames.constant, data.shape)
    if data.resize == "stretch":
        return _scaled(frames, rows, columns).value
    if data.resize == "letterbox":
        scale = (rows / height).apply("Min", columns / width)
        inner = _at_least_one(height * scale), _at_least_one(width * scale)
        top, left = (rows - inner[0]) // 2, (columns - inner[1]) // 2
        pads = frames.whole_numbers(0, 0, top, left, 0, 0, 0, rows - inner[0] - top, columns - inner[1] - left, 0)
        return _scaled(frames, *inner).apply("Pad", pads).value
    is_wide = (height * columns).apply("LessOrEqual", width * rows)
    wide = _with_margin(height, width, *data.shape)
    tall = _with_margin(width, height, *data.shape[::-1])[::-1]
    kept = [is_wide.apply("Where", *sides) for sides in zip(wide, tall)]
    scale = (kept[0] / height).apply("Max", kept[1] / width)
    inner = _at_least_one(kept[0] / scale), _at_least_one(kept[1] / scale)
    frames = _scaled(_cut(frames, (height - inner[0]) // 2, (width - inner[1]) // 2, *inner), *kept)
    return _cut(frames, (kept[0] - rows + 1) // 2, (kept[1] - columns + 1) // 2, rows, columns).value


def _at_least_one(side: Term) -> Term:
    return side.apply("Round").apply("Max", 1)


def _with_margin(tight: Term, loose: Term, tight_crop: int, loose_crop: int) -> tuple[Term, Term]:
    kept = tight.apply("Max", tight_crop).apply("Min", round(tight_crop * 8 / 7))
    return kept, (kept * loose / tight).apply("Round").apply("Min", kept * (4 * loose_crop) // (3 * tight_crop))


def _cut(frames: Term, top: Term, left: Term, rows: Term, columns: Term) -> Term:
    starts = frames.whole_numbers(top, left)
    ends = frames.whole_numbers(top + rows, left + columns)
    return frames.apply("Slice", starts, ends, np.array([_ROWS, _COLUMNS]))


def _scaled(frames: Term, rows: Term, columns: Term) -> Term:
    """Whole blocks of pixels are averaged first. A triangular filter does the rest, one axis after the other."""
    height, width = frames.side(_ROWS), frames.side(_COLUMNS)
    down = (height // rows).apply("Max", 1)
    across = (width // columns).apply("Max", 1)
    sums, tall = _block_sums(frames, _ROWS, down)
    sums, wide = _block_sums(sums, _COLUMNS, across)
    sums = sums.cast()
    counts = tall.with_axes(1, 2) * wide.with_axes(1)
    means = (sums + counts // 2) * (counts.constant(2**RECIPROCAL_BITS) // counts) // 2**RECIPROCAL_BITS
    # With the channels first, each pass is one product.
    means = means.apply("Transpose", perm=(0, 1, 4, 2, 3))
    vertical = _weights(height / down, means.side(3), rows)
    horizontal = _weights(width / across, means.side(4), columns).apply("Transpose")
    is_down_first = (means.side(3) - rows).apply("Greater", ((means.side(4) - columns) * 2).apply("Max", 0))
    means = is_down_first.apply(
        "Where",
        _rounded(_rounded(vertical.apply("MatMul", means)).apply("MatMul", horizontal)),
        _rounded(vertical.apply("MatMul", _rounded(means.apply("MatMul", horizontal)))),
    )
    return means.cast(TensorProto.FLOAT).apply("Transpose", perm=(0, 1, 3, 4, 2))


def _block_sums(frames: Term, axis: int, block: Term) -> tuple[Term, Term]:
    """Along one axis; and how many pixels each block has, since the last may be short."""
    sides = [frames.side(each) for each in range(5)]
    count = (sides[axis] + block - 1) // block
    pads = frames.whole_numbers(*[0] * (5 + axis), count * block - sides[axis], *[0] * (4 - axis))
    blocks = frames.apply("Pad", pads).apply(
        "Reshape", frames.whole_numbers(*sides[:axis], count, block, *sides[axis + 1 :])
    )
    sizes = (sides[axis] - count.counting() * block).apply("Min", block)
    return blocks.apply("ReduceSum", np.array([axis + 1]), keepdims=0), sizes


def _weights(extent: Term, old: Term, new: Term) -> Term:
    """`[new, old]`, in fixed point. The picture spans `extent` of the `old` pixels, which Pillow holds in float32."""
    scale = extent.cast(TensorProto.FLOAT).cast() / new
    distance = (old.counting() - ((new.counting() + 0.5) * scale).with_axes(1) + 0.5).apply("Abs")
    weights = (scale.constant(1) - distance / scale.apply("Max", 1)).apply("Max", 0)
    return (weights / weights.apply("ReduceSum", np.array([1])) * 2**_WEIGHT_BITS + 0.5) // 1


def _rounded(sums: Term) -> Term:
    return (sums + 2 ** (_WEIGHT_BITS - 1)) // 2**_WEIGHT_BITS
