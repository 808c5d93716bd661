"""Small worlds with known answers. Importing this package registers each as `<Name>-v0`."""

import gymnasium as gym

from toy_envs.additive import (
    ActingNoop,
    HiddenConfounder,
    Linear,
    Nonlinear,
    OneState,
    Product,
    RareNoop,
    Tabular,
)
from toy_envs.bonus_traps import MisleadingLever, NoisyScreen, NoisySource
from toy_envs.chance import CalledCoin, Drizzle, TurnedCard
from toy_envs.delayed import DelayedReward
from toy_envs.mode_switch import ModeSwitch
from toy_envs.policies import Policy, fixed
from toy_envs.scm import SCM, Hidden, Transitions
from toy_envs.sprites import Catch, Sprites
from toy_envs.tabular import tabular_split

__all__ = [
    "SCM",
    "ActingNoop",
    "CalledCoin",
    "Catch",
    "DelayedReward",
    "Drizzle",
    "Hidden",
    "HiddenConfounder",
    "Linear",
    "MisleadingLever",
    "ModeSwitch",
    "NoisyScreen",
    "NoisySource",
    "Nonlinear",
    "OneState",
    "Policy",
    "Product",
    "RareNoop",
    "Sprites",
    "Tabular",
    "Transitions",
    "TurnedCard",
    "fixed",
    "tabular_split",
]

for _world in (
    ActingNoop,
    CalledCoin,
    Catch,
    DelayedReward,
    Drizzle,
    HiddenConfounder,
    Linear,
    MisleadingLever,
    ModeSwitch,
    NoisyScreen,
    NoisySource,
    Nonlinear,
    OneState,
    Product,
    RareNoop,
    Sprites,
    Tabular,
    TurnedCard,
):
    gym.register(f"{_world.__name__}-v0", f"toy_envs:{_world.__name__}")
gym.register("LongLever-v0", "toy_envs:MisleadingLever", kwargs={"length": 10})
gym.register("LongerLever-v0", "toy_envs:MisleadingLever", kwargs={"length": 20})
gym.register("LongScreen-v0", "toy_envs:NoisyScreen", kwargs={"width": 14, "height": 7, "sight": 7})
gym.register("RestlessDoorKey-v0", "toy_envs.restless:RestlessDoorKey")  # MiniGrid loads slowly
for _variant in "set", "toggle", "confounded", "observed":
    gym.register(
        f"ModeSwitch{_variant.title()}-v0", "toy_envs:ModeSwitch", kwargs={"variant": _variant}
    )
