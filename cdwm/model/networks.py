"""The encoders h_theta (Table 2) and the plain network that the heads are made of (Table 4)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, layer_norm, pad

from cdwm.config import Config

# Scenery fills the screen and moving things are a few pixels, so scenery is turned down.
_STILL_FRAME_GAIN = 0.25
_EVEN_CHANGE = 8  # grey levels, as a root mean square over the picture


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
    subtracted: Tensor

    def __init__(self, shape: tuple[int, ...], frames: int, config: Config) -> None:
        super().__init__()
        height, width, depth = shape
        self.colours = depth // frames
        self.differences = config.frame_differences and frames > 1
        self.evens = config.even_changes
        is_last_frame = torch.arange(depth) >= depth - self.colours
        gain = torch.where(is_last_frame & self.differences, _STILL_FRAME_GAIN, 1) / 255
        self.register_buffer("gain", gain[:, None, None], persistent=False)
        self.register_buffer("subtracted", ~is_last_frame.repeat(width), persistent=False)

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
        kernel, step = self.first.weight * self.gain, self.colours  # cheaper than scaling the batch
        mixed = torch.is_autocast_enabled(observation.device.type)
        pixels = observation.to(torch.float32, copy=True)  # on a CPU, quicker than bfloat16 here
        if self.differences and observation.is_cpu and not (mixed or self.evens):
            # Convolution is linear, so the kernel can do the subtracting if it is not rounded.
            kernel = kernel - pad(kernel[:, :-step], (0, 0, 0, 0, step, 0))
        elif self.differences:
            self._keep_changes(pixels)
        features = conv2d(
            pixels.permute(0, 3, 1, 2), kernel, None, self.first.stride, self.first.padding
        )
        return _normalised(self.to_latent(self.rest(features).permute(0, 2, 3, 1).flatten(1)))

    def _keep_changes(self, pixels: Tensor) -> None:
        """In place: from each frame but the last, subtract the next."""
        (batch, _, width, depth), step = pixels.shape, self.colours
        rows = pixels.flatten(2)  # whole rows vectorise
        rows[..., :-step] -= rows[..., step:] * self.subtracted[:-step].float()
        if self.evens:  # or a flash of the whole screen would drown every sprite, in batch norm
            size = rows.square().mean(1).view(batch, width, depth).mean(1).sqrt()
            gain = (_EVEN_CHANGE / (size + 1)).repeat(1, width).where(self.subtracted, 1)
            rows *= gain[:, None]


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
