"""Reading the program that XLA made for a GPU, as `Compiled.as_text()` gives it."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

# These only name or await memory that another instruction fills.
_NO_KERNEL = re.compile("parameter|constant|bitcast|tuple|get-tuple-element|.*-done")
_COMPUTATION = re.compile(r"^(ENTRY )?%(\S+) .*\{\n((?:  .*\n)*)\}", re.MULTILINE)
_INSTRUCTION = re.compile(r"%(?P<name>\S+) = (?P<shape>.+?) (?P<kind>[a-z-]+)\((?P<operands>[^)]*)\)(?P<rest>.*)")


class Shape(NamedTuple):
    dtype: str  # XLA's name, such as bf16
    elements: int

    @property
    def bytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return self.elements * (int(bits[0]) if bits else 8) // 8


class Kernel(NamedTuple):
    kind: str  # XLA's operation, or the library's function
    reads: list[Shape]
    writes: list[Shape]
    runs: int

    @property
    def is_cudnn_convolution(self) -> bool:
        return self.kind.startswith("__cudnn$conv")

    @property
    def moved_bytes(self) -> int:
        """As if nothing stayed in a cache, and all of each operand were read."""
        return self.runs * sum(shape.bytes for shape in self.reads + self.writes)


def kernels(text: str) -> list[Kernel]:
    """Those that one call of the program launches."""
    bodies = {"ENTRY" if entry else name: body for entry, name, body in _COMPUTATION.findall(text)}

    def launched(computation: str, runs: int) -> Iterator[Kernel]:
        results: dict[str, list[Shape]] = {}
        for instruction in _INSTRUCTION.finditer(bodies[computation]):
            name, shape, kind, operands, rest = instruction.groups()
            results[name] = _shapes(shape)
            if kind in ("while", "call"):
                inner = re.findall(r"(?:body|to_apply)=%([^\s,]+)", rest)
                trips = re.findall(r'count":{"n":"(\d+)', rest)
                yield from launched(inner[0], runs * math.prod(map(int, trips)))
            elif not _NO_KERNEL.fullmatch(kind):
                reads = [part for operand in re.findall(r"%([^\s,]+)", operands) for part in results[operand]]
                function = re.search('custom_call_target="(.*?)"', rest)
                yield Kernel(function[1] if function else kind, reads, results[name], runs)

    return list(launched("ENTRY", 1))


def _shapes(text: str) -> list[Shape]:
    arrays = re.findall(r"(\w+)\[([\d,]*)\]", text)
    return [Shape(dtype, math.prod(map(int, re.findall(r"\d+", sides)))) for dtype, sides in arrays]
