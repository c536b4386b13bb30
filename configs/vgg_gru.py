"""The reference model: VGG16 on each frame, and a GRU of 6.

Copy this file and edit it, or override any field with a flag: --data.path videos --optim.lr 1e-4
"""

from jaxtd import Config, DataConfig, ModelConfig, OptimConfig, TrainConfig


def get_config() -> Config:
    return Config(
        data=DataConfig(
            path=None,  # a folder with a folder of videos for each class; None trains on generated clips
            frames=3,  # of a short clip; a longer one gives two a second
            size=224,
        ),
        model=ModelConfig(
            encoder="vgg16",  # 13 convolutions of 3x3, in five groups that each end in a max pool
            width=1.0,  # 64, 128, 256, 512 and 512 channels
            features="flatten",  # 7 x 7 x 512 = 25,088 a frame
            cell="gru",
            hidden=6,
            readout="last",
        ),
        # Without batch norm, VGG16 needs a small rate, a warm-up and clipping to learn from scratch.
        optim=OptimConfig(name="adam", lr=5e-5, schedule="constant", warmup=20, clip_norm=1.0),
        train=TrainConfig(
            batch_size=16,  # over all devices; `jaxtd doctor --config ...` says how many would fit
            epochs=30,
            precision="auto",
        ),
    )
