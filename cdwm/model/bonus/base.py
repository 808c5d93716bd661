"""What the agent needs of a bonus, and what a bonus may learn from."""

from dataclasses import dataclass

from torch import Tensor

from cdwm.model.parts import Part


@dataclass(frozen=True)
class Transitions:
    """Real steps from the replay buffer. Each field is `[steps]` or `[steps, ...]`."""

    state: Tensor
    action: Tensor
    reward: Tensor
    terminal: Tensor  # true where the episode ended, or a life was lost
    next_state: Tensor
    effect: Tensor  # f_agent(state, action)
    error: Tensor  # the next state minus the predicted one
    _observations: Tensor  # a whole pool's, so that pictures are copied only if asked for
    _rows: Tensor
    stands_for: float = 1.0  # in a pool, how many of the stored steps each of these represents

    @property
    def observation(self) -> Tensor:
        return self._observations[self._rows]

    @property
    def next_observation(self) -> Tensor:
        return self._observations[self._rows + 1]


class Bonus(Part):
    """An intrinsic reward for search. Subclass it and write `forward` to use your own."""

    def forward(self, state: Tensor, effect: Tensor) -> Tensor:
        """States and their `f_agent`, both `[batch, latent]`, to a reward `[batch]`."""
        raise NotImplementedError

    def update(self, state: Tensor, effect: Tensor) -> None:
        """Learn from real transitions. Search and evaluation never call this."""

    def of_action(self, state: Tensor, action: Tensor, effect: Tensor) -> Tensor:
        """What search asks for. Write this instead of `forward` if you need the action too."""
        return self(state, effect)

    def observe(self, state: Tensor, action: Tensor, effect: Tensor, error: Tensor) -> None:
        """As `update`, with the action and the model's error `s' - predicted s'` too."""
        self.update(state, effect)

    def observe_transitions(self, steps: Transitions) -> None:
        """As `observe`, with the observations, rewards and endings too."""
        self.observe(steps.state, steps.action, steps.effect, steps.error)

    def learner_loss(self, steps: Transitions) -> Tensor:
        """Write this to have the learner train the bonus's weights on a batch at each update."""
        raise NotImplementedError
