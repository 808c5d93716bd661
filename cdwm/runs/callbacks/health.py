"""Warnings that a run is going wrong, given while there is still time to stop it."""

import warnings

from cdwm.learning.loop import Loop
from cdwm.learning.reward_scale import SMALLEST_REWARD
from cdwm.runs.diagnostics import Signs, has_collapsed

_SETTLING = 10  # time constants of the weights' average, until its batch norm fits the observations


class Health:
    """Gives each warning once in a run."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def check(self, loop: Loop, signs: Signs) -> None:
        config, pool = loop.agent.config, loop.pool
        if pool is None:
            return
        # A new encoder's latents hardly vary, and a pool shows an old, slow average of its weights.
        has_begun = loop.updates > config.reanalyse_every + _SETTLING / config.target_rate
        if has_begun and has_collapsed(pool, signs):
            self._warn_once(
                "The latent has collapsed",
                f"at step {loop.steps} its effective rank is {signs.latent_rank:.1f} and its "
                f"variance {signs.latent_variance:.2g}, so the encoder gives nearly the same state "
                "for every observation. Raise spread_weight, and keep latent_loss relative.",
            )
        if config.reward_scale is not None:  # the user's own choice
            suitable = loop.collector.reward_sizes.suitable_scale
            largest = config.reward_scale * loop.collector.reward_sizes.largest_reward
            value = max(largest, float(pool.value.abs().max()))
            clipped = config.value_bins > 1 and value > config.value_limit
            if clipped or 0 < largest < SMALLEST_REWARD:
                self._warn_once(
                    "Values are being clipped" if clipped else "The rewards may be too small",
                    f"reward_scale is {config.reward_scale:g}, where {suitable:g} would suit them. "
                    "In a new run, leave it unset.",
                )

    def _warn_once(self, finding: str, details: str) -> None:
        if finding not in self._warned:
            self._warned.add(finding)
            warnings.warn(f"{finding}: {details}", RuntimeWarning, stacklevel=2)
