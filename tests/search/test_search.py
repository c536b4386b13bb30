"""`jaxtd train` with nothing but the data."""

import signal
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.runs.directory import Run
from tests.annotations import tools
from tests.making import fading, finish, start, summary_of, wait_for, write_video

SMALL = ["--data.size", 8, "--model.width", 0.0625, "--model.hidden", 4, "--train.steps", 40, "--optim.lr", 0.02]


@pytest.mark.thorough
def test_a_killed_search_resumes_and_ends_as_one_run_that_its_config_gives_again(call):
    rows = [["path", "label", "group", "split"]]
    for n in range(28):
        # The test clips' labels are the wrong way round, so any part that they played would show.
        label = ("brighter", "darker")[(n + (n >= 24)) % 2]
        rows.append([write_video(f"{n}.mp4", fading(n)), label, n // 4, "test" if n >= 24 else "train"])
    flags = ["--data.path", tools.write_rows("list.csv", rows), "--workdir", "run", *SMALL, "--devices.count", 1]

    def finished():
        return {path: path.stat().st_mtime_ns for path in Path("run/search").glob("*/*/summary.json")}

    process = start("train", *flags)
    wait_for(lambda: len(finished()) >= 2, process)
    process.send_signal(signal.SIGKILL)
    finish(process, -signal.SIGKILL)
    before = finished()
    assert "For each clip, predict one of brighter, darker" in finish(start("train", *flags))[1]
    assert before.items() < finished().items()

    summary = summary_of("run")
    scores = summary["learning"]["scores"]
    assert (scores["val"]["count"], scores["val"]["groups"], scores["test"]["count"]) == (24, 6, 4)
    assert scores["val"]["score"] > 0.9 and scores["test"]["score"] == 0
    assert "On new data, expect" in " ".join(summary["search"]["explanation"])
    for path in finished():
        sides = {(int(Path(row.name).stem) // 4, row.split) for row in Run(path.parent).split()}
        assert len(sides) == len(dict(sides)) and 6 not in dict(sides)
    assert sum(row.split == "train" for row in Run("run").split()) == 24

    finish(start("train", "--config", "run/config.py", "--workdir", "again", "--devices.count", 1))
    first, again = (list(jaxtd.Predictor(run).predict("0.mp4").probabilities.values()) for run in ("run", "again"))
    np.testing.assert_allclose(first, again, atol=1e-6)
    assert sorted(int(Path(row["path"]).stem) for row in call("review", "run", "--json")) == [24, 25, 26, 27]
    assert "other settings" in call("train", *flags, "--data.flip", "true", code=2)
