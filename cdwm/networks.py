"""The encoders h_theta (Table 2) and the plain network that the heads are made of (Table 4)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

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

    mixing: Tensor

    def __init__(
        self,
        shape: tuple[int, ...],
        frames: int,
        channels: tuple[int, ...],
        first_stride: int,
        latent_size: int,
        differences: bool,
    ) -> None:
        super().__init__()
        height, width, depth = shape
        self.register_buffer("mixing", _input_mixing(depth, frames, differences), persistent=False)
        padding = 0 if first_stride == 4 else 1
        self.first = nn.Conv2d(depth, channels[0], 4, first_stride, padding, bias=False)
        layers: list[nn.Module] = [nn.BatchNorm2d(channels[0]), nn.ReLU(inplace=True)]
        for inputs, outputs in pairwise(channels):
            convolution = nn.Conv2d(inputs, outputs, 4, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.rest = nn.Sequential(*layers)
        cells = 1
        for side in height, width:
            cells *= ((side + 2 * padding - 4) // first_stride + 1) // 2 ** (len(channels) - 1)
        self.to_latent = nn.Sequential(
            nn.Linear(cells * channels[-1], latent_size),
            nn.LayerNorm(latent_size, elementwise_affine=False),
        )

    def forward(self, observation: Tensor) -> Tensor:
        pixels = observation.float().permute(0, 3, 1, 2)  # a view: memory stays channels-last
        # Scaling and differencing are linear, so they are applied to the small kernel
        # instead of to the large batch.
        kernel = torch.einsum("omhw,mi->oihw", self.first.weight, self.mixing)
        features = nn.functional.conv2d(pixels, kernel, None, self.first.stride, self.first.padding)
        return self.to_latent(self.rest(features).permute(0, 2, 3, 1).flatten(1))


def _input_mixing(depth: int, frames: int, differences: bool) -> Tensor:
    """The matrix from raw channels (oldest frame first) to the channels that are convolved."""
    mixing = torch.eye(frames)
    if differences:
        mixing = torch.diag(torch.ones(frames - 1), 1) - mixing
        mixing[-1, -1] = _STILL_FRAME_GAIN
    return torch.kron(mixing, torch.eye(depth // frames)) / 255


class VectorEncoder(nn.Module):
    """Vectors `[batch, features]` to `[batch, latent]`."""

    def __init__(self, features: int, hidden_size: int, latent_size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *mlp(features, hidden_size, hidden_size, latent_size),
            nn.LayerNorm(latent_size, elementwise_affine=False),
        )

    def forward(self, observation: Tensor) -> Tensor:
        # asinh is the identity near zero and tames features that are in the thousands.
        return self.layers(torch.asinh(observation.float()))
