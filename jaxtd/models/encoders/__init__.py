"""The built-in encoders. A new one is a file here, and a line in `ENCODERS`."""

from jaxtd.errors import look_up
from jaxtd.models.encoders import imported, mobilenet, none, resnet, small, vgg, vit
from jaxtd.models.encoders.base import EncoderEntry

ENCODERS = {
    "vgg16": vgg.PLAIN,
    "vgg16_bn": vgg.WITH_BATCH_NORM,
    "resnet18": resnet.RESNET18,
    "resnet50": resnet.RESNET50,
    "mobilenetv3_large": mobilenet.LARGE,
    "vit_base": vit.BASE,
    "dinov2_small": vit.DINOV2_SMALL,
    "small": small.ENTRY,
    "none": none.ENTRY,
    "imported": imported.ENTRY,
}


def entry(name: object) -> EncoderEntry:
    return look_up("model.encoder", name, ENCODERS, "your own, as file.py:Name")
