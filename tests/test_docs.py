"""The manual's `sh` and `python` examples run as written, on presets made small."""

import dataclasses
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import jaxtd
from jaxtd.cli import arguments, main
from jaxtd.config import settings
from jaxtd.config.loading import load_config
from jaxtd.sweep import grid
from tests.making import FIXTURES, ROOT, fading, write_video

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(sh|python|csv)(?: title="(.*?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
SMALL = {"data.size": 8, "model.encoder": "small", "model.width": 1 / 16, "model.weights": None, "model.freeze": "all"}
SMALL |= {"devices.count": 1, "train.batch_size": 4}


def small(name, overrides=None):
    config = load_config(name, (overrides or {}) | {"train.steps": 2})
    preset = dataclasses.replace(config.preset, values={**config.preset.values, **SMALL})  # so that --init outranks it
    return config if name == "mine.py" else settings.to_config(settings.flatten(config) | SMALL, preset)


QUICK = ("README.md", "data.md", "labels.md", "python.md", "idle-gpu.md")
EXAMPLES = [
    pytest.param(page, id=page.name, marks=() if page.name in QUICK else pytest.mark.thorough)
    for page in PAGES
    if BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, videos, monkeypatch):
    for module in (jaxtd, arguments, grid):
        monkeypatch.setattr(module, "load_config", small, raising=False)
    Path("videos").symlink_to(videos)
    shutil.copy(videos / "darker/1.mp4", "clip.mp4")
    for saved in ("layers2.h5", "nested3.weights.h5", "nested3.json"):
        shutil.copy(FIXTURES / "keras" / saved, "model." + saved.partition(".")[2])
    for language, title, code in BLOCK.findall(page.read_text()):
        if title:
            Path(title).write_text(code)
            for number, name in enumerate(sorted(set(re.findall(r"^(\w+\.mp4),", code, re.MULTILINE)))):
                write_video(name, fading(number, 40))
        elif language == "python":
            exec(code, {})
        elif language == "sh":
            for line in code.splitlines():
                program, *words = shlex.split(line, comments=True)
                if "--init" in words:  # It needs no preset, which is where the tests choose one device.
                    words += ["--devices.count", "1"]
                assert program == "jaxtd" and main(words) == 0, line


def anchors(page):
    headings = ["", *re.findall("^#+ (.*)", page.read_text(), re.MULTILINE)]
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_flags_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), anchor
    assert set(re.findall(r"--((?:data|task|model|optim|train|devices)\.\w+)", text)) <= settings.FIELDS.keys()


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_that_contributors_are_sent_to_exist(page):
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", (ROOT / page).read_text()):
        assert (ROOT / name).exists() or (ROOT / "jaxtd" / name).exists(), name


def test_the_index_has_every_page():
    linked = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/README.md").read_text()))
    assert linked | {"README.md"} == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_the_pages_that_code_names_exist():
    files = [path for folder in ("jaxtd", "configs", "scripts") for path in (ROOT / folder).rglob("*.*")]
    for path in [*files, *ROOT.glob("*.txt"), *ROOT.glob("tests/*/*.py"), *ROOT.glob("docs/*.ipynb")]:
        if path.suffix in (".py", ".txt", ".html", ".js", ".ipynb"):
            for page, anchor in re.findall(r"(?:docs/|\]\()([\w-]+\.md)#?([\w-]*)", path.read_text()):
                assert anchor in anchors(ROOT / "docs" / page), path


def test_the_config_reference_is_current():
    assert runpy.run_path(str(ROOT / "scripts/config_reference.py"))["page"]() == (ROOT / "docs/config.md").read_text()
