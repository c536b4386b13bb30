import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from jaxtd.cli import COMMANDS, main
from tests.making import TINY, class_folders, fading, write_video


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean train?"),
        ("train", "--config"),
        ("train --config nothing.py", "no config file or preset"),
        ("train --config vgg_gru --train.batchsize 8", "Did you mean --train.batch_size?"),
        ("train --config vgg_gru --lr=1", "Did you mean --optim.lr?"),
        ("train --config vgg_gru --data.size=big", "a whole number"),
        ("eval nowhere", "not a run"),
        ("inspect nowhere", "no file or folder"),
        ("prepare", "nothing to prepare"),
    ],
)
def test_mistakes_exit_2_with_the_fix(call, arguments, message):
    assert message in call(*arguments.split(), code=2)


def test_a_missing_library_is_named(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxtd.training.train", None)
    assert "pip install" in call("train", "--config", "vgg_gru", code=2)


def test_help_imports_no_jax():
    script = (
        "import sys; from jaxtd.cli import main\n"
        f"for command in {list(COMMANDS)}:\n"
        "    try: main([command, '--help'])\n"
        "    except SystemExit as stop: assert stop.code == 0\n"
        "assert not {'jax', 'numpy'} & sys.modules.keys()"
    )
    assert (
        "--data.frames"
        in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    )


def test_lists_and_mistaken_settings_need_no_jax():
    Path("a.csv").write_text("path,label,start,end\na.mp4,groom,1,2\na.mp4,rear,3,4\n")
    script = (
        "import sys; from jaxtd.cli import main\n"
        "assert main(['score', 'a.csv', 'a.csv']) == main(['bouts', 'a.csv']) == main(['cache']) == 0\n"
        "for flags in ('--data.size big', '--model.encoder resnet19', '--model.cell gur'):\n"
        "    assert main(['train', '--config', 'vgg_gru', *flags.split()]) == 2\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_train_eval_and_predict_agree(call, videos):
    (summary,) = call("train", "--config", TINY, f"--data.path={videos}", "--data.flip", "False", "--json")
    (run,) = Path("runs").glob("tiny-*")
    assert summary == json.loads((run / "summary.json").read_text())
    (scored,) = call("eval", run, "--trust-code", "--json", "--predictions", "p.csv")
    assert scored["confusion"] == summary["val"]["confusion"] and scored["loss"] == pytest.approx(
        summary["val"]["loss"]
    )
    predicted = {line["path"]: line for line in call("predict", run, videos, "--trust-code", "--json")}
    rows = list(csv.DictReader(Path("p.csv").read_text().splitlines()))
    assert (len(predicted), len(rows)) == (20, 4)
    for row in rows:
        assert predicted[row["path"]]["probabilities"]["darker"] == pytest.approx(float(row["p(darker)"]), abs=1e-5)


def test_predict_takes_frame_folders_and_timelines_and_goes_on_past_bad_clips(call, trained, capsys):
    Path("frames").mkdir()
    for number, frame in enumerate(fading(1)):
        Image.fromarray(frame).save(f"frames/{number}.png")
    assert call("predict", trained, "frames", "--trust-code").startswith("frames: darker")
    write_video("long.mp4", fading(0, 30))
    table = call("predict", trained, "long.mp4", "--window", 4, "--stride", 3, "--trust-code").splitlines()
    assert table[0] == "path,start,end,label,p(brighter),p(darker)" and len(table) == 4
    assert main(["predict", str(trained), "gone.mp4", "frames", "--trust-code"]) == 2
    assert "frames: darker" in capsys.readouterr().out


def test_inspect_and_prepare(call, videos):
    shutil.copytree(videos, "set")
    shutil.copy("set/darker/1.mp4", "set/darker/copy.mp4")
    Path("set/darker/empty.mp4").touch()
    (facts,) = call("inspect", "set", "--json", "--sheet", "sheet.png", "--data.size", 32)
    assert (facts["clips"], facts["classes"], facts["sizes"]) == (21, {"brighter": 10, "darker": 11}, {"32x24": 21})
    assert [Path(path).name for path in facts["duplicates"][0]] == ["1.mp4", "copy.mp4"]
    assert facts["problems"][0]["reason"].startswith("empty") and facts["seconds"]["median"] == pytest.approx(1.2)
    assert Image.open("sheet.png").height == 4 * 56  # 21 strips in 6 columns
    assert "21 usable of 22" in call("inspect", "set")
    call("prepare", "--config", TINY, "--data.path", "set", "--data.cache", "cache")
    assert len(list(Path("cache").glob("frames-v1/??/*"))) == 20  # the copy shares one


def test_doctor_alone(call, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "no")
    (found,) = call("doctor", "--json")
    assert len(found["machine"]["devices"]) == 8 and found["rates"] is None
    assert "counts as true" in call("doctor")


def write_tracks(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("ax,ay\n" + "".join(f"{number + row / 7:.3f},{row % 3}\n" for row in range(40)))


def test_inspect_finds_tracks_in_class_folders(call):
    for number in range(8):
        write_tracks(Path("set", "ab"[number % 2], f"{number}.csv"), number)
    (facts,) = call("inspect", "set", "--json")
    assert (facts["classes"], facts["channels"]) == ({"a": 4, "b": 4}, ["ax", "ay"])
    assert "as tracks" in facts["plan"][0]


def test_inspect_takes_a_list_for_tracks_though_its_first_file_is_damaged(call):
    for number in range(8):
        write_tracks(Path("files", f"{number}.csv"), number)
    Path("files/0.csv").write_text("")
    Path("list.csv").write_text("path,label\n" + "".join(f"files/{n}.csv,{'ab'[n % 2]}\n" for n in range(8)))
    (facts,) = call("inspect", "list.csv", "--json")
    assert (facts["clips"], facts["channels"]) == (7, ["ax", "ay"])


@pytest.mark.parametrize("command", ["inspect", "prepare --data.path"])
def test_only_missing_files_get_the_advice_on_the_root(call, command):
    Path("list.csv").write_text("path,label\na.mp4,a\nb.mp4,b\n")
    assert "--data.root" in call(*command.split(), "list.csv", code=2).splitlines()[-1]
    Path("a.mp4").write_text("no video")
    assert "--data.root" not in call(*command.split(), "list.csv", code=2).splitlines()[-1]


def test_stored_predictions_are_reviewed_without_jax():
    script = "import sys, jaxtd.cli.review, jaxtd.evaluation.review.page; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_inspect_imports_no_jax(tmp_path):
    class_folders(tmp_path / "videos", 4)
    script = "import sys, jaxtd.cli; assert jaxtd.cli.main(['inspect', 'videos']) == 0 and 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
