"""The encoders h_theta (Table 2) and the plain network that the heads are made of (Table 4)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, layer_norm

from cdwm.config import Config
from cdwm.model.changes import frame_changes

# Scenery fills the screen and moving things are a few pixels, so scenery is turned down.
_STILL_FRAME_GAIN = 0.25


def mlp(*sizes: int, zero_output: bool = False) -> nn.Sequential:
    """Linear layers with ReLU between them. A zero output layer starts the network neutral."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes):
        last = nn.Linear(inputs, outputs)
        layers += [last, nn.ReLU(inplace=True)]
    if zero_output:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return nn.Sequential(*layers[:-1])


class ImageEncoder(nn.Module):
    """Stacked frames `[batch, height, width, frames * colours]`, uint8, to `[batch, latent]`."""

    gain: Tensor

    def __init__(self, shape: tuple[int, ...], frames: int, config: Config) -> None:
        super().__init__()
        height, width, depth = shape
        self.colours = depth // frames
        self.differences = config.frame_differences and frames > 1
        self.evens = config.even_changes
        is_last_frame = torch.arange(depth) >= depth - self.colours
        gain = torch.where(is_last_frame & self.differences, _STILL_FRAME_GAIN, 1) / 255
        self.register_buffer("gain", gain[:, None, None], persistent=False)

        channels, stride, kernel = config.channels, config.first_stride, config.kernel_size
        self.first = nn.Conv2d(depth, channels[0], 4, stride, int(stride < 4), bias=False)
        layers: list[nn.Module] = [nn.BatchNorm2d(channels[0]), nn.ReLU(inplace=True)]
        for inputs, outputs in pairwise(channels):
            convolution = nn.Conv2d(inputs, outputs, kernel, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.rest = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        with torch.no_grad():
            features = self.rest.eval()(self.first(torch.zeros(1, depth, height, width))).numel()
        self.to_latent = nn.Linear(features, config.latent_size)
        self.train()

    def forward(self, observation: Tensor) -> Tensor:
        if self.differences:
            observation = frame_changes(observation, self.colours, self.evens)
        pixels = observation.float().permute(0, 3, 1, 2)
        kernel = self.first.weight * self.gain  # cheaper than scaling the batch
        features = conv2d(pixels, kernel, None, self.first.stride, self.first.padding)
        return _normalised(self.to_latent(self.rest(features).permute(0, 2, 3, 1).flatten(1)))


def _normalised(latent: Tensor) -> Tensor:
    """Mean 0 and variance 1 across dimensions, so that the latent has one scale throughout."""
    return layer_norm(latent.float(), latent.shape[-1:])


class VectorEncoder(nn.Module):
    """Vectors `[batch, features]` to `[batch, latent]`."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        features: int,
        hidden_size: int,
        latent_size: int,
        rescaled: tuple[tuple[int, float, float], ...] = (),
    ) -> None:
        super().__init__()
        self.layers = mlp(features, hidden_size, hidden_size, latent_size)
        # If they are in use they are stored, so that the weights fit no agent that lacks them.
        self.register_buffer("mean", torch.zeros(features), persistent=bool(rescaled))
        self.register_buffer("deviation", torch.ones(features), persistent=bool(rescaled))
        if rescaled:  # see `Task`
            index, mean, deviation = map(torch.tensor, zip(*rescaled, strict=True))
            self.mean[index], self.deviation[index] = mean, deviation

    def forward(self, observation: Tensor) -> Tensor:
        # asinh is the identity near zero and tames features that are in the thousands.
        standardised = (observation.float() - self.mean) / self.deviation
        return _normalised(self.layers(torch.asinh(standardised)))
