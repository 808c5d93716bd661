"""Small worlds with known answers. Importing this package registers them with Gymnasium."""

import gymnasium as gym

from toy_envs.tasks import Catch, DelayedReward

__all__ = ["Catch", "DelayedReward"]

gym.register("DelayedReward-v0", "toy_envs:DelayedReward")
gym.register("Catch-v0", "toy_envs:Catch")
