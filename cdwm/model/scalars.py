"""How the value and reward heads represent a number."""

import torch
from torch import Tensor, nn


def _squash(number: Tensor) -> Tensor:
    return number.sign() * ((number.abs() + 1).sqrt() - 1)


def _unsquash(squashed: Tensor) -> Tensor:
    return squashed * (squashed.abs() + 2)


class TwoHot(nn.Module):
    """A number as a distribution over bins that are evenly spaced on a square-root scale.

    Classifying over bins gives gradients of one size, whatever the size of a game's rewards.
    With `unbiased`, a distribution stands for its mean. Otherwise, as in MuZero, the mean is taken
    on the square-root scale, which values an even chance of 10 at 3.7.
    """

    centres: Tensor
    numbers: Tensor

    def __init__(self, bins: int, limit: float, unbiased: bool = True) -> None:
        super().__init__()
        self.edge, self.unbiased = (limit + 1) ** 0.5 - 1, unbiased
        self.register_buffer("centres", torch.linspace(-self.edge, self.edge, bins), False)
        self.register_buffer("numbers", _unsquash(self.centres), False)

    def encode(self, number: Tensor) -> Tensor:
        """`[...]` to probabilities `[..., bins]`, shared between the two nearest bins."""
        squashed = _squash(number).clamp(-self.edge, self.edge)
        spacing = 2 * self.edge / (len(self.centres) - 1)
        if self.unbiased:  # place it between its bins in proportion to the numbers themselves
            below = ((squashed + self.edge) / spacing).floor() * spacing - self.edge
            low, high = _unsquash(below), _unsquash(below + spacing)
            squashed = below + spacing * (_unsquash(squashed) - low) / (high - low)
        return (1 - (squashed[..., None] - self.centres).abs() / spacing).clamp(min=0)

    def decode(self, logits: Tensor) -> Tensor:
        """`[..., bins]` to the number `[...]`."""
        probabilities = logits.softmax(-1, torch.float32)
        if self.unbiased:
            return (probabilities * self.numbers).sum(-1)
        return _unsquash((probabilities * self.centres).sum(-1))

    def loss(self, logits: Tensor, number: Tensor) -> Tensor:
        """Cross-entropy, `[...]`."""
        return -(self.encode(number) * logits.log_softmax(-1, torch.float32)).sum(-1)

    def match(self, logits: Tensor, wanted: Tensor) -> Tensor:
        """The same, when the target is another head's output."""
        return -(wanted.softmax(-1) * logits.log_softmax(-1, torch.float32)).sum(-1)


class Regression(nn.Module):
    """A number as one output under a squared loss, as in Table 4."""

    def decode(self, output: Tensor) -> Tensor:
        return output[..., 0].float()

    def loss(self, output: Tensor, number: Tensor) -> Tensor:
        return (output[..., 0] - number).square()

    def match(self, output: Tensor, wanted: Tensor) -> Tensor:
        return self.loss(output, self.decode(wanted))
