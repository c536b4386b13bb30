"""Starting a side of the benchmark in a fresh process, and reading its answers."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# Fresh pages for each step would cost the peers time, so glibc keeps what they free. jaxtd gets no such help.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
PEERS = ("torch", "torch_encoder", "keras", "runtime")


class Side:
    def __init__(
        self, python: str, side: str, function: str, cache: Path, keep: bool = True, **arguments: object
    ) -> None:
        print(f"{side} {function} {arguments}", file=sys.stderr, flush=True)
        variables = {"JAXTD_CACHE": str(cache), "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor")}
        variables |= {"BENCHMARK_STARTED": str(time.time()), "JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
        variables |= {"PYTHONPATH": str(Path(__file__).parents[2])}  # The peers use jaxtd's Loader and watch.
        variables |= KEEP_MEMORY if side in PEERS and keep else {}
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name(f"{side}_side.py"), function, json.dumps(arguments)],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )

    def result(self) -> object:
        """What the function returns, once the process has ended."""
        printed = self._process.communicate()[0]
        return self._parse(None if self._process.returncode else printed.splitlines()[-1])

    def ask(self, **question: str) -> list[float]:
        """The answer of a function that is in `take_turns`."""
        print(json.dumps(question), file=self._process.stdin, flush=True)
        return self._parse(self._process.stdout.readline())

    def _parse(self, line: str | None) -> object:
        if not line:
            self._errors.seek(0)
            sys.exit(self._errors.read())
        return json.loads(line)
