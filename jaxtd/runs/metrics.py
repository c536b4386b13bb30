"""`metrics.jsonl` and the TensorBoard events beside it."""

import json
import struct
import time
from collections.abc import Callable
from pathlib import Path

from jaxtd.errors import writing
from jaxtd.runs import fileio
from jaxtd.runs.directory import Run

Line = dict[str, float | None]  # "step", and the numbers of that step by name; None where one is not finite


def read(run: Run) -> list[Line]:
    """The logged lines. A kill may have torn the last."""
    path = run.metrics
    lines = []
    for text in path.read_bytes().splitlines() if path.exists() else []:
        try:
            lines.append(json.loads(text))
        except ValueError:
            continue
    return [line for line in lines if isinstance(line, dict) and isinstance(line.get("step"), int)]


def step_of(line: Line) -> int:
    return int(line["step"] or 0)


class MetricsLog:
    """Continues after `step`, forgetting later lines: those steps are about to be taken again.

    `then` gets each line once it is written, as it would be read back.
    """

    def __init__(self, run: Run, step: int, then: Callable[[Line], object] = lambda line: None) -> None:
        self._path = run.metrics
        self._then = then
        kept = [line for line in read(run) if step_of(line) <= step]
        fileio.write_whole(self._path, "".join(fileio.to_json(line) + "\n" for line in kept))
        self._events = run.tensorboard / f"events.out.tfevents.{int(time.time())}.{step}"
        self._append(
            self._events,
            _event(file_version="brain.Event:2") + _event(step=step + 1, session_log={"status": "START"}),
        )

    def write(self, step: int, **values: float | None) -> None:
        line = fileio.to_json({"step": step, **values})
        self._append(self._path, f"{line}\n".encode())
        self._then(json.loads(line))
        scalars = [{"tag": tag, "simple_value": value} for tag, value in values.items() if value is not None]
        self._append(self._events, _event(step=step, summary={"value": scalars}))

    def _append(self, path: Path, content: bytes) -> None:
        with writing(path, "move the run"):
            path.parent.mkdir(exist_ok=True)
            with open(path, "ab") as file:
                file.write(content)


def _event(**fields: object) -> bytes:
    """One TFRecord, written directly so that a failure reaches the run and not a background thread."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    body = Event(wall_time=time.time(), **fields).SerializeToString()
    return b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (struct.pack("<Q", len(body)), body))
