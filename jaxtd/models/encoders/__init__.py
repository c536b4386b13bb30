"""The built-in encoders. A new one is a file here, and a line in `ENCODERS`."""

import pkgutil
from typing import TYPE_CHECKING

from jaxtd.errors import look_up

if TYPE_CHECKING:
    from jaxtd.models.encoders.base import EncoderEntry

# By module and name, so that a setting can be checked without importing JAX.
ENCODERS = {
    "vgg16": f"{__name__}.vgg:PLAIN",
    "vgg16_bn": f"{__name__}.vgg:WITH_BATCH_NORM",
    "resnet18": f"{__name__}.resnet:RESNET18",
    "resnet50": f"{__name__}.resnet:RESNET50",
    "mobilenetv3_large": f"{__name__}.mobilenet:LARGE",
    "vit_base": f"{__name__}.vit:BASE",
    "dinov2_small": f"{__name__}.vit:DINOV2_SMALL",
    "small": f"{__name__}.small:ENTRY",
    "histograms": f"{__name__}.histograms:ENTRY",
    "none": f"{__name__}.none:ENTRY",
    "imported": f"{__name__}.imported:ENTRY",
}


def place_of(name: object) -> str:
    return look_up("model.encoder", name, ENCODERS, "your own, as file.py:Name")


def entry(name: object) -> "EncoderEntry":
    return pkgutil.resolve_name(place_of(name))
