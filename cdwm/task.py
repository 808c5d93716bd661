"""The description of an environment that the agent and the replay buffer are built for."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Task:
    """All that an agent needs to know of an environment."""

    observation_shape: tuple[int, ...]  # (height, width, frames * colours), or (frames * features,)
    num_actions: int
    noop: int | None = None
    frames: int = 1
    # The features of unusual size that the encoder standardises: (index, mean, scale).
    rescaled: tuple[tuple[int, float, float], ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        rows = tuple((int(i), float(mean), float(spread)) for i, mean, spread in self.rescaled)
        if not all(0 <= i < self.observation_shape[0] and spread > 0 for i, _, spread in rows):
            raise ValueError("rescaled must list features' indices, means and scales")
        object.__setattr__(self, "rescaled", rows)  # JSON gives lists

    @property
    def has_images(self) -> bool:
        return len(self.observation_shape) == 3
