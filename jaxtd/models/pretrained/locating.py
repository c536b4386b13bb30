"""Finding published weights, on the disk or on Hugging Face, and the preprocessing that they expect."""

import contextlib
import json
import os
import re
from pathlib import Path

from jaxtd.config.architecture import Preprocessing
from jaxtd.errors import JaxtdError


def locate(source: str) -> tuple[str, Preprocessing | None]:
    if source.lower().endswith((".pt", ".pth", ".bin", ".pkl", ".ckpt")):
        raise JaxtdError(
            f"{source} is a pickle, which could run code. Convert it: "
            "safetensors.torch.save_file(model.state_dict(), 'model.safetensors')"
        )
    if os.path.isfile(source):
        return source, _preprocessing(os.path.dirname(source))
    if os.path.isfile(inside := os.path.join(source, "model.safetensors")):
        return locate(inside)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) or source.lower().endswith((".safetensors", ".h5", ".hdf5")):
        raise JaxtdError(
            f"There is no file {source}. Give a .safetensors or .h5 file, or a name such as timm/resnet18.a1_in1k."
        )
    import huggingface_hub.errors

    # What was downloaded before is used without asking again, which takes long where there is no network.
    kept = [huggingface_hub.try_to_load_from_cache(source, name) for name in ("model.safetensors", "config.json")]
    if isinstance(kept[0], str) and kept[1]:
        return locate(kept[0])
    try:
        path = huggingface_hub.hf_hub_download(source, "model.safetensors")
        with contextlib.suppress(huggingface_hub.errors.EntryNotFoundError):  # timm's models have none
            huggingface_hub.hf_hub_download(source, "preprocessor_config.json")
        huggingface_hub.hf_hub_download(source, "config.json")  # last, so that it shows that all are there
        return path, _preprocessing(os.path.dirname(path))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise JaxtdError(
            f"Cannot get {source} from Hugging Face ({str(error).strip().partition(chr(10))[0]}). Check the name, or "
            "download its model.safetensors elsewhere and give that file."
        ) from error


def _preprocessing(folder: str) -> Preprocessing | None:
    """What the description by timm or transformers says, if there is one."""
    for name, keys in (("config.json", ("mean", "std")), ("preprocessor_config.json", ("image_mean", "image_std"))):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            stored = json.loads(Path(folder, name).read_bytes())
            if stored.get("architecture", "").startswith("tf_"):  # Their arrays fit, and would give other features.
                raise JaxtdError(f"{stored['architecture']} pads as TensorFlow does. Use timm's weights without tf_.")
            stored = stored.get("pretrained_cfg", stored)
            mean, std = (tuple(round(255 * value, 6) for value in stored[key]) for key in keys)
            return Preprocessing(mean, std)
    return None
