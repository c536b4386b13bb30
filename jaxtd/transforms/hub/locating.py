"""Which files `hf:NAME` stands for: a revision of a model on the Hub, or a folder as it is now."""

import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

import xxhash

from jaxtd.config.schema import HUB
from jaxtd.errors import JaxtdError

_WEIGHTS_AND_SETTINGS = (".json", ".safetensors", ".bin")


class Source(NamedTuple):
    name: str  # on the Hub, or a folder's absolute path
    revision: str  # the Hub's commit, or a checksum of the folder

    def __str__(self) -> str:
        """As a run stores model.encoder."""
        return f"{HUB}{self.name}@{self.revision}"

    def file(self, name: str) -> Path | None:
        """One of its small files, if it has that."""
        if os.path.isabs(self.name):
            return Path(self.name, name) if Path(self.name, name).exists() else None
        return _from_hub(self.name, self.revision, name)


def located(encoder: str) -> Source:
    """`encoder` is hf:NAME or hf:NAME@REVISION. Only a config is downloaded."""
    name = encoder.removeprefix(HUB)
    revision = None
    if "@" in name and not os.path.isdir(name):
        name, _, revision = name.rpartition("@")
    if (folder := Path(name).expanduser().absolute()).joinpath("config.json").is_file():
        files = sorted(path for path in folder.iterdir() if path.suffix in _WEIGHTS_AND_SETTINGS)
        checksum = _checksum(tuple((path, path.stat().st_mtime_ns) for path in files))
        if revision not in (None, checksum):
            raise JaxtdError(f"The model in {folder} has changed since the run was made. Put it back, or train anew.")
        return Source(str(folder), checksum)
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise JaxtdError(
            f"model.encoder is {encoder}, which is neither a name on Hugging Face, such as hf:facebook/dinov2-small, "
            "nor a folder with a config.json."
        )
    if not (config := _from_hub(name, revision, "config.json")):
        raise JaxtdError(f"{name} has no config.json, so transformers cannot run it. Choose another model.")
    return Source(name, config.parent.name)  # The Hub's cache has a folder for each commit.


@functools.cache
def _checksum(files: tuple[tuple[Path, int], ...]) -> str:
    """Their times are part of the key, so that changed files are read again."""
    digest = xxhash.xxh3_64()
    for path, _ in files:
        with open(path, "rb") as file:
            while block := file.read(1 << 24):
                digest.update(block)
    return digest.hexdigest()


@functools.cache
def _from_hub(name: str, revision: str | None, file: str) -> Path | None:
    """What was downloaded before is used without asking again, so a run resumes even if the Hub has moved on."""
    import huggingface_hub.errors

    try:
        if kept := huggingface_hub.try_to_load_from_cache(name, file, revision=revision):
            return Path(kept) if isinstance(kept, str) else None
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except huggingface_hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The Hub's client raises its HTTP library's errors too.
        raise JaxtdError(
            f"Cannot get {name} from Hugging Face ({first_line(error)}). Check the name, or download the model "
            "elsewhere and give its folder, as hf:FOLDER."
        ) from error


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300].rstrip(". ")
