"""What Eq. 4 is compared with: three other bonuses, and a search that seeks a bonus for longer.

The default agent uses none of this.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from cdwm.devices.arrays import Array
from cdwm.model.bonus.base import Bonus, Transitions
from cdwm.search import MCTS, Plan, Root, Step


class ConstantBonus(Bonus):
    """A control: always 0.5, which is about the mean of Eq. 4, whatever the action."""

    def forward(self, state: Tensor, effect: Tensor) -> Tensor:
        return state.new_full(state.shape[:1], 0.5)


class CuriosityBonus(Bonus):
    """The usual alternative (Pathak et al., 2017): reward what the model predicts badly.

    An imagined step has no real outcome to be compared with. So the size of the error is itself
    predicted, by one ridge regression on the state per action, and then squashed as in Eq. 4.
    """

    weights: Tensor

    def __init__(self, latent_size: int, num_actions: int, ridge: float = 10.0) -> None:
        super().__init__()
        self.ridge = ridge
        self.register_buffer("weights", torch.zeros(num_actions, latent_size + 1))

    def of_action(self, state: Tensor, action: Tensor, effect: Tensor) -> Tensor:
        return (pad(state, (0, 1), value=1.0) * self.weights[action]).sum(-1).sigmoid()

    @torch.no_grad()
    def observe(self, state: Tensor, action: Tensor, effect: Tensor, error: Tensor) -> None:
        size = torch.linalg.vector_norm(error, dim=-1).double()
        surprise = (size - size.mean()) / (size.std(correction=0) + 1e-6)
        features = pad(state, (0, 1), value=1.0).double()
        prior = self.ridge * torch.eye(features.shape[1], device=state.device)
        for index, weights in enumerate(self.weights):
            x, y = features[action == index], surprise[action == index]
            weights.copy_(torch.linalg.solve(x.T @ x + prior, x.T @ y))


class NoveltyBonus(Bonus):
    """`1 / sqrt(1 + n)`, where `n` stored steps had this outcome, `s + f_agent(s, a)`.

    With `times`, that other bonus is scaled by it, and so fades as an outcome is repeated.
    Latents never repeat exactly, so a step at distance `d` counts as `exp(-d^2 / (width * v))`,
    where `v` is the outcomes' total variance. They also move, so each pool is counted afresh.
    """

    outcomes: Tensor
    counts: Tensor
    radius: Tensor

    def __init__(
        self, latent_size: int, times: Bonus | None = None, width: float = 0.1, kept: int = 1024
    ) -> None:
        super().__init__()
        self.times, self.width = times, width
        self.register_buffer("outcomes", torch.zeros(kept, latent_size))
        self.register_buffer("counts", torch.zeros(kept))  # of the steps that each stands for
        self.register_buffer("radius", torch.ones(()))

    def of_action(self, state: Tensor, action: Tensor, effect: Tensor) -> Tensor:
        distance = torch.cdist((state + effect).float(), self.outcomes).div_(self.radius)
        nearness = distance.clamp_(max=6).square_().neg_().exp_()  # subnormal numbers are slow
        novelty = (1 + nearness @ self.counts).rsqrt().float()
        return novelty * (1 if self.times is None else self.times.of_action(state, action, effect))

    @torch.no_grad()
    def observe_transitions(self, steps: Transitions) -> None:
        outcomes = (steps.state + steps.effect)[: len(self.outcomes)]
        self.outcomes[: len(outcomes)] = outcomes
        self.counts.zero_()[: len(outcomes)] = steps.stands_for * len(steps.state) / len(outcomes)
        self.radius.copy_((self.width * outcomes.var(0, correction=0).sum() + 1e-6).sqrt())
        if self.times is not None:
            self.times.observe_transitions(steps)


class BonusPlan(Plan):
    bonus_value: Array  # [batch], the discounted bonus of following `policy`, before its weight


def search_with_bonus(
    search: MCTS,
    root: Root,
    imagine: Callable[[Tensor, Tensor], Step],
    bonus_value: Callable[[Tensor], Tensor],
    weight: float,
    rng: np.random.Generator,
) -> BonusPlan:
    """Search with the bonus inside the returns, where Algorithm 2 adds it only at a new leaf.

    `imagine` gives the bonus before its weight, and `bonus_value` its return from a state.
    The trees are given `reward + weight * bonus` and `value + weight * bonus value`. The bonus's
    part of each simulation's return is summed on the side, and taken out of the plan's values.
    """
    batch, actions = root.logits.shape
    returns = root.value.new_zeros(batch * actions)  # of the bonus, through each edge of a root

    def step(state: Tensor, action: Tensor) -> Step:
        # A state carries four numbers about the path to it, which began with a root's `edge`.
        edge, is_root, earned, discount = state[:, -4:].unbind(1)
        found = imagine(state[:, :-4], action)
        future, zero = bonus_value(found.state), torch.zeros_like(edge)
        edge, earned = edge + is_root * action, earned + discount * found.bonus
        discount = discount * found.discount
        returns.index_add_(0, edge.long(), earned + discount * future)
        state = torch.column_stack([found.state, edge, zero, earned, discount])
        value, reward = found.value + weight * future, found.reward + weight * found.bonus
        return Step(state, found.logits, value, reward, found.discount, zero)

    path = root.value.new_tensor([[b * actions, 1, 0, 1] for b in range(batch)])
    value = root.value + weight * bonus_value(root.state)
    plan = search(Root(torch.column_stack([root.state, path]), root.logits, value), step, rng)
    total = returns.view(batch, actions).double().numpy(force=True)
    unvisited = total.sum(1, keepdims=True) / search.simulations
    q = np.where(plan.visits, total / plan.visits.clip(1), unvisited)
    own = (plan.policy * q).sum(1)
    result = BonusPlan(*plan._replace(value=plan.value - weight * own, q=plan.q - weight * q))
    result.bonus_value = own
    return result
