"""A config whose model compiles in a moment, for tests of everything but the encoders."""

import flax.linen as nn

from jaxtd import Config, DataConfig, DevicesConfig, ModelConfig, OptimConfig, TrainConfig


class Tiny(nn.Module):
    @nn.compact
    def __call__(self, frames):
        return nn.tanh(nn.Dense(4)(nn.avg_pool(frames, (8, 8), (8, 8))))


def get_config():
    return Config(
        data=DataConfig(frames=4, size=16),
        model=ModelConfig(encoder=Tiny, hidden=5),
        optim=OptimConfig(lr=0.01, warmup=2),
        train=TrainConfig(batch_size=8, steps=6, log_every=1),
        devices=DevicesConfig(count=1),
    )
