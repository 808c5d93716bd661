"""The agent: a world model, a bonus, and the search that plans with both."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from cdwm.config import PARTS, Config
from cdwm.devices.arrays import Array, to_device
from cdwm.devices.graphs import Graphs
from cdwm.devices.setup import seeded
from cdwm.errors import InputError
from cdwm.model.bonus import AgencyBonus, Bonus, ConstantBonus, CuriosityBonus, NoveltyBonus
from cdwm.model.bonus.comparisons import search_with_bonus
from cdwm.model.dynamics import Dynamics
from cdwm.model.parts import Encoder, Loss, build_own, checked_output
from cdwm.model.trust import Trust
from cdwm.model.world_model import WorldModel
from cdwm.search import MCTS, Plan, Root, Step
from cdwm.search.interface import GUMBEL_C_SCALE, GUMBEL_C_VISIT, MIN_PRIOR
from cdwm.search.masks import masked_root, obeying, restrict
from cdwm.task import Task


class Agent(nn.Module):
    """Chooses actions by Algorithm 2. Each part can be your own class or object."""

    q_floor: Tensor | None  # takes the place of `min_value_range`, with `floor_share`

    def __init__(
        self,
        task: Task,
        config: Config | None = None,
        *,
        dynamics: Dynamics | type[Dynamics] | None = None,
        bonus: Bonus | type[Bonus] | None = None,
        encoder: Encoder | type[Encoder] | None = None,
        loss: Loss | type[Loss] | None = None,
    ) -> None:
        super().__init__()
        self.task = task
        self.config = config = config or Config()
        with seeded(torch.device("cpu"), config.seed):
            self.model = WorldModel(task, config, dynamics, encoder, loss)
            own = build_own(bonus, Bonus, task, config)
            self.bonus: Bonus | None = _build_bonus(task, config) if own is None else own
            # The prior then explores, and Eq. 4 is only measured: see `learning/agency_prior.py`.
            self.uses_prior = own is None and config.bonus_is_prior
            self.trust = Trust(config.latent_size, config.distrust) if config.distrust else None
        follows = config.floor_share and task.has_images
        self.register_buffer("q_floor", torch.tensor(config.min_value_range) if follows else None)
        self.rng = np.random.default_rng([config.seed, 1])
        self._graphs: Graphs | None = None
        self.eval()  # batch norm must use its running statistics; the learner trains a copy

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def parts(self) -> dict[str, nn.Module | None]:
        """What can be swapped, by the name of its setting."""
        return {name: getattr(self if name == "bonus" else self.model, name) for name in PARTS}

    @property
    def uses_graphs(self) -> bool:
        """A user's own part may run Python that a CUDA graph would silently leave out."""
        all_ours = all(
            type(part).__module__.startswith(("cdwm.", "torch.")) for part in self.modules()
        )
        return self.config.cuda_graphs and self.device.type == "cuda" and all_ours

    @contextlib.contextmanager
    def searching_in_graphs(self) -> Iterator[None]:
        """In this block, a GPU replays searches as CUDA graphs. Change weights only in place."""
        before, self._graphs = self._graphs, Graphs() if self.uses_graphs else None
        try:
            yield
        finally:
            self._graphs = before

    @torch.no_grad()
    def encode(self, observations: ArrayLike | Tensor) -> Tensor:
        """Observations `[batch, ...]` to latent states `[batch, latent]`."""
        observations = _as_tensor(observations, "observations")
        if tuple(observations.shape[1:]) != self.task.observation_shape:
            raise InputError(
                f"Expected a batch of observations of shape {self.task.observation_shape}, not "
                f"an array of shape {tuple(observations.shape)}. For one, pass observation[None]."
            )
        if observations.dtype in (torch.float64, torch.int64):  # as lists give them
            is_picture = self.task.has_images and not observations.is_floating_point()
            if is_picture and ((observations < 0) | (observations > 255)).any():
                raise InputError(
                    "A picture's values must be from 0 to 255, as make_env gives them."
                )
            observations = observations.to(torch.uint8 if is_picture else torch.float32)
        encoder, shape = self.model.encoder, (len(observations), self.config.latent_size)
        return checked_output(encoder, encoder(to_device(observations, self.device)), shape)

    def as_actions(self, actions: ArrayLike | Tensor) -> Tensor:
        """A user's actions, of any shape, as the model takes them."""
        actions, count = _as_tensor(actions, "actions"), self.task.num_actions
        if not torch.isin(actions.double().cpu(), torch.arange(count)).all():
            raise InputError(f"Actions must be whole numbers from 0 to {count - 1}.")
        return actions.to(self.device, torch.int64)

    @torch.no_grad()
    def rollout(self, observations: ArrayLike | Tensor, actions: ArrayLike | Tensor) -> Step:
        """Imagine `do(a1), do(a2), ...` from observations `[batch, ...]`.

        `actions` is `[batch, steps]`, and so is each field of the result. Both arguments may be
        arrays, lists or tensors.
        """
        state, actions, steps = self.encode(observations), self.as_actions(actions), []
        if actions.ndim != 2 or len(actions) != len(state) or not actions.numel():
            found = tuple(actions.shape)
            raise InputError(f"actions must have shape ({len(state)}, steps), not {found}.")
        for action in actions.T:
            steps.append(self.imagine(state, action))
            state = steps[-1].state
        return Step(*(torch.stack(part, 1) for part in zip(*steps, strict=True)))

    @torch.no_grad()
    def imagine(
        self, state: Tensor, action: ArrayLike | Tensor, weight: float | None = None
    ) -> Step:
        """One step of `do(action)` in the model (Algorithm 2, lines 7 to 13).

        `weight` is the bonus's, in place of `bonus_weight`.
        """
        if not isinstance(action, Tensor):  # search passes tensors, and must not wait for a check
            action = self.as_actions(action).reshape(-1)
        weight = self.config.bonus_weight if weight is None else weight
        if self.bonus is None or (self.uses_prior and not weight):
            next_state, bonus = self.model.dynamics(state, action), state.new_zeros(len(state))
        else:
            drift, effect = self.model.dynamics.split(state, action)
            next_state = state + drift + effect
            bonus = weight * self._bonus(state, action, effect)
        reward, goes_on = self.model.outcome(next_state)
        logits, value = self.model.predict(next_state)
        return Step(next_state, logits, value, reward, self.config.discount * goes_on, bonus)

    @torch.no_grad()
    def search_step(self, state: Tensor, action: Tensor, weight: float | None = None) -> Step:
        """`imagine`, as search counts it: deeper steps weigh `trust`, and the value head the rest.

        That is a lambda-return in the tree, with a lambda for each state.
        """
        step = self.imagine(state, action, 0 if self.uses_prior else weight)
        if self.trust is None:
            return step
        planned = step.discount * self.trust(step.state)
        rest, bonus = step.discount - planned, step.bonus
        if self.config.bonus_in_returns and weight:
            bonus = bonus + rest * weight * self.model.bonus_value(step.state)
        return step._replace(reward=step.reward + rest * step.value, discount=planned, bonus=bonus)

    @torch.no_grad()
    def bonus_of(self, state: Tensor, action: Tensor) -> Tensor:
        """Eq. 4 before its weight, `[batch]`. NaN for an agent that has no bonus."""
        if self.bonus is None:
            return state.new_full(action.shape, torch.nan)
        return self._bonus(state, action, self.model.dynamics.split(state, action)[1])

    def _bonus(self, state: Tensor, action: Tensor, effect: Tensor) -> Tensor:
        assert self.bonus is not None
        return checked_output(self.bonus, self.bonus.of_action(state, action, effect), action.shape)

    @torch.no_grad()
    def plan(
        self,
        state: Tensor,
        *,
        explore: bool = False,
        simulations: int | None = None,
        rng: np.random.Generator | None = None,
        action_mask: Array | None = None,
    ) -> Plan:
        """Search from latent states `[batch, latent]`. `action_mask` is as in `act`."""
        root, rng = Root(state, *self.model.predict(state)), rng or self.rng
        if action_mask is None:
            return self._search(root, explore, simulations, rng)
        mask = np.asarray(action_mask) != 0
        if mask.shape != root.logits.shape or not mask.any(1).all():
            shape = tuple(root.logits.shape)
            raise InputError(
                f"action_mask must have shape {shape}, and allow an action in each row."
            )
        plan = self._search(masked_root(root, mask), explore, simulations, rng)
        restrict(plan, mask)
        return plan

    def _search(
        self, root: Root, explore: bool, simulations: int | None, rng: np.random.Generator
    ) -> Plan:
        config = self.config
        search = MCTS(
            config.simulations if simulations is None else simulations,
            config.search,
            config.considered_actions,
            config.min_value_range if self.q_floor is None else self.q_floor,
            together=True,
        )
        if not config.bonus_in_returns:
            return search(root, self.search_step, rng, explore, self._graphs)
        if not explore:  # play for the score alone
            return search(root, functools.partial(self.search_step, weight=0), rng, explore)
        step = functools.partial(self.search_step, weight=1)
        return search_with_bonus(
            search, root, step, self.model.bonus_value, config.bonus_weight, rng
        )

    def suit_the_floor(self, q: Array) -> None:
        """Set search's floor on the range of Q from the `q` `[states, actions]` of replayed states.

        Values differ a hundredfold between games. A fixed floor would hide every difference between
        actions in one game, and in another stretch mere noise into a firm preference.
        """
        if self.q_floor is not None:
            usual = self.config.floor_share * np.ptp(q, axis=1).mean()
            self.q_floor.fill_(max(usual, self.config.min_value_range / 10))

    def act(
        self,
        observations: Array,
        *,
        explore: bool = False,
        rng: np.random.Generator | None = None,
        action_mask: Array | None = None,
        log_weights: Array | None = None,
    ) -> Array:
        """Observations `[batch, ...]` to actions `[batch]`.

        `action_mask` `[batch, actions]` is true, or 1, for the actions that may be taken.
        `log_weights` `[batch, actions]` are the agency prior's, which training passes.
        """
        rng, state = rng or self.rng, self.encode(observations)
        plan = self.plan(state, explore=explore, rng=rng, action_mask=action_mask)
        actions = plan.action
        if log_weights is not None:
            actions = draw_weighted(plan.policy, plan.q, log_weights, self.config, rng)
        if explore:
            at_random = rng.random(len(actions)) < self.config.epsilon
            actions[at_random] = rng.integers(self.task.num_actions, size=at_random.sum())
        if explore and self.config.noop_epsilon and self.task.noop is not None:
            # Every effect is measured from the no-op, which a good policy seldom plays.
            actions[rng.random(len(actions)) < self.config.noop_epsilon] = self.task.noop
        return obeying(actions, action_mask, rng)


def draw_weighted(
    policy: Array, q: Array, log_weights: Array, config: Config, rng: np.random.Generator
) -> Array:
    """Draw from search's policy as if `bonus_weight * log_weights` had been added to its Q.

    All are `[batch, actions]`. Search divides Q by its range, so the weights count in full while
    the actions look alike, and yield once rewards tell them apart.
    """
    q_range = np.maximum(np.ptp(q, axis=1, keepdims=True), config.min_value_range)
    advantage = GUMBEL_C_VISIT * GUMBEL_C_SCALE * config.bonus_weight * log_weights / q_range
    return (np.log(policy + MIN_PRIOR) + advantage + rng.gumbel(size=q.shape)).argmax(1)


def _as_tensor(values: Any, name: str) -> Tensor:
    try:
        return values if isinstance(values, Tensor) else torch.as_tensor(np.asarray(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error


def _build_bonus(task: Task, config: Config) -> Bonus | None:
    if config.bonus == "off":
        return None
    if config.bonus == "constant":
        return ConstantBonus()
    if config.bonus == "novelty":
        return NoveltyBonus(config.latent_size)
    if config.bonus == "curiosity":
        return CuriosityBonus(config.latent_size, task.num_actions)
    agency = AgencyBonus(config.latent_size, config.bonus_hash_bits)
    return NoveltyBonus(config.latent_size, agency) if config.bonus == "agency_novelty" else agency
