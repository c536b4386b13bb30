"""From decoded frames to the tensors that a model takes, as its own files describe."""

from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np
import torch
import transformers
from PIL import Image

from jaxtd.transforms.hub.locating import Source

Tensors = Mapping[str, torch.Tensor]
Run = Sequence[np.ndarray]  # uint8 RGB frames that the model takes together; one, for a model of images
Preprocess = Callable[[Sequence[Run], bool], Tensors]  # It resizes and crops them only if the flag is true.
_FILTERS = {Image.Resampling.BILINEAR: "bilinear", Image.Resampling.BICUBIC: "bicubic"}


def of(source: Source, config: transformers.PreTrainedConfig, is_video: bool) -> Preprocess:
    is_video_alone = is_video and type(config) not in transformers.IMAGE_PROCESSOR_MAPPING
    if is_video_alone and (described := source.file("video_preprocessor_config.json")):
        return msgspec.json.decode(described.read_bytes(), type=_VideoProcessor)
    processor = transformers.AutoImageProcessor.from_pretrained(
        source.name, revision=source.revision, trust_remote_code=False
    )

    def preprocess(runs: Sequence[Run], resizes: bool) -> Tensors:
        images = [[Image.fromarray(frame) for frame in run] for run in runs]
        if steps := getattr(processor, "val_transforms", None):  # timm's, whose first two resize and crop
            steps = steps if resizes else type(steps)(steps.transforms[2:])
            return {"pixel_values": torch.stack([steps(image) for (image,) in images])}
        off = {name: False for name in ("do_resize", "do_center_crop") if hasattr(processor, name) and not resizes}
        return dict(processor(images if is_video else [image for (image,) in images], return_tensors="pt", **off))

    return preprocess


class _VideoProcessor(msgspec.Struct):
    """The steps of transformers' video processors. Those import torchvision, which some builds of PyTorch lack."""

    size: dict[str, int | None]
    image_mean: tuple[float, float, float]
    image_std: tuple[float, float, float]
    resample: Image.Resampling = Image.Resampling.BILINEAR
    crop_size: dict[str, int | None] | None = None
    do_center_crop: bool | None = None
    do_normalize: bool | None = True
    rescale_factor: float = 1 / 255

    def __call__(self, runs: Sequence[Run], resizes: bool) -> Tensors:
        videos = torch.stack([torch.stack([self._frame(frame, resizes) for frame in run]) for run in runs])
        videos = videos * self.rescale_factor
        if self.do_normalize:
            videos = (videos - torch.tensor(self.image_mean).view(3, 1, 1)) / torch.tensor(self.image_std).view(3, 1, 1)
        return {"pixel_values_videos": videos}

    def _frame(self, frame: np.ndarray, resizes: bool) -> torch.Tensor:
        image = torch.tensor(frame).permute(2, 0, 1)
        if not resizes:
            return image
        if shortest := self.size.get("shortest_edge"):
            sides = [int(shortest * side / min(frame.shape[:2])) for side in frame.shape[:2]]
        else:
            sides = _sides(self.size)
        image = torch.nn.functional.interpolate(image[None], sides, mode=_FILTERS[self.resample], antialias=True)[0]
        if not (self.do_center_crop and self.crop_size):
            return image
        height, width = _sides(self.crop_size)
        top = (sides[0] - height) // 2
        left = (sides[1] - width) // 2
        return image[:, top : top + height, left : left + width]


def _sides(size: Mapping[str, int | None]) -> list[int]:
    return msgspec.convert([size.get("height"), size.get("width")], list[int])
