"""Eq. 4: the agency bonus, and the constant that it has to beat."""

import torch
from torch import Tensor, nn


class Bonus(nn.Module):
    """An intrinsic reward for search. Subclass it and write `forward` to use your own."""

    def forward(self, state: Tensor, effect: Tensor) -> Tensor:
        """States and their `f_agent`, both `[batch, latent]`, to a reward `[batch]`."""
        raise NotImplementedError

    def update(self, state: Tensor, effect: Tensor) -> None:
        """Learn from real transitions. Search and evaluation never call this."""


class ConstantBonus(Bonus):
    """The control: Eq. 4 averages about 0.5, so this has its scale and none of its content."""

    def forward(self, state: Tensor, effect: Tensor) -> Tensor:
        return state.new_full(state.shape[:1], 0.5)


class AgencyBonus(Bonus):
    """`sigmoid((|f_agent(s, a)| - mu(s)) / (sigma(s) + delta))`, Eq. 4.

    The paper takes `mu` and `sigma` over "similar states" and leaves those undefined. Here,
    states are similar when they lie on the same side of `hash_bits` random planes through the
    mean state. Each bucket also counts `prior_count` samples of the global moments, so an
    empty bucket falls back on them. Each `update` first scales old counts by `memory`,
    because the latent space moves as it is learned.
    """

    planes: Tensor
    place_values: Tensor
    centre: Tensor
    sums: Tensor
    mu: Tensor
    sigma: Tensor

    def __init__(
        self,
        latent_size: int,
        hash_bits: int = 6,
        *,
        memory: float = 0.5,
        prior_count: float = 10.0,
        delta: float = 1e-6,
    ) -> None:
        super().__init__()
        self.memory, self.prior_count, self.delta = memory, prior_count, delta
        self.register_buffer("planes", torch.randn(latent_size, hash_bits))
        self.register_buffer("place_values", 2 ** torch.arange(hash_bits), persistent=False)
        self.register_buffer("centre", torch.zeros(latent_size))
        self.register_buffer("sums", torch.zeros(2**hash_bits, 3))  # of 1, |f| and |f|^2
        self.register_buffer("mu", torch.zeros(2**hash_bits))
        self.register_buffer("sigma", torch.ones(2**hash_bits))

    def _bucket(self, state: Tensor) -> Tensor:
        return (((state - self.centre) @ self.planes > 0) * self.place_values).sum(-1)

    def forward(self, state: Tensor, effect: Tensor) -> Tensor:
        bucket = self._bucket(state)
        size = torch.linalg.vector_norm(effect.float(), dim=-1)
        return torch.sigmoid((size - self.mu[bucket]) / (self.sigma[bucket] + self.delta))

    @torch.no_grad()
    def update(self, state: Tensor, effect: Tensor) -> None:
        self.sums *= self.memory
        self.centre.lerp_(state.mean(0), len(state) / (len(state) + self.sums[:, 0].sum()))
        size = torch.linalg.vector_norm(effect, dim=-1)
        powers = torch.stack([torch.ones_like(size), size, size.square()], dim=-1)
        self.sums.index_add_(0, self._bucket(state), powers)

        overall = self.sums.sum(0)
        count, total, squares = (self.sums + self.prior_count * overall / overall[0]).unbind(-1)
        self.mu.copy_(total / count)
        self.sigma.copy_((squares / count - self.mu.square()).clamp(min=0).sqrt())
