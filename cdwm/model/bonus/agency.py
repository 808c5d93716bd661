"""Eq. 4: a bonus for actions whose effect is large."""

import torch
from torch import Tensor

from cdwm.model.bonus.base import Bonus


class AgencyBonus(Bonus):
    """`sigmoid((|f_agent(s, a)| - mu(s)) / (sigma(s) + delta))`, Eq. 4.

    The paper takes `mu` and `sigma` over "similar states" and leaves those undefined. Here,
    states are similar when they lie on the same side of `hash_bits` random planes through the
    mean state. Such a group is a bucket. Its mean and variance are blended with those of all
    states, weighted as `prior_count` samples. Each `update` first scales old counts by `memory`,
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
        # Summed on the host: a GPU adds in any order, so a resumed run would round differently.
        self.sums.copy_(self.sums.cpu().index_add(0, self._bucket(state).cpu(), powers.cpu()))

        overall = self.sums.sum(0)
        count, total, squares = (self.sums + self.prior_count * overall / overall[0]).unbind(-1)
        self.mu.copy_(total / count)
        self.sigma.copy_((squares / count - self.mu.square()).clamp(min=0).sqrt())
