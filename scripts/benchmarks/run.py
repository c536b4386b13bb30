"""Run each side of the benchmark in turn, in fresh processes, and write the figures into docs/performance.md."""

import argparse
import os
import platform
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import steps
from common import ENCODERS, SHAPES, labelled_videos
from sides import PEERS, Side

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
Rows = list[list[str]]


@dataclass
class Benchmark:
    pythons: steps.Pythons
    videos: str
    scratch: Path
    compiled: Path  # where the step's sides keep their compiled programs
    rounds: int
    shapes: list[str]
    frozen: list[str]
    rows: str  # a regular expression for those of the commands
    versions: str = ""  # of the libraries in the last table

    def call(self, side: str, function: str, cache: str = "shared", **arguments: object) -> object:
        python = self.pythons.peers if side in PEERS else sys.executable
        return Side(python, side, function, self.scratch / cache, **arguments).result()

    def in_turns(self, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
        """Medians over the rounds, each of which measures every side, since a shared machine's speed drifts."""
        rounds = [measure() for _ in range(self.rounds)]
        return {name: statistics.median(figures[name] for figures in rounds) for name in rounds[0]}

    def step(self) -> Rows:
        steps.check_same_network(self.pythons, self.compiled, self.scratch / "loss.npz")
        rows, self.versions, self.chart = steps.steps(
            self.pythons, self.compiled, self.scratch, self.shapes, self.rounds
        )
        return rows

    def encoders(self) -> Rows:
        rows, self.versions = steps.encoders(self.pythons, self.compiled, self.scratch, self.frozen, self.rounds)
        return rows

    def starting(self) -> Rows:
        return steps.starting(self.pythons, self.scratch)

    def compiling(self) -> Rows:
        few, many = (self.call("jaxtd", "compiling", cache=f"compile{n}", frames=n) for n in (3, 30))
        return [
            ["measure", "result"],
            ["trace and compile, 30 frames against 3", f"{many:.1f} s / {few:.1f} s = {many / few:.2f}x"],
        ]

    def files(self) -> Rows:
        clips, shape = len(labelled_videos(self.videos)), SHAPES["narrow"]
        filling = self.call("jaxtd", "prepare", videos=self.videos, size=shape.size, frames=shape.frames)
        ours = self.in_turns(
            lambda: (
                self.call("jaxtd", "files", videos=self.videos, steps=100)
                | {side: self.call(side, "files", videos=self.videos, steps=18) for side in ("torch", "keras")}
            )
        )
        peers = {"PyTorch": ours["torch"], "Keras": ours["keras"]}
        rates = {
            "jaxtd, the step alone on resident data": ours["alone"],
            "jaxtd, steady epochs": ours["run"],
            "jaxtd, 30 epochs with filling the cache": 30 * clips / (filling + 30 * clips / ours["run"]),
            "jaxtd, 1 epoch with filling the cache": clips / (filling + clips / ours["run"]),
            **{f"{name}, decoding with OpenCV as it goes": rate for name, rate in peers.items()},
        }
        rows = [
            [name, f"{rate:.1f}", f"{rate / max(peers.values()):.2f}x", f"{rate / ours['alone']:.0%}"]
            for name, rate in rates.items()
        ]
        return [["", "clips/s", "against the faster peer", "of jaxtd's step alone"], *rows]

    def own_loop(self) -> Rows:
        rows = [
            ["clips/s, and the verdict", "decoding as it goes", "in workers", "fed by `Loader`", "resident", "share"]
        ]
        for side, name in (("keras", "Keras on TensorFlow"), ("torch", "PyTorch")):
            figures = self.call(side, "own_loop", videos=self.videos, steps=8, rounds=self.rounds)
            decoding = [f"{rate:.1f}, `{bound}`" for rate, bound in figures["decoding"]]
            share = figures["fed"] / figures["resident"]
            rows.append([name, *decoding, f"{figures['fed']:.1f}", f"{figures['resident']:.1f}", f"{share:.0%}"])
        return rows

    def copying(self) -> Rows:
        """Each figure is the median of five processes."""
        self.call("jaxtd", "prepare", videos=self.videos)
        os.sync()  # so that writing the cache back does not compete with what follows
        rows = [["frames/s", "the loader", "one core copying", "share"]]
        for name, whole_clips in (("three frames of each clip", False), ("whole clips, padded", True)):
            runs = [self.call("jaxtd", "loader", videos=self.videos, whole_clips=whole_clips) for _ in range(5)]
            loader, copy, share = (statistics.median(run[key] for run in runs) for key in ("loader", "copy", "share"))
            rows.append([name, f"{loader:,.0f}", f"{copy:,.0f}", f"{share:.2f}"])
        return rows

    def loader(self) -> Rows:
        def measure() -> dict[str, float]:
            (out := self.scratch / "loader" / "opencv").mkdir(parents=True)
            figures = {"opencv": self.call("torch", "prepare", videos=self.videos, out=str(out), frames=16)}
            os.sync()  # so that writing those files back does not compete with what follows
            figures["prepare"] = self.call("jaxtd", "prepare", cache="loader", videos=self.videos)
            os.sync()
            figures |= self.call("jaxtd", "loader", cache="loader", videos=self.videos)
            figures["theirs"] = self.call("torch", "loader", prepared=str(out))
            shutil.rmtree(out.parent)
            return figures

        ours = self.in_turns(measure)
        opencv, prepare, theirs = ours["opencv"], ours["prepare"], ours["theirs"]
        few, many = (self.call("jaxtd", "scaling", videos=self.videos, count=count) for count in (100, 1000))
        return [
            ["measure", "result"],
            ["loader, warm raw cache", f"{ours['loader']:,.0f} frames/s"],
            [
                "against a PyTorch `DataLoader` on JPEG frames",
                f"{ours['loader'] / theirs:.1f} times {theirs:,.0f} frames/s",
            ],
            ["`prepare` against an OpenCV loop on all cores", f"{prepare:.1f} s against {opencv:.1f} s"],
            [
                "1,000 clips against 100: indexing, `prepare`",
                f"{many['index'] / few['index']:.1f}x, {many['prepare'] / few['prepare']:.1f}x",
            ],
            [
                "1,000 clips against 100: memory while loading",
                f"{many['memory'] >> 20} MiB against {few['memory'] >> 20} MiB",
            ],
        ]

    def queue(self) -> Rows:
        def calls(pauses: bool) -> float:
            return self.call("simulated", "calls_per_second", videos=self.videos, steps=1000, pauses=pauses)

        figures = self.in_turns(lambda: {"default": calls(True), "never": calls(False)})
        return [
            ["simulated card", "calls a second", "share"],
            ["never validating or saving", f"{figures['never']:.2f}", ""],
            ["default settings", f"{figures['default']:.2f}", f"{figures['default'] / figures['never']:.3f}"],
        ]

    def accounting(self) -> Rows:
        figures = self.call("jaxtd", "accounting")
        memory = self.call("jaxtd", "leak", videos=self.videos, steps=5000)
        return [
            ["measure", "result"],
            [
                "idle share with a planted delay: the clock's, and from the resident step time",
                f"{figures['idle']:.1%}, {figures['implied']:.1%}",
            ],
            ["the clock's cost, as a share of the narrow step", f"{figures['cost']:.3%}"],
            [
                "anonymous memory by step 1,000 and by step 5,000",
                f"{memory['early'] >> 20} MiB, {memory['late'] >> 20} MiB",
            ],
        ]

    def reuse(self) -> Rows:
        figures = self.call("jaxtd", "reuse")
        return [
            ["measure", "result"],
            ["epochs on cached features against running the frozen encoder", f"{figures['features']:.0f}x"],
            [
                "windows of 16 at stride 1 against each apart",
                f"{figures['windows']:.1f}x, probabilities within {figures['gap']:.0e}",
            ],
        ]

    def commands(self) -> Rows:
        import commands  # Its floors start JAX, which the other sections leave to their sides.

        return commands.table(self.rows)

    def recordings(self) -> Rows:
        pushed = [
            [
                f"a pushed frame against its encoding alone, {model}",
                f"{push * 1000:.3g} ms / {alone * 1000:.3g} ms = {push / alone:.2f}x",
            ]
            for model, (push, alone) in self.call("predicting", "pushing").items()
        ]
        busy = self.call("predicting", "busy", minutes=10)
        short, long = self.call("predicting", "memory", frames=[1500, 15_000])
        early, late = self.call("predicting", "overlay_memory", count=36_000)
        return [
            ["measure", "result"],
            *pushed,
            [
                "the cores' use while `predict` goes through 10 minutes",
                f"{busy['share']:.0%} of {busy['seconds']:.0f} s",
            ],
            ["anonymous memory for each frame of 1 minute, and of 10", f"{short >> 20} MiB, {long >> 20} MiB"],
            ["that of `--video` after 6 minutes, and after an hour", f"{early >> 20} MiB, {late >> 20} MiB"],
        ]


def made_videos(folder: Path, count: int = 200) -> str:
    """Clips of 2 s at 640 × 360: a drifting texture, in H.264."""
    for number in range(count):
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        texture = np.random.default_rng(number).integers(0, 256, (45, 80, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        with av.open(str(folder / str(number % 2) / f"{number}.mp4"), "w") as container:
            stream = container.add_stream("libx264", rate=25, width=640, height=360, options={"preset": "veryfast"})
            for shift in range(50):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(texture, 3 * shift, 1), "rgb24")))
            container.mux(stream.encode())
    return str(folder)


def main() -> None:
    sections = [
        "step",
        "encoders",
        "starting",
        "compiling",
        "files",
        "own_loop",
        "copying",
        "loader",
        "queue",
        "accounting",
        "reuse",
        "commands",
        "recordings",
    ]
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--videos", help="class folders of video files [200 generated ones]")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each side takes [3]")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES), help="for the step")
    parser.add_argument(
        "--also", nargs="+", default=[], metavar="PYTHON", help="time the step in these too, on their JAX"
    )
    parser.add_argument("--compiled", type=Path, help="keep all sides' compiled programs here, to shorten a second run")
    parser.add_argument("--encoders", nargs="+", default=ENCODERS, metavar="NAME@SIZE", help="the frozen ones to time")
    parser.add_argument("--rows", default="", metavar="REGEX", help="print only these rows of the commands")
    parser.add_argument("--no-write", action="store_true", help="print the tables, and leave the docs alone")
    parser.add_argument("--peers", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    about = Path("/proc/cpuinfo").read_text()
    processor = re.search(r"model name\s*: (.*)", about)
    vectors = next((name for flag, name in (("avx512f", " with AVX-512"), ("avx2", " with AVX2")) if flag in about), "")
    hardware = (
        f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else platform.machine()}{vectors}, "
        f"Python {platform.python_version()}"
    )
    with tempfile.TemporaryDirectory(prefix="jaxtd-benchmark-") as scratch:
        videos = arguments.videos and os.path.abspath(arguments.videos)
        if not videos and {"files", "own_loop", "copying", "loader", "queue", "accounting"} & set(arguments.only):
            videos = made_videos(Path(scratch, "generated videos"))
        pythons = steps.Pythons([sys.executable, *arguments.also], arguments.peers)
        compiled = (arguments.compiled or Path(scratch, "compiled")).absolute()
        benchmark = Benchmark(
            pythons,
            videos,
            Path(scratch),
            compiled,
            arguments.rounds,
            arguments.shapes,
            arguments.encoders,
            arguments.rows,
        )
        for section in arguments.only:
            benchmark.versions = ""
            head, *rows = getattr(benchmark, section)()
            on = f", on {Path(videos).name}" if section in ("files", "own_loop", "copying", "loader", "queue") else ""
            turns = "" if arguments.rounds == 3 else f" --rounds {arguments.rounds}"
            table = "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])
            machine = ", ".join(filter(None, [hardware, benchmark.versions]))
            text = f"{table}\n\nMeasured with `scripts/benchmark --only {section}{turns}`{on}: {machine}.\n"
            print(text, flush=True)
            page = DOCS / "performance.md"
            if not (arguments.no_write or arguments.rows) and f"<!-- {section} -->" in page.read_text():
                before, mark, rest = page.read_text().partition(f"<!-- {section} -->\n")
                page.write_text(before + mark + text + rest[rest.index("<!-- end -->") :])
                if section == "step":
                    (DOCS / "performance.svg").write_text(benchmark.chart)


if __name__ == "__main__":
    main()
