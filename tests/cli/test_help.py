"""The help shows what most people need, and the rest on request."""

import re
import subprocess
import sys

import pytest

from jaxtd.cli import main
from jaxtd.config import settings
from jaxtd.config.loading import load_config, presets
from jaxtd.models.encoders import ENCODERS
from jaxtd.models.sequence import SEQUENCE_MODELS
from jaxtd.selection.recipes import RECIPES


def settings_in(text):
    return set(re.findall(r"^  --(\w+\.\w+) ", text, re.MULTILINE))


@pytest.fixture
def shown(capsys):
    def show(*words):
        with pytest.raises(SystemExit, match="0"):
            main(words)
        return capsys.readouterr().out

    return show


@pytest.mark.parametrize("command", ["train", "sweep", "inspect", "prepare", "doctor"])
def test_a_dozen_settings_are_shown_and_the_rest_on_request(command, shown):
    short = shown(command, "--help")
    assert len(settings_in(short)) == 12 and "--help-all" in short
    assert settings_in(shown(command, "--help-all")) == settings.FIELDS.keys()


def test_a_command_with_few_settings_shows_them_all(shown):
    text = shown("import", "--help")
    assert {"data.size", "data.resize"} <= settings_in(text)
    assert "--help-all" not in text and "presets" not in text


def test_each_preset_is_listed_with_whether_its_encoder_is_frozen(shown):
    lines = shown("train", "--help").partition("\npresets:\n")[2].splitlines()
    abouts = dict(line.split(maxsplit=1) for line in lines)
    assert abouts.keys() == presets().keys()
    for name, about in abouts.items():
        assert ("frozen" in about) == (load_config(name).model.freeze == "all")


def test_the_registries_are_listed_without_jax():
    script = (
        "import sys; sys.modules['jax'] = sys.modules['flax'] = None\n"
        "from jaxtd.cli import main; main(['train', '--help-all'])"
    )
    text = subprocess.check_output([sys.executable, "-c", script], text=True)
    for name in [*ENCODERS, *SEQUENCE_MODELS, *(recipe.name for recipe in RECIPES)]:
        assert f"\n  {name} " in text
    assert "boris" in text.lower() and "DeepLabCut" in text
