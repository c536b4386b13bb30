"""Feed a reader damaged files under a cap on memory. It must raise nothing but JaxtdError, and never hang.

    python scripts/fuzz.py lists --seconds 600

A failing input is kept, and the exit code is 1.
"""

import argparse
import datetime
import faulthandler
import io
import json
import random
import resource
import shutil
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import jaxtd
from jaxtd.annotations.read import read_clips

SECONDS_A_FILE = 60
TOKENS = [
    *(bytes([byte]) for byte in b"\0\n\r\t ,;|\"'#{}[]:./\\~-=<>\x1a\x80\xff"),
    *b"0 -1 1e999 nan inf 99999999999999999999 1:2:3:4 1,000 null true [] {} NA .. \\ud800 \\u0000 XFD1048576".split(),
    *b"path label split group start end duration start_frame (ms) train test youtube_id template .mp4 .npy".split(),
    *(text.encode() for text in ("é", "e\u0301", "\ufeff", "²", "٣", "\u2028", "{label}", "x" * 300, "a/" * 3000)),
]


class Reader(NamedTuple):
    samples: Callable[[Path], list[Path]]  # writes sound files into a folder
    read: Callable[[Path, random.Random], object]


def list_samples(folder: Path) -> list[Path]:
    import openpyxl
    import pyarrow.parquet

    rows = [
        ["path", "label", "split", "subject", "start", "end", "notes"],
        ["v/a.mp4", "fall", "train", "s1", "0.5", "1:02", "dark"],
        ["v/é", "walk", "test", "s2", "2", "4", ""],
    ]
    table = "\n".join(map(",".join, rows))
    records = [dict(zip(rows[0], row)) for row in rows[1:]]
    region = {"ranges": [{"start": 1, "end": 9}], "timelinelabels": ["x"]}
    texts = {
        "plain.csv": table,
        "titled.tsv": "Falls\n\n" + table.replace(",", "\t"),
        "frames.csv": "clip;class;Start (frames);num_frames\nv/b.npy;1;0;30\nv;2,0;10;40\n",
        "train.csv": "1;Swiping Left\n2;Thumb Up\n",
        "kinetics.csv": "label,youtube_id,time_start,time_end,split\nrun,a,2,4,val\n",
        "numbered.txt": "v/a.mp4 0\nv 12 3\n",
        "named.txt": "v/a.mp4 fall\nv/b.npy sit down\n",
        "trainlist01.txt": "v/a.mp4 1\n",
        "wave_test_split1.txt": "a_wave_1.avi 1\nb_wave_1.avi 0\n",
        "records.json": json.dumps({"train": records, "test": records}),
        "keyed.json": json.dumps({"database": {"v/a": {"label": ["x"], "meta": {"fps": 25}}}}),
        "columns.json": json.dumps({"path": ["v/a", "v/b"], "label": [1, 2]}),
        "pairs.json": json.dumps({"x": ["v/a.mp4"], "y": ["v/b.npy"]}),
        "frame_rows.csv": "path,frame,a,b\nv/a.mp4,0,1,0\nv/a.mp4,1,,1\n",
        "events.csv": "path,label,score,start_frame,end_frame,start,end\nv/a.mp4,x;y,0.9,10,19,1,2\n",
        "zamba.csv": "filepath,label,split,site\nv/a.mp4,ape,holdout,A\nv/b.npy,hog,train,B\n",
        "boris.csv": "Time offset (s),1\nTime,Media file path,Total length,Subject,Behavior,Status\n"
        "1.5,v/c.mp4,0.3,,s,START\n2,v/c.mp4,0.3,,s,STOP\n3,v/c.mp4,0.3,,p,POINT\n",
        "aggregated.csv": "Media file,Subject,Behavior,Behavior type,Start (s),Stop (s)\nv/c.mp4,r,s,STATE,1,2\n",
        "studio.json": json.dumps([{"data": {"video": "v/a.mp4"}, "annotations": [{"result": [{"value": region}]}]}]),
        "activitynet.json": json.dumps(
            {"a": {"subset": "training", "annotations": [{"segment": [1, 2], "label": "x"}]}}
        ),
        "lines.jsonl": "\n".join(map(json.dumps, records)),
    }
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    for encoding in ("utf-16", "cp1252", "gbk"):
        (folder / f"{encoding}.csv").write_text(table, encoding)
    book = openpyxl.Workbook()
    for row in [*rows, ["v/b.npy", 3, "val", 1.0, None, None, "=E2+1"]]:
        book.active.append(row)
    book.create_sheet("About").append(["made", 2026])
    book.save(folder / "book.xlsx")
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), folder / "table.parquet")
    np.savez(folder / "arrays.npz", x=np.zeros((2, 1, 1, 1, 3), np.uint8), y=["a", "b"], groups=[1, 2])
    samples = sorted(folder.iterdir())
    (folder / "v").mkdir()
    for name in ("a.mp4", "é.mp4", "b.npy"):
        (folder / "v" / name).touch()
    (folder / "v" / "c.mp4").write_bytes(
        b"YUV4MPEG2 W2 H2 F10:1 Cmono\n" + b"FRAME\n1234" * 3
    )  # FFmpeg goes by content
    return samples


def read_list(path: Path, rng: random.Random) -> object:
    from jaxtd.annotations.table import LabelType

    columns = rng.choice([*[None] * 9, "path=1,label=2", "group=none,duration=5", "start_frame=start,label=4"])
    kind = rng.choice([{}, {}, {"several": True}, {"numbers": True}])
    wanted = LabelType(**kind, per_frame=rng.random() < 0.4, columns=rng.choice([(), (), (), (), ("a", "b"), ("2",)]))
    return read_clips(path, jaxtd.DataConfig(columns=columns, fps=rng.choice([None, 10])), wanted)


def tool_samples(folder: Path) -> list[Path]:
    """Annotation tools' files, and label files that are named after their video."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    import openpyxl

    from tests.annotations import tools

    tools.video(folder / "a.mov", 0.3 + np.delete(np.arange(60), range(20, 25)) / 10)
    tools.video(folder / "b.mov", frames=30)
    events = [("groom", 1, 2.5), ("rear", 4, 7), ("lick", 3, 3)]
    coded = [tools.observation(name, {"a.mov": 6.3, "b.mov": 3}, events, 4) for name in ("Anna", "Ben")]
    results = [tools.timeline("groom", 5, 20), tools.segment("rear", 3, 4), tools.box()]
    tasks = [
        tools.task("/data/upload/1/0a1b2c3d-a.mov", results, results[:1], fps=24),
        tools.task("b.mov", [tools.choice("behaviour", "rear")]),
    ]
    tiers = {"Behaviour": events[:2]}
    texts = {
        "lines.txt": "background\n" * 20 + "groom\n" * 35,
        "spans.csv": "start,end,behaviour\n1,2.5,groom\n0:03,0:04,rear\n",
        "numbers.txt": "10 25 G1\n26 54 G2\n",
        "flags.csv": ",background,groom,rear\n0,1,0,0\n1,0,1,0\n2,0,1,1\n3,-1,-1,-1\n",
        "phase.txt": "Frame\tPhase\n0\tcut\n25\tsew\n",
    }
    book = openpyxl.Workbook()
    for row in [["start", "end", "label"], [datetime.time(0, 1), datetime.timedelta(hours=24), "groom"], [3, 4]]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(folder / "a_merged.xlsx")
    return [
        tools.boris_aggregated(folder / "aggregated.csv", coded[0]),
        tools.boris_tabular(folder / "tabular.tsv", *coded),
        tools.boris_project(folder / "project.boris", coded[0], interval=(0.5, 8)),
        tools.studio_json(folder / "studio.json", *tasks),
        tools.studio_min(folder / "studio_min.json", *tasks),
        tools.studio_csv(folder / "studio.csv", *tasks),
        tools.eaf(folder / "elan.eaf", "a.mov", tiers, 0.5),
        tools.elan_text(folder / "elan.txt", tiers, linked="a.mov"),
        tools.elan_text(folder / "a_tiers.txt", tiers, by_tier=True),
        *(tools.write_text(folder / f"a_{name}", text) for name, text in texts.items()),
        folder / "a_merged.xlsx",
    ]


def read_to_targets(path: Path, rng: random.Random) -> object:
    from jaxtd.annotations import against_recordings
    from jaxtd.annotations.table import LabelType
    from jaxtd.data import examples
    from jaxtd.data.sampling import Sampler

    columns = rng.choice([*[None] * 9, "label=behaviour", "start_frame=1,end_frame=2,label=3", "frame=1"])
    data = jaxtd.DataConfig(columns=columns, coder=rng.choice([None, "2", "*"]), label_fps=rng.choice([None, None, 5]))
    wanted = LabelType(**rng.choice([{}, {"several": True}, {"several": True}, {"numbers": True}]))
    clips = read_clips(path, data, wanted := wanted._replace(per_frame=rng.random() < 0.85)).clips
    against_recordings.check([(clip, clip.media.timeline().duration) for clip in clips], False)
    names = sorted({value.name for clip in clips for value in clip.values} - {""})
    return list(examples.by_frame(clips, names, wanted, Sampler(data)))


def keras_samples(folder: Path) -> list[Path]:
    saved = (Path(__file__).parents[1] / "tests/fixtures/keras").iterdir()
    shutil.copy(Path(__file__).parents[1] / "tests/fixtures/keras/nested3.weights.h5", folder / "sound")
    return [Path(shutil.copy(path, folder)) for path in sorted(saved) if path.suffix != ".npz"]


def read_keras(path: Path, rng: random.Random) -> object:
    from jaxtd.interop.keras.importing import Request, read

    if path.suffix == ".json":
        return read(Request(str(path.with_name("sound")), str(path)))
    return read(Request(str(path), overrides={"data.size": 12} if "weights" in path.name else {}))


READERS = {
    "lists": Reader(list_samples, read_list),
    "tools": Reader(tool_samples, read_to_targets),
    "keras": Reader(keras_samples, read_keras),
}


def damaged(content: bytes, rng: random.Random) -> bytes:
    if content.startswith(b"PK") and rng.random() < 0.8:  # checksums would stop nearly all damage from outside
        out = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(out, "w") as new:
            chosen = rng.choice(old.namelist())
            for name in old.namelist():
                new.writestr(name, damaged(old.read(name), rng) if name == chosen else old.read(name))
        return out.getvalue()
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        start = rng.randrange(len(data) + 1)
        stop = start + rng.choice([0, 1, 1, 2, 4, 8, 40, len(data)])
        piece = data[start:stop]
        other = rng.randrange(len(data) + 1)
        repeated = piece[:100] * rng.choice([2, 3, 500])
        data[start:stop] = rng.choice(
            [b"", rng.choice(TOKENS), rng.choice(TOKENS), rng.randbytes(len(piece)), data[other : other + 20], repeated]
        )
    return bytes(data)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--memory", type=int, default=1024, metavar="MIB", help="beyond what sound files need")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    reader, rng = READERS[arguments.reader], random.Random(arguments.seed)
    folder = Path(tempfile.mkdtemp(prefix="jaxtd-fuzz-"))
    print(f"Working in {folder}; after a hang or a crash, the newest file there is the cause.", flush=True)
    samples = {path: path.read_bytes() for path in reader.samples(folder)}
    for path in samples:  # loads the libraries, which reserve addresses
        try:
            reader.read(path, rng)
        except jaxtd.JaxtdError:
            continue
    cap = psutil.Process().memory_info().vms + (arguments.memory << 20)
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

    counts: Counter[str] = Counter()
    failures: set[tuple[str, int | None]] = set()
    deadline = time.monotonic() + arguments.seconds
    while time.monotonic() < deadline:
        path = rng.choice(list(samples))
        path.write_bytes(damaged(samples[path], rng))
        faulthandler.dump_traceback_later(SECONDS_A_FILE, exit=True)
        try:
            try:
                reader.read(path, rng)
                counts["read"] += 1
            except jaxtd.JaxtdError as error:
                if isinstance(error.__cause__, MemoryError):
                    raise error.__cause__ from None
                counts["refused"] += 1
        except Exception as error:
            counts["failed"] += 1
            last = traceback.extract_tb(error.__traceback__)[-1]
            if (last.filename, last.lineno) not in failures:
                failures.add((last.filename, last.lineno))
                traceback.print_exc(limit=-4)
                print("Kept as", shutil.copy(path, folder / f"failure{len(failures)}-{path.name}"), flush=True)
    faulthandler.cancel_dump_traceback_later()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{counts.total():,} files in {time.process_time():.0f} s of CPU, peak {peak:,} MiB: {dict(counts)}")
    if not failures:
        shutil.rmtree(folder)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
