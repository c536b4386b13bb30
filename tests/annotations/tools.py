"""Videos, and their labels as annotation tools write them. The layouts follow each tool's source.

An event is (label, start, end), in seconds of a player's clock unless a writer says otherwise.
"""

import csv
import itertools
import json
import os
from fractions import Fraction
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import av
import numpy as np

import jaxtd
from jaxtd import tasks
from jaxtd.annotations.metrics import runs
from jaxtd.annotations.read import list_clips, read_clips
from jaxtd.annotations.table import LabelType
from jaxtd.data import examining, examples
from jaxtd.data.cache.frames import FrameCache


def video(path, times=None, rate=10, frames=100):
    """Frames at `times`. If the first is after 0, the sound has begun before it."""
    times = np.arange(frames) / rate if times is None else times
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", format="mov") as container:
        picture = container.add_stream("png", rate=Fraction(rate).limit_denominator(1001))
        codec = picture.codec_context
        codec.width, codec.height, codec.pix_fmt = 8, 8, "rgb24"
        picture.time_base = codec.time_base = Fraction(1, 120_000)
        if times[0]:
            sound = container.add_stream("pcm_s16le", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(sound.encode(silence))
        grain = np.random.default_rng(list(str(path).encode())).integers(0, 256, (8, 8, 3), np.uint8)
        for number, time in enumerate(times):
            grain[0] = number % 256
            frame = av.VideoFrame.from_ndarray(grain, "rgb24")
            frame.pts, frame.time_base = round(time * 120_000), Fraction(1, 120_000)
            container.mux(picture.encode(frame))
        container.mux(picture.encode())


def frames_of(path, kind="multilabel", **data):
    """By recording, each label's first and last frames, with those that are unknown under "?". Also the warnings."""
    chosen = {f"data.{key}": value for key, value in data.items()} | {"data.path": os.path.abspath(path)}
    fixed = {"task.kind": kind, "task.per_frame": True, "data.size": 8, "data.cache": "off"}
    config = jaxtd.load_config("vgg_gru", fixed | chosen)
    listing, cache = list_clips(config.data, None, tasks.label_type(config)), FrameCache(config)
    usable, problems = examining.examine(listing, cache)
    assert not problems
    task, found = tasks.for_clips(config, listing.clips, listing.classes), {}
    for example in examples.of(usable, task, cache.sampler):
        masks = {task.names[k]: example.target[:, k] > 0 for k in task.labels} | {"?": np.isnan(example.target).any(1)}
        name = os.path.relpath(example.clip.media.name)
        assert name not in found
        found[name] = {label: [(a, b - 1) for a, b in runs(m).tolist()] for label, m in masks.items() if m.any()}
    return found, " ".join(listing.notes)


def write_rows(path, rows, delimiter=",", **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter, **options).writerows(rows)
    return path


def write_text(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, "utf-8")
    return path


def observation(name, lengths, events, offset=0):
    """`lengths` are the seconds of its files, by name. BORIS adds the offset to every time that it records."""
    return name, lengths, [(label, start + offset, end + offset) for label, start, end in events], offset


def _playing_at(lengths, time):
    """BORIS does not take the offset off to find this."""
    ends = itertools.accumulate(lengths.values())
    return next((name for name, end in zip(lengths, ends) if time < end), "Not found")


def _media(lengths):
    return f"player #1:{';'.join(lengths)}", ";".join(f"{n:.3f}" for n in lengths.values()), "25.000"


def _marks(events):
    points = [(start, label, "POINT") for label, start, end in events if start == end]
    states = [[(start, label, "START"), (end, label, "STOP")] for label, start, end in events if start < end]
    return sorted([*points, *itertools.chain(*states)], key=lambda mark: (mark[0], mark[2] != "STOP"))


def boris_aggregated(path, *observations):
    header = (
        "Observation id,Observation date,Description,Observation type,Source,Time offset (s),Coding duration,"
        "Media duration (s),FPS (frame/s),Subject,Observation duration by subject by observation,Behavior,"
        "Behavioral category,Behavior type,Start (s),Stop (s),Duration (s),Media file name,Image index start,"
        "Image index stop,Image file path start,Image file path stop,Comment start,Comment stop"
    )
    rows = [header.split(",")]
    for name, lengths, events, offset in observations:
        source, durations, rate = _media(lengths)
        for label, start, end in sorted(events):  # by behaviour, and not by time
            kind, duration = ("POINT", "NA") if start == end else ("STATE", f"{end - start:.3f}")
            about = [name, "2026-01-05 10:00:00", "", "Media file", source, offset, "9.000", durations, rate]
            event = ["No focal subject", 4, label, "Not defined", kind, f"{start:.3f}", f"{end:.3f}", duration]
            rows.append([*about, *event, _playing_at(lengths, start), "NA", "NA", "NA", "NA", "", ""])
    return write_rows(path, rows)


def boris_tabular(path, *observations):
    header = (
        "Observation id,Observation date,Description,Observation duration,Observation type,Source,Time offset (s),"
        "Media duration (s),FPS,Subject,Behavior,Behavioral category,Behavior type,Time,Media file name,Image index,"
        "Image file path,Comment"
    )
    rows = [header.split(",")]
    for name, lengths, events, offset in observations:
        source, durations, rate = _media(lengths)
        about = [name, "2026-01-05 10:00:00", "", "9.000", "Media file(s)", source, offset, durations, rate]
        for time, label, status in _marks(events):
            rows.append([*about, "", label, "", status, f"{time:.3f}", _playing_at(lengths, time), "NA", "NA", ""])
    return write_rows(path, rows, "\t")


def boris_project(path, *observations, interval=(0, 0)):
    kinds = {label: start < end for _, _, events, _ in observations for label, start, end in events}
    ethogram = [{"type": "State event" if is_state else "Point event", "code": c} for c, is_state in kinds.items()]
    stored = {
        name: {
            "file": {"1": list(lengths), **{str(player): [] for player in range(2, 9)}},
            "type": "MEDIA",
            "time offset": offset,
            "events": [[round(time, 3), "", label, "", "", "NA"] for time, label, _ in _marks(events)],
            "observation time interval": interval,
            "media_info": {"length": lengths, "offset": {"1": 0.0}},
        }
        for name, lengths, events, offset in observations
    }
    project = {"project_format_version": "7.0", "behaviors_conf": dict(enumerate(ethogram)), "observations": stored}
    return write_text(path, json.dumps(project))


def boris_edited(path, subjects=(), behaviours=(), **changes):
    """Declares further subjects and states in a project, and changes its observations, each named by a keyword."""
    project = json.loads(Path(path).read_text())
    project["subjects_conf"] = {str(n): {"key": "", "name": name, "description": ""} for n, name in enumerate(subjects)}
    for code in behaviours:
        project["behaviors_conf"][str(len(project["behaviors_conf"]))] = {"type": "State event", "code": code}
    for name, change in changes.items():
        project["observations"][name] |= change
    return write_text(path, json.dumps(project))


def boris_marks(*states):
    """A project's events, from (subject, behaviour, start, end)."""
    return sorted([at, subject, code, "", "", "NA"] for subject, code, *times in states for at in times)


def rows_of(path, **data):
    """By recording, each row's subject, label, start and end. Also the labels that the source declares."""
    listing = read_clips(path, jaxtd.DataConfig(**data), LabelType(several=True, per_frame=True))
    found = {
        os.path.relpath(clip.media.name): {
            (row.subject, "?" if row.is_unknown else ";".join(name for name, _ in row.values), *row.span[:2])
            for row in clip.annotations
        }
        for clip in listing.clips
    }
    return found, listing.classes


def timeline(label, first, last, control="behaviour"):
    """Frames from 1, at the project's rate."""
    value = {"ranges": [{"start": first, "end": last}], "timelinelabels": [label]}
    return {"from_name": control, "to_name": "video", "type": "timelinelabels", "value": value}


def segment(label, start, end):
    value = {"start": start, "end": end, "channel": 0, "labels": [label]}
    return {"from_name": "behaviour", "to_name": "audio", "type": "labels", "value": value}


def choice(control, label):
    return {"from_name": control, "to_name": "video", "type": "choices", "value": {"choices": [label]}}


def box(control="box", kind="videorectangle", key="labels"):
    sequence = [{"frame": 21, "enabled": True, "x": 25, "y": 25, "width": 50, "height": 50, "time": 2.1}]
    value = {"framesCount": 100, "duration": 10, "sequence": sequence, key: ["groom"]}
    return {"from_name": control, "to_name": "video", "type": kind, "value": value}


def task(name, *annotations, **data):
    """Each annotation is a list of results, by annotator 1, 2, and so on."""
    return {"video": name, **data}, annotations


def studio_json(path, *tasks):
    listed = [
        {
            "id": number,
            "annotations": [
                {"id": 10 * number + by, "completed_by": by, "result": result, "was_cancelled": False}
                for by, result in enumerate(annotations, 1)
            ],
            "data": data,
        }
        for number, (data, annotations) in enumerate(tasks, 1)
    ]
    return write_text(path, json.dumps(listed))


def _minimal(tasks):
    """The converter puts the newest annotation first, and writes a lone choice bare."""
    for number, (data, annotations) in enumerate(tasks, 1):
        for by, results in reversed(list(enumerate(annotations, 1))):
            controls = {}
            for result in results:
                value = result["value"]
                controls.setdefault(result["from_name"], []).append(
                    value["choices"][0] if "choices" in value else value
                )
            controls = {name: each[0] if isinstance(each[0], str) else each for name, each in controls.items()}
            about = {"annotator": by, "annotation_id": 10 * number + by, "created_at": "2026-01-05T10:00:00Z"}
            yield data | {"id": number} | controls | about | {"lead_time": 5.2}


def studio_min(path, *tasks):
    return write_text(path, json.dumps(list(_minimal(tasks))))


def studio_csv(path, *tasks):
    records = list(_minimal(tasks))
    header = sorted({key for record in records for key in record})
    rows = [[json.dumps(cell) if isinstance(cell := r.get(key, ""), list) else cell for key in header] for r in records]
    return write_rows(path, [header, *rows], quoting=csv.QUOTE_NONNUMERIC)


def eaf(path, name, tiers, origin=0):
    """ELAN's clock starts at the video's second `origin`."""
    slots, body = [], []
    for tier, events in tiers.items():
        body.append(f'<TIER LINGUISTIC_TYPE_REF="default-lt" TIER_ID={quoteattr(tier)}>')
        for label, *times in events:
            slots += [round(1000 * (time - origin)) for time in times]
            body.append(
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{len(slots)}" TIME_SLOT_REF1="ts{len(slots) - 1}" '
                f'TIME_SLOT_REF2="ts{len(slots)}"><ANNOTATION_VALUE>{escape(label)}</ANNOTATION_VALUE>'
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body.append("</TIER>")
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<ANNOTATION_DOCUMENT AUTHOR="" DATE="2026-01-05T10:00:00+01:00" FORMAT="3.0" VERSION="3.0">',
        '<HEADER MEDIA_FILE="" TIME_UNITS="milliseconds">',
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///C:/lab/{name}" MIME_TYPE="video/mp4" RELATIVE_MEDIA_URL="./{name}"'
        + (f' TIME_ORIGIN="{round(1000 * origin)}"/>' if origin else "/>"),
        "</HEADER><TIME_ORDER>",
        *(f'<TIME_SLOT TIME_SLOT_ID="ts{n}" TIME_VALUE="{time}"/>' for n, time in enumerate(slots, 1)),
        "</TIME_ORDER>",
        *body,
        '<LINGUISTIC_TYPE GRAPHIC_REFERENCES="false" LINGUISTIC_TYPE_ID="default-lt" TIME_ALIGNABLE="true"/>',
        "</ANNOTATION_DOCUMENT>",
    ]
    return write_text(path, "\n".join(lines))


def _elan_times(start, end, forms):
    written = {
        "hh:mm:ss.ms": lambda time: f"00:{time // 60:02.0f}:{time % 60:06.3f}",
        "ss.msec": lambda time: str(float(round(time, 3))),
        "msec": lambda time: str(round(1000 * time)),
    }
    return [written[form](round(time, 3)) for time in (start, end, end - start) for form in forms]


def elan_text(path, tiers, forms=("hh:mm:ss.ms", "ss.msec"), by_tier=False, linked=None):
    """`by_tier` is its option of a separate column for each tier, which alone writes a header."""
    rows = [[f'"#file:///C:/lab/{linked} -- offset: 0, duration: 00:00:10.000 / 10.000 / 10000"'], []] if linked else []
    if by_tier:
        rows.append(
            [*(f"{side} - {form}" for side in ("Begin Time", "End Time", "Duration") for form in forms), *tiers]
        )
    for tier, events in tiers.items():
        for label, start, end in events:
            times = _elan_times(start, end, forms)
            rows.append([*times, *(label * (each == tier) for each in tiers)] if by_tier else [tier, "", *times, label])
    return write_text(path, "".join("\t".join(row) + "\n" for row in rows))


def deepethogram(folder, name, flags):
    """`flags` are by label, with -1 for a frame that is not labelled yet. The video goes into the returned folder."""
    rows = [[n, -1 if -1 in row else int(not any(row)), *row] for n, row in enumerate(zip(*flags.values()))]
    write_text(f"{folder}/project_config.yaml", f"project:\n  class_names: {['background', *flags]}\n")
    write_rows(f"{folder}/DATA/{name}/{name}_labels.csv", [["", "background", *flags], *rows])
    write_rows(f"{folder}/DATA/{name}/{name}_predictions.csv", [["", "background", *flags], [0, 0, *[1] * len(flags)]])
    write_text(f"{folder}/DATA/{name}/record.yaml", f"label: {name}_labels.csv\nrgb: {name}.mp4\n")
    return f"{folder}/DATA/{name}"


def simba(folder, name, flags):
    """Its last measurements happen to be 0 or 1, and its other folders have tables of the same name."""
    targets = "".join(f"target_name_{n} = {label}\n" for n, label in enumerate(flags, 1))
    write_text(f"{folder}/project_config.ini", f"[SML settings]\nno_targets = {len(flags)}\n{targets}")
    measured = ["Nose_x", "Nose_y", "Nose_p", "Low_prob_detections_0.1", "Nest Animal_1 in zone"]
    rows = [[n, n / 3, 20.5, 0.99, 0, n % 2, *row] for n, row in enumerate(zip(*flags.values()))]
    write_rows(f"{folder}/csv/targets_inserted/{name}.csv", [["", *measured, *flags], *rows])
    write_rows(f"{folder}/csv/features_extracted/{name}.csv", [["", *measured], *(row[:6] for row in rows)])
    return f"{folder}/videos"
