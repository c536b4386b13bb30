"""Check jaxtd on a GPU machine, from a clone. It needs neither jaxtd installed nor a network.

It needs JAX with CUDA, and the packages that --packages lists. PyTorch is optional, for the comparison.

A part that fails, crashes or hangs does not stop the others. After each, gpu_check.json and gpu_check.md are written
anew. Parts that do not fit into --minutes are left out, and --only runs them later.
--dry-run takes the same steps on the CPU with a tiny model; what only a GPU can show reads "n/a".
"""

import argparse
import contextlib
import functools
import importlib.metadata
import importlib.util
import json
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TINY = {"data.size": 32, "model.width": 1 / 32, "model.freeze": 4, "train.batch_size": 4}
FROZEN = ("resnet18", "dinov2_small", "mobilenetv3_large", "resnet50", "vit_base", "vgg16", "vgg16_bn")
REHEARSED = FROZEN[:2]  # one of each family
LEAST_SECONDS = 20  # that must be left for a process to be asked anything
Json = dict[str, object]  # what a measurement's process printed


class Row(NamedTuple):
    measured: str
    target: str = ""
    passed: bool | None = None


class Failed(Exception):
    """A measurement's process gave no result."""


class OutOfTime(Exception):
    """The check's minutes are used up."""


class Worker:
    """A process that runs one measurement after another, since starting JAX on a card takes long."""

    def __init__(self, python: str, script: str, variables: dict[str, str]) -> None:
        self._errors = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, ROOT / "scripts/benchmarks" / script],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
        )

    def ask(self, function: str, arguments: Json, seconds: float) -> Json:
        """After an answer with an "error", the process has ended."""
        started = time.monotonic()
        watchdog = threading.Timer(seconds, self._process.kill)
        watchdog.daemon = True
        watchdog.start()
        with contextlib.suppress(BrokenPipeError):  # It has ended already, and its errors say why.
            os.write(self._process.stdin.fileno(), f"{json.dumps([function, arguments])}\n".encode())
        answer = self._process.stdout.readline()
        code = None if answer else self._process.wait()
        watchdog.cancel()
        if answer:
            return json.loads(answer)
        if time.monotonic() - started >= seconds:
            return {"error": f"no result within {seconds:.0f} s"}
        self._errors.seek(0)
        errors = self._errors.read().strip()
        last_line = errors.rpartition("\n")[2]
        return {"error": f"exit code {code}. {last_line}", "stderr": errors[-6000:]}

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


class Check:
    """A public method for each part. The most wanted figures come first, in case the time runs out."""

    def __init__(self, dry: bool, torch: str | None, scratch: Path, timeout: float, minutes: float) -> None:
        self.dry = dry
        self.torch = torch
        self.scratch = scratch
        self.timeout = timeout
        self.deadline = time.monotonic() + 60 * minutes
        self.results: dict[str, Json] = {}
        self.workers: dict[str, Worker] = {}
        self.settings: Json = {"devices.count": 1, "data.path": str(scratch / "clips.npz"), "train.batch_size": 16}
        self.settings |= TINY if dry else {}

    def machine(self) -> Row:
        facts = self._machine()
        kinds = facts["devices"]
        words = [f"{len(kinds)} × {kinds[0]}", f"driver {facts['driver'] or 'n/a'}", f"JAX {facts['packages']['jax']}"]
        return Row(", ".join(words + facts["problems"]), "a GPU", self._on_gpu(facts["platform"] == "gpu"))

    def step(self) -> Row:
        step = self._step()
        agreement = self._against_float32(step)
        words = f"{1000 * step['queued']:.1f} ms for {self.settings['train.batch_size']} clips in {step['precision']}"
        words += f", {_busy(step['busy'])}, {agreement.measured}"
        types = step["convolutions"]
        if types:
            words += f", {step['moved_bytes'] / 2**20:,.0f} MiB moved, {len(types)} convolutions in cuDNN"
        short = {"float16": "f16", "bfloat16": "bf16"}.get(step["precision"], "f32")
        passed = agreement.passed and (self.dry or types == [short] * 38)
        return Row(words, f"{agreement.target}; 38 in cuDNN, in that type", passed)

    def busy(self) -> Row:
        return self._busy_run("run", {})

    def nvml(self) -> Row:
        summary = self._run("run", {})
        samples = [load for _, load in summary["gpus"]["cards"][0]["samples"]] if summary["gpus"] else []
        if len(samples) < 10:
            return Row("no samples")
        load = statistics.fmean(samples[len(samples) // 10 : -len(samples) // 10])
        busy = summary["verdict"]["busy"]
        return Row(f"NVML {load:.1f}%, the clock {busy:.1%}", "within 5 points", abs(load - 100 * busy) <= 5)

    def search(self) -> Row:
        return self._against_cpu("search", None, self._clips() | {"data.rate": 10, "data.folds": 2})

    def tracks(self) -> Row:
        return self._against_cpu("tracks", "tracks", self._tracks())

    def tcn(self) -> Row:
        return self._against_cpu("tcn", "tracks", self._tracks() | {"model.cell": "tcn"})

    def pytorch(self) -> Row:
        return self._against_pytorch("autocast")

    def watch(self) -> Row:
        if not self.torch:
            return Row("no PyTorch; give --torch")
        on_card, on_cpu = (
            self._call(f"watch on {device}", "watched", {"device": device}, "torch")
            for device in ("cpu" if self.dry else "cuda", "cpu")
        )
        words = ", ".join(f"{verdict['bound']} at {_busy(verdict['busy'])}" for verdict in on_card.values())
        words += f"; on the CPU, {', '.join(verdict['bound'] for verdict in on_cpu.values())}"
        bounds = [verdict["bound"] for verdicts in (on_card, on_cpu) for verdict in verdicts.values()]
        return Row(words, "input, then compute", bounds == ["input", "compute"] * 2)

    def bfloat16(self) -> Row:
        return self._against_float32(self._ours("bfloat16", "first_steps", {"train.precision": "bfloat16"}, count=1))

    def float16(self) -> Row:
        return self._against_float32(self._ours("float16", "first_steps", {"train.precision": "float16"}, count=1))

    def memory_grow(self) -> Row:
        return self._reserved("grow", 0, 0.15)

    def memory_share(self) -> Row:
        return self._reserved(0.4, 0.38, 0.5)

    def deterministic(self) -> Row:
        settings = {"devices.deterministic": True}
        first, second = (self._ours(f"same {n}", "first_steps", settings, "new", count=5)["weights"] for n in (1, 2))
        return Row("the same weights twice" if first == second else "the weights differ", "the same", first == second)

    def largest_batch(self) -> Row:
        largest = self._ours("largest", "largest", {}, "card" if self.dry else "new")
        words = f"{largest['batch']} clips, {largest['clips_per_second']:,.0f} a second"
        if largest["peak_bytes"]:
            words += f", {largest['peak_bytes'] / largest['device_bytes']:.0%} of JAX's memory"
        return Row(words, "it runs", True)

    def all_cards(self) -> Row:
        count = len(self._machine()["devices"])
        if count == 1:
            return Row("there is one device")
        settings = {"devices.count": count, "train.batch_size": count * self.settings["train.batch_size"]}
        return self._busy_run("run on all cards", settings)

    def pytorch_compiled(self) -> Row:
        return Row("left out of a dry run") if self.dry else self._against_pytorch("autocast compiled")

    def _frozen(self, encoder: str) -> Row:
        if self.dry and encoder not in REHEARSED:
            return Row("left out of a dry run")
        settings = {"model.encoder": encoder, "data.size": 224} | (TINY if self.dry else {})
        timed = {"settings": settings, "seconds": 0.1 if self.dry else 1.5, "copies": 1 if self.dry else 16}
        on_card = self._call(encoder, "encoded", timed)
        exact = {"settings": settings | {"train.precision": "float32"}, "seconds": 0, "copies": 1}
        error = _error(on_card, self._call(f"{encoder} on the CPU", "encoded", exact, "cpu"))
        words = f"{error:.2%} from the CPU's float32 with {on_card['weights']} weights, {_busy(on_card['busy'])}"
        return Row(words, "2%", error < 0.02)

    def _machine(self) -> Json:
        return self._call("machine", "machine", {})

    def _on_gpu(self, passed: bool) -> bool | None:
        return None if self.dry else passed

    def _step(self) -> Json:
        return self._ours("step", "step", {}, seconds=0.1 if self.dry else 3)

    def _run(self, name: str, settings: Json) -> Json:
        """With the default validations and checkpoints."""
        each = self.results.get("step", {}).get("queued", 0.05)
        workdir = str(self.scratch / name)
        return self._ours(name, "run", settings, workdir=workdir, seconds_a_step=each, seconds=0.2 if self.dry else 20)

    def _busy_run(self, name: str, settings: Json) -> Row:
        summary = self._run(name, settings)
        busy = summary["verdict"]["busy"]
        utilisation = summary["model_flop_utilisation"]
        words = f"{busy:.1%} over {summary['steps']:,} steps, {summary['clips_per_second']:,.0f} clips/s"
        words += f", {utilisation:.0%} of the peak" if utilisation else ""
        return Row(words, "99%", self._on_gpu(busy >= 0.99))

    def _against_pytorch(self, variant: str) -> Row:
        if not self.torch:
            return Row("no PyTorch; give --torch")
        shape = [self.settings["train.batch_size"], 3, *((32, TINY["model.width"]) if self.dry else (224, 1))]
        arguments = {"shape": shape, "variant": variant, "device": "cpu" if self.dry else "cuda"}
        theirs = self._call(f"pytorch {variant}", "step", arguments | {"seconds": 0.1 if self.dry else 3}, "torch")
        seconds = statistics.median(theirs["steps"])
        ratio = seconds / statistics.median(self._step()["steps"])
        words = f"{ratio:.2f}x the {1000 * seconds:.1f} ms of PyTorch {theirs['version']} under autocast"
        return Row(words, "1.2x", self._on_gpu(ratio >= 1.2))

    def _against_cpu(self, name: str, preset: str | None, settings: Json) -> Row:
        """Train on the card, and open the run on the CPU."""
        workdir = str(self.scratch / name)
        arguments = {"settings": settings, "preset": preset, "workdir": workdir, "minutes": 0.01 if self.dry else 0.75}
        summary = self._call(name, "trained", arguments)
        arguments = {"workdir": workdir, "data": settings["data.path"]}
        error = _error(summary, self._call(f"{name} on the CPU", "features", arguments, "cpu"))
        words = f"{error:.2%} from the CPU's features, {_busy((summary['verdict'] or {}).get('busy'))}"
        return Row(words, "2%", error < 0.02)

    def _clips(self) -> Json:
        size, count = (32, 20) if self.dry else (224, 320)
        self._call("clips", "clips", {"path": self.settings["data.path"], "size": size, "count": count})
        return {"devices.count": 1, "data.path": self.settings["data.path"]}

    def _tracks(self) -> Json:
        path = str(self.scratch / "tracks.csv")
        self._call("recordings", "tracks", {"path": path, "count": 4 if self.dry else 40})
        return {"devices.count": 1, "data.path": path, "data.rate": 30} | ({"train.steps": 10} if self.dry else {})

    def _against_float32(self, first_step: Json) -> Row:
        exact = self._ours("float32 on the CPU", "first_steps", {"train.precision": "float32"}, "cpu", count=1)
        loss, norm = (abs(first_step[key] / exact[key] - 1) for key in ("loss", "norm"))
        return Row(f"loss {loss:.1%} and gradient {norm:.1%} from the CPU's", "5%, 20%", loss < 0.05 and norm < 0.2)

    def _reserved(self, memory: str | float, low: float, high: float) -> Row:
        settings = {"devices.memory": memory, "devices.count": 1}
        share = self._call(f"memory {memory}", "reserved", {"settings": settings}, "new")["share"]
        if share is None:
            return Row("no card to ask")
        return Row(f"{share:.0%} of the card", f"{low:.0%} to {high:.0%}", low <= share <= high)

    def _ours(self, name: str, function: str, settings: Json, kind: str = "card", **more: object) -> Json:
        self._clips()
        return self._call(name, function, {"settings": self.settings | settings, **more}, kind)

    def _call(self, name: str, function: str, arguments: Json, kind: str = "card") -> Json:
        """Once for each `name`. The `kind` of process is card, cpu, torch, or new, for one that is not used again."""
        if name not in self.results:
            left = self.deadline - time.monotonic()
            if left < LEAST_SECONDS:
                raise OutOfTime
            self.results[name] = self._worker(kind).ask(function, arguments, min(self.timeout, left))
            if kind == "new" or "error" in self.results[name]:
                self.workers.pop(kind).close()
            if "error" in self.results[name] and time.monotonic() >= self.deadline:
                raise OutOfTime
        if "error" in self.results[name]:
            raise Failed(self.results[name]["error"])
        return self.results[name]

    def _worker(self, kind: str) -> Worker:
        if not (kind == "cpu" or self.dry):  # A process holds the card's memory until it ends.
            for other in self.workers.keys() - {kind, "cpu"}:
                self.workers.pop(other).close()
        if kind not in self.workers:
            path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
            variables = {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1", "BENCHMARK_STARTED": str(time.time())}
            variables["JAXTD_CACHE"] = os.environ.get("JAXTD_CACHE", str(self.scratch))
            if self.dry or kind == "cpu":
                variables |= {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": ""}
            if kind == "new":  # It would otherwise only load the program of the one before.
                variables["JAX_ENABLE_COMPILATION_CACHE"] = "false"
            command = (self.torch, "torch_side.py") if kind == "torch" else (sys.executable, "gpu_side.py")
            self.workers[kind] = Worker(*command, variables)
        return self.workers[kind]


def _error(result: Json, expected: Json) -> float:
    return math.dist(result["features"], expected["features"]) / math.hypot(*expected["features"])


def _busy(share: float | None) -> str:
    return "busy n/a" if share is None else f"{share:.0%} busy"


def _parts() -> Iterator[tuple[str, Callable[[Check], Row]]]:
    for name, part in vars(Check).items():
        if name == "pytorch":  # The frozen encoders come before JAX has to leave the card.
            yield from ((encoder, functools.partial(Check._frozen, encoder=encoder)) for encoder in FROZEN)
        if not name.startswith("_"):
            yield name, part


PARTS = dict(_parts())


def outcome(row: Row) -> str:
    return "n/a" if row.passed is None else "ok" if row.passed else "FAIL"


def write(folder: Path, rows: dict[str, Row], check: Check) -> None:
    checks = {name: row._asdict() for name, row in rows.items()}
    document = {"format": 1, "dry_run": check.dry, "checks": checks, "measurements": check.results}
    (folder / "gpu_check.json").write_text(json.dumps(document, indent=1))
    lines = [("check", "measured", "target", "result"), ("---",) * 4]
    lines += [(name, row.measured.replace("|", r"\|"), row.target, outcome(row)) for name, row in rows.items()]
    note = "\nA dry run on the CPU: none of this is a GPU's figure.\n" if check.dry else ""
    (folder / "gpu_check.md").write_text("".join(f"| {' | '.join(line)} |\n" for line in lines) + note, "utf-8")


def run_parts(check: Check, names: Iterable[str], folder: Path) -> dict[str, Row]:
    rows = {}
    for name in names:
        try:
            rows[name] = PARTS[name](check)
        except OutOfTime:
            rows[name] = Row(f"no time was left; run it with --only {name}")
        except Exception as error:  # whatever it is, the other parts still run
            rows[name] = Row(" ".join(f"{type(error).__name__}: {error}".split()), passed=False)
        print(f"{outcome(rows[name]):5}{name:18}{rows[name].measured}", flush=True)
        write(folder, rows, check)
    return rows


def packages() -> list[str]:
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [re.split(r"[^\w-]", need)[0] for need in needs]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"packages: {' '.join(packages())}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--packages", action="store_true", help="list the packages that it needs, and stop")
    parser.add_argument("--out", type=Path, default=Path(), metavar="FOLDER", help="for the results [.]")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--timeout", type=float, default=150, metavar="SECONDS", help="for a measurement [150]")
    parser.add_argument("--minutes", type=float, default=7.5, help="for the whole check [7.5]")
    has_torch = sys.executable if importlib.util.find_spec("torch") else None
    parser.add_argument("--torch", default=has_torch, metavar="PYTHON", help="with PyTorch [this one, if it has it]")
    arguments = parser.parse_args()
    if arguments.packages:
        print(*packages(), sep="\n")
        return 0
    if missing := [name for name in packages() if not any(importlib.metadata.distributions(name=name))]:
        print(f"Not installed: {' '.join(missing)}. Parts that need them will fail.", flush=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="jaxtd-check-") as scratch:
        check = Check(arguments.dry_run, arguments.torch, Path(scratch), arguments.timeout, arguments.minutes)
        try:
            rows = run_parts(check, arguments.only, arguments.out)
        finally:
            for worker in check.workers.values():
                worker.close()
    return int(any(row.passed is False for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
