"""Which data a run uses after it was moved or copied."""

import shutil
from pathlib import Path

import pytest

from jaxtd.runs.directory import Run, SplitRow
from tests.making import write_run


@pytest.fixture
def project(in_own_folder):
    folder = Path("first").absolute()
    folder.mkdir()
    (folder / "a.mp4").write_bytes(b"a recording")
    (folder / "events.csv").write_text("path,label\na.mp4,groom\n")
    write_run(folder / "run", {"data.path": str(folder / "events.csv")})
    Run(folder / "run").write_split([SplitRow(str(folder / "a.mp4"), "groom", "train", "digest")])
    return folder


def folders_used_by(path):
    run = Run(path)
    return {Path(file).parent.name for file in (run.record().config.data.path, run.split()[0].name)}


@pytest.mark.parametrize("put", [shutil.copytree, shutil.move])
def test_a_run_uses_the_labels_that_came_with_it(project, put):
    put(project, "deeper/second")
    Path("deeper/second/events.csv").write_text("path,label\na.mp4,rear\n")
    assert folders_used_by("deeper/second/run") == {"second"}


@pytest.mark.parametrize("beside", [[], ["events.csv"], ["events.csv", "a.mp4"]])
def test_a_run_that_came_alone_keeps_its_own_data(project, beside):
    shutil.copytree(project / "run", "other/run")
    for name in beside:
        Path("other", name).write_text("of another study")
    assert folders_used_by("other/run") == {"first"}
