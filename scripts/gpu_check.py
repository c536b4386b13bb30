"""Check jaxtd on a GPU machine, from a clone. It needs neither jaxtd installed nor a network.

It needs JAX with CUDA, and the packages that --packages lists. PyTorch is optional, for the comparison.

Each part runs in its own process, whatever the others do. After each, gpu_check.json and gpu_check.md are written anew.
--dry-run takes the same steps on the CPU with a tiny model; what only a GPU can show reads "n/a".
"""

import argparse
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
import time
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
TINY = {"data.size": 32, "model.width": 1 / 32, "model.freeze": 4, "train.batch_size": 4}
FROZEN = ("resnet18", "resnet50", "mobilenetv3_large", "vit_base", "dinov2_small")
Json = dict[str, Any]  # what a measurement's process printed


class Row(NamedTuple):
    measured: str
    target: str = ""
    passed: bool | None = None


class Failed(Exception):
    """A measurement's process gave no result."""


class Check:
    """A method for each part."""

    def __init__(self, dry: bool, torch: str | None, scratch: Path, timeout: float) -> None:
        self.dry, self.torch, self.scratch, self.timeout = dry, torch, scratch, timeout
        self.results: dict[str, Json] = {}
        self.settings: Json = {"devices.count": 1, "data.path": str(scratch / "clips.npz"), "train.batch_size": 16}
        self.settings |= TINY if dry else {}

    def machine(self) -> Row:
        found = self._call("machine", "machine")
        kinds = found["devices"]
        words = [f"{len(kinds)} × {kinds[0]}", f"driver {found['driver'] or 'n/a'}", f"JAX {found['packages']['jax']}"]
        return Row(", ".join(words + found["problems"]), "a GPU", self._on_gpu(found["platform"] == "gpu"))

    def step(self) -> Row:
        found = self._step()
        words = f"{1000 * found['queued']:.1f} ms for {self.settings['train.batch_size']} clips in {found['precision']}"
        types = found["convolutions"]
        if types:
            words += f", {found['moved_bytes'] / 2**20:,.0f} MiB moved, {len(types)} convolutions in cuDNN"
        short = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}[found["precision"]]
        return Row(words, "38 in cuDNN, in that type", self._on_gpu(types == [short] * 38))

    def busy(self) -> Row:
        return self._busy("run", {})

    def nvml(self) -> Row:
        summary = self._run("run", {})
        samples = [load for _, load in summary["gpus"]["cards"][0]["samples"]] if summary["gpus"] else []
        if len(samples) < 10:
            return Row("no samples")
        load, busy = statistics.fmean(samples[len(samples) // 10 : -len(samples) // 10]), summary["verdict"]["busy"]
        return Row(f"NVML {load:.1f}%, the clock {busy:.1%}", "within 5 points", abs(load - 100 * busy) <= 5)

    def pytorch(self) -> Row:
        return self._against_pytorch("autocast")

    def search(self) -> Row:
        return self._against_cpu("search", None, self._clips() | {"data.rate": 10, "data.folds": 2})

    def tracks(self) -> Row:
        return self._against_cpu("tracks", "tracks", self._tracks())

    def tcn(self) -> Row:
        return self._against_cpu("tcn", "tracks", self._tracks() | {"model.cell": "tcn"})

    def frozen_encoders(self) -> Row:
        """Without a network, their weights are random."""
        rows = {}
        for name in FROZEN[:1] if self.dry else FROZEN:
            settings = {"model.encoder": name, "model.freeze": "all", "model.cell": "none", "model.features": "average"}
            settings |= {"data.size": 32 if self.dry else 224, "train.steps": 10, "train.batch_size": 4}
            rows[name] = self._against_cpu(name, "vgg_gru", self._clips() | settings)
        words = "; ".join(f"{name}: {row.measured}" for name, row in rows.items())
        return Row(words, "2%", all(row.passed for row in rows.values()))

    def watch(self) -> Row:
        if not self.torch:
            return Row("no PyTorch; give --torch")
        arguments = {"device": "cpu" if self.dry else "cuda"}
        found = self._call("watch", "watched", arguments, command=(self.torch, "torch_side.py"))
        words = ", ".join(f"{each['bound']} at {each['busy']:.0%} busy" for each in found.values())
        passed = (found["starved"]["bound"], found["fed"]["bound"]) == ("input", "compute")
        return Row(words, "input, then compute", passed)

    def bfloat16(self) -> Row:
        return self._against_float32("bfloat16")

    def float16(self) -> Row:
        return self._against_float32("float16")

    def memory_grow(self) -> Row:
        return self._reserved("grow", 0, 0.15)

    def memory_share(self) -> Row:
        return self._reserved(0.4, 0.38, 0.5)

    def deterministic(self) -> Row:
        # With the cache, the second process would only load the first one's program.
        settings, fresh = {"devices.deterministic": True}, {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        first, second = (self._ours(f"deterministic {n}", "first_steps", settings, fresh)["weights"] for n in (1, 2))
        return Row("the same weights twice" if first == second else "the weights differ", "the same", first == second)

    def largest_batch(self) -> Row:
        found = self._ours("largest", "largest", {})
        peak = f", {found['peak_bytes'] / found['device_bytes']:.0%} of JAX's memory" if found["peak_bytes"] else ""
        return Row(f"{found['batch']} clips, {found['clips_per_second']:,.0f} a second{peak}", "it runs", True)

    def all_cards(self) -> Row:
        count = len(self._call("machine", "machine")["devices"])
        if count == 1:
            return Row("there is one device")
        settings = {"devices.count": count, "train.batch_size": count * self.settings["train.batch_size"]}
        return self._busy("run on all cards", settings)

    def pytorch_compiled(self) -> Row:
        return Row("left out of a dry run") if self.dry else self._against_pytorch("autocast compiled")

    def _on_gpu(self, passed: bool) -> bool | None:
        return None if self.dry else passed

    def _step(self) -> Json:
        return self._ours("step", "step", {}, seconds=0.1 if self.dry else 3)

    def _run(self, name: str, settings: Json) -> Json:
        """With the default validations and checkpoints."""
        each = self.results.get("step", {}).get("queued", 0.05)
        workdir = str(self.scratch / name)
        return self._ours(name, "run", settings, workdir=workdir, seconds_a_step=each, seconds=0.2 if self.dry else 20)

    def _busy(self, name: str, settings: Json) -> Row:
        summary = self._run(name, settings)
        busy, utilisation = summary["verdict"]["busy"], summary["model_flop_utilisation"]
        words = f"{busy:.1%} over {summary['steps']:,} steps, {summary['clips_per_second']:,.0f} clips/s"
        words += f", {utilisation:.0%} of the peak" if utilisation else ""
        return Row(words, "99%", self._on_gpu(busy >= 0.99))

    def _against_pytorch(self, variant: str) -> Row:
        if not self.torch:
            return Row("no PyTorch; give --torch")
        shape = [self.settings["train.batch_size"], 3, *((32, TINY["model.width"]) if self.dry else (224, 1))]
        arguments = {"shape": shape, "variant": variant, "seconds": 4, "device": "cpu" if self.dry else "cuda"}
        theirs = self._call(f"pytorch {variant}", "step", arguments, command=(self.torch, "torch_side.py"))
        seconds = statistics.median(theirs["steps"])
        ratio = seconds / statistics.median(self._step()["steps"])
        words = f"{ratio:.2f}x the {1000 * seconds:.1f} ms of PyTorch {theirs['version']} under autocast"
        return Row(words, "1.2x", self._on_gpu(ratio >= 1.2))

    def _against_cpu(self, name: str, preset: str | None, settings: Json) -> Row:
        """Train on the card, and open the run on the CPU."""
        workdir = str(self.scratch / name)
        arguments = {"settings": settings, "preset": preset, "workdir": workdir, "minutes": 0.01 if self.dry else 0.75}
        summary = self._call(name, "trained", arguments, {"HF_HUB_OFFLINE": "1"})
        arguments = {"workdir": workdir, "data": settings["data.path"]}
        expected = self._call(f"{name} on the CPU", "features", arguments, {"JAX_PLATFORMS": "cpu"})["features"]
        error = math.dist(summary["features"], expected) / math.hypot(*expected)
        busy = (summary["verdict"] or {}).get("busy")
        words = f"{error:.2%} from the CPU's features, {'n/a' if busy is None else f'{busy:.0%}'} busy"
        return Row(words, "2%", error < 0.02)

    def _clips(self) -> Json:
        size, count = (32, 20) if self.dry else (224, 320)
        self._call("clips", "clips", {"path": self.settings["data.path"], "size": size, "count": count})
        return {"devices.count": 1, "data.path": self.settings["data.path"]}

    def _tracks(self) -> Json:
        path = str(self.scratch / "tracks.csv")
        self._call("recordings", "tracks", {"path": path, "count": 4 if self.dry else 40})
        return {"devices.count": 1, "data.path": path, "data.rate": 30} | ({"train.steps": 10} if self.dry else {})

    def _against_float32(self, precision: str) -> Row:
        full, half = (self._ours(name, "first_steps", {"train.precision": name}) for name in ("float32", precision))
        loss, norm = (abs(half[key] / full[key] - 1) for key in ("loss", "norm"))
        return Row(f"loss {loss:.1%}, gradient {norm:.1%} from float32's", "5%, 20%", loss < 0.05 and norm < 0.2)

    def _reserved(self, memory: str | float, low: float, high: float) -> Row:
        settings = {"devices.memory": memory, "devices.count": 1}
        share = self._call(f"memory {memory}", "reserved", {"settings": settings})["share"]
        if share is None:
            return Row("no card to ask")
        return Row(f"{share:.0%} of the card", f"{low:.0%} to {high:.0%}", low <= share <= high)

    def _ours(self, name: str, function: str, settings: Json, variables: Json | None = None, **more: object) -> Json:
        self._clips()
        return self._call(name, function, {"settings": self.settings | settings, **more}, variables)

    def _call(
        self,
        name: str,
        function: str,
        arguments: Json | None = None,
        variables: Json | None = None,
        command: tuple[str, str] = (sys.executable, "gpu_side.py"),
    ) -> Json:
        """Once for each `name`, in a new process: memory settings and failures last as long as one."""
        if name not in self.results:
            path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
            ours = {"PYTHONPATH": path, "JAXTD_CACHE": str(self.scratch), "BENCHMARK_STARTED": str(time.time())}
            ours |= {"JAX_PLATFORMS": "cpu"} if self.dry else {}
            try:
                done = subprocess.run(
                    [command[0], ROOT / "scripts/benchmarks" / command[1], function, json.dumps(arguments or {})],
                    env=os.environ | ours | (variables or {}),
                    capture_output=True,
                    text=True,
                    timeout=self.timeout,
                    check=True,
                )
                self.results[name] = json.loads(done.stdout.splitlines()[-1])
            except subprocess.CalledProcessError as error:
                last = error.stderr.strip().rpartition("\n")[2]
                said = f"exit code {error.returncode}. {last} {error.stdout[-300:]}"
                self.results[name] = {"error": said, "stderr": error.stderr[-6000:]}
            except subprocess.TimeoutExpired:
                self.results[name] = {"error": f"no result within {self.timeout:g} s"}
        if "error" in self.results[name]:
            raise Failed(self.results[name]["error"])
        return self.results[name]


# The most wanted figures first, in case the machine is taken away.
PARTS: dict[str, Callable[[Check], Row]] = {name: part for name, part in vars(Check).items() if name[0] != "_"}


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
    parser.add_argument("--timeout", type=float, default=240, metavar="SECONDS", help="for each process [240]")
    has_torch = sys.executable if importlib.util.find_spec("torch") else None
    parser.add_argument("--torch", default=has_torch, metavar="PYTHON", help="with PyTorch [this one, if it has it]")
    arguments, rows = parser.parse_args(), {}
    if arguments.packages:
        print(*packages(), sep="\n")
        return 0
    if missing := [name for name in packages() if not any(importlib.metadata.distributions(name=name))]:
        print(f"Not installed: {' '.join(missing)}. Parts that need them will fail.", flush=True)
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="jaxtd-check-") as scratch:
        check = Check(arguments.dry_run, arguments.torch, Path(scratch), arguments.timeout)
        for name in arguments.only:
            try:
                rows[name] = PARTS[name](check)
            except Exception as error:  # whatever it is, the other parts still run
                rows[name] = Row(" ".join(f"{type(error).__name__}: {error}".split()), passed=False)
            print(f"{outcome(rows[name]):5}{name:18}{rows[name].measured}", flush=True)
            write(arguments.out, rows, check)
    return int(any(row.passed is False for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
