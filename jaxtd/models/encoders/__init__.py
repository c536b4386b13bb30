"""The built-in encoders. A new one is a file here, and a line in `ENCODERS`."""

import pkgutil
from typing import TYPE_CHECKING

from jaxtd.config.schema import HUB
from jaxtd.errors import look_up
from jaxtd.models.parts import Paper, Part, Use

if TYPE_CHECKING:
    from jaxtd.models.encoders.base import EncoderEntry

_VGG = Paper(
    "Simonyan K, Zisserman A",
    2015,
    "Very deep convolutional networks for large-scale image recognition. International Conference on Learning "
    "Representations. arXiv:1409.1556.",
)
_RESNET = Paper(
    "He K, Zhang X, Ren S, Sun J",
    2016,
    "Deep residual learning for image recognition. Proceedings of the IEEE Conference on Computer Vision and Pattern "
    "Recognition, 770-778.",
)
# The search tries those that suit one use in this order, and the first gives its recipes their plain names. So a new
# one goes last.
ENCODERS = {
    "vgg16": Part(f"{__name__}.vgg:PLAIN", "VGG16", None, _VGG),
    "vgg16_bn": Part(f"{__name__}.vgg:WITH_BATCH_NORM", "VGG16 with batch norm", None, _VGG),
    "resnet18": Part(f"{__name__}.resnet:RESNET18", "ResNet-18", Use.LOOKS, _RESNET, "timm/resnet18.a1_in1k"),
    "dinov2_small": Part(
        f"{__name__}.vit:DINOV2_SMALL",
        "DINOv2",
        Use.DETAILS,
        Paper(
            "Oquab M, Darcet T, Moutakanni T, Vo HV, Szafraniec M, Khalidov V, Fernandez P, Haziza D, Massa F, "
            "El-Nouby A, et al",
            2024,
            "DINOv2: learning robust visual features without supervision. Transactions on Machine Learning Research. "
            "arXiv:2304.07193.",
        ),
        "facebook/dinov2-small",
    ),
    "resnet50": Part(f"{__name__}.resnet:RESNET50", "ResNet-50", Use.DETAILS, _RESNET, "timm/resnet50.a1_in1k"),
    "mobilenetv3_large": Part(
        f"{__name__}.mobilenet:LARGE",
        "MobileNetV3",
        Use.MOTION,
        Paper(
            "Howard A, Sandler M, Chu G, Chen LC, Chen B, Tan M, Wang W, Zhu Y, Pang R, Vasudevan V, Le QV, Adam H",
            2019,
            "Searching for MobileNetV3. Proceedings of the IEEE/CVF International Conference on Computer Vision, "
            "1314-1324.",
        ),
        "timm/mobilenetv3_large_100.ra_in1k",
    ),
    "vit_base": Part(
        f"{__name__}.vit:BASE",
        "ViT-B",
        None,
        Paper(
            "Dosovitskiy A, Beyer L, Kolesnikov A, Weissenborn D, Zhai X, Unterthiner T, Dehghani M, Minderer M, "
            "Heigold G, Gelly S, Uszkoreit J, Houlsby N",
            2021,
            "An image is worth 16x16 words: transformers for image recognition at scale. International Conference on "
            "Learning Representations. arXiv:2010.11929.",
        ),
        "google/vit-base-patch16-224",
    ),
    "small": Part(f"{__name__}.small:ENTRY", "a small network", Use.SCRATCH, shortest_side=8),
    "histograms": Part(f"{__name__}.histograms:ENTRY", "histograms", None, is_network=False),
    "none": Part(f"{__name__}.none:ENTRY", "the pixels", None, is_network=False, shortest_side=8),
    "imported": Part(f"{__name__}.imported:ENTRY", "an imported network", None),
}


def place_of(name: object) -> str:
    if str(name).startswith(HUB):  # Its stream holds the features already.
        return ENCODERS["none"].place
    return look_up("model.encoder", name, ENCODERS, "hf:NAME, or your own, as file.py:Name").place


def described(name: object) -> Part:
    if str(name).startswith(HUB):
        model, _, revision = str(name).removeprefix(HUB).partition("@")
        return Part(place_of(name), f"{model} (revision {revision[:8]})" if revision else model, None)
    return ENCODERS.get(str(name), Part(str(name), "a custom encoder", None))


def entry(name: object) -> "EncoderEntry":
    return pkgutil.resolve_name(place_of(name))
