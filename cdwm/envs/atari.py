"""Atari games under the Atari100k protocol, straight on the emulator."""

import copy
import re
from typing import Any

import ale_py
import gymnasium as gym
import numpy as np
from ale_py import roms

from cdwm.devices.arrays import Array
from cdwm.errors import did_you_mean

ATARI100K = (
    "Alien", "Amidar", "Assault", "Asterix", "BankHeist", "BattleZone", "Boxing", "Breakout",
    "ChopperCommand", "CrazyClimber", "DemonAttack", "Freeway", "Frostbite", "Gopher", "Hero",
    "Jamesbond", "Kangaroo", "Krull", "KungFuMaster", "MsPacman", "Pong", "PrivateEye", "Qbert",
    "RoadRunner", "Seaquest", "UpNDown",
)  # fmt: skip
FRAMES_PER_STEP = 4
MAX_NOOP_FRAMES = 30
# Evaluation is BBF's (Schwarzer et al., 2023): starts a few frames apart often give one same game.
EVALUATION_STARTS, EVALUATION_EPSILON = 30, 0.001
MAX_TRAINING_STEPS, MAX_EVALUATION_STEPS = 3_000, 27_000

# The emulator aborts the process on these, which have no single-player mode.
_TWO_PLAYER_ROMS = {"combat", "joust", "maze_craze", "warlords"}
ROMS = {
    rom.title().replace("_", ""): rom
    for rom in roms.get_all_rom_ids()
    if rom not in _TWO_PLAYER_ROMS
}
_BY_BARE_NAME = {game.lower(): game for game in ROMS}


def bare_name(name: str) -> str:
    """Drop what Gymnasium ids add to a game's name, then punctuation and case."""
    name = re.sub(r"^(ale_py:)?(ale/)?|(noframeskip|deterministic)?-v\d+$", "", name.lower())
    return re.sub(r"[^a-z0-9]", "", name)


def find_game(name: str) -> str | None:
    """The standard name for any usual spelling of a game, or None if it is no game."""
    return _BY_BARE_NAME.get(bare_name(name))


def misspelt_game(name: str, cutoff: float) -> str:
    """A sentence that offers the game that `name` is a slip for, or "".

    A name with a further word in it, such as `MinAtar/Breakout`, is another benchmark's game.
    """
    bare = bare_name(name)
    if "/" in name.lower().removeprefix("ale/"):
        return ""
    return did_you_mean(bare, (game for game in ROMS if len(bare) <= len(game) + 2), cutoff)


class Atari(gym.Env[Array, int]):
    """Full-size screens, the minimal action set, and whole games.

    A game starts after 1 to `max_noop_frames` no-op frames. With `noop_steps` it starts as in
    evaluation, after 0 to 29 whole steps, so the agent acts on the same one of every four frames.
    With `sticky_actions`, each frame repeats the last frame's action with that probability.

    Rewards are the game's own. `info` adds what the learner sees instead: `learning_reward`
    (the sign), and in training `life_lost`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15, "noop_action": 0}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        *,
        training: bool = False,
        greyscale: bool = True,
        max_noop_frames: int = MAX_NOOP_FRAMES,
        noop_steps: bool = False,
        sticky_actions: float = 0.0,
    ) -> None:
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        self.ale = ale_py.ALEInterface()
        self.ale.setFloat("repeat_action_probability", 0.0)
        self.ale.setInt("random_seed", 0)
        self.ale.loadROM(str(roms.get_rom_path(ROMS[game])))
        self._switched_on = self.ale.cloneState(include_rng=True)
        self.game, self.training, self.max_noop_frames = game, training, max_noop_frames
        self.max_steps = MAX_TRAINING_STEPS if training else MAX_EVALUATION_STEPS
        self.render_mode, self.noop_steps = "rgb_array", noop_steps
        self._actions = self.ale.getMinimalActionSet()
        self._read_screen: Any = self.ale.getScreenGrayscale if greyscale else self.ale.getScreenRGB
        # The emulator's own sticky actions would repeat in every episode, and not follow a copy.
        self.sticky_actions, self._steps, self._last_action = sticky_actions, 0, 0
        self.action_space = gym.spaces.Discrete(len(self._actions))  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 255, self._read_screen().shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.ale.restoreState(self._switched_on)  # a reset alone keeps traces of the last game
        self.ale.reset_game()
        self._steps = self._last_action = 0
        if self.max_noop_frames:  # the emulator is deterministic, so this varies the games
            if self.noop_steps:
                drawn = FRAMES_PER_STEP * self.np_random.integers(EVALUATION_STARTS)
            else:
                drawn = self.np_random.integers(1, self.max_noop_frames + 1)
            for _ in range((options or {}).get("noop_frames", drawn)):
                self.ale.act(ale_py.Action.NOOP)
        return self._read_screen(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        lives, reward = self.ale.lives(), 0.0
        for _ in range(FRAMES_PER_STEP - 1):
            reward += self._frame(action)
        screen = self._read_screen()
        reward += self._frame(action)
        np.maximum(screen, self._read_screen(), out=screen)  # some sprites show every other frame
        self._steps += 1
        info = {"learning_reward": np.sign(reward)}
        if self.training:
            info["life_lost"] = 0 < self.ale.lives() < lives
        terminated = self.ale.game_over(with_truncation=False)
        return screen, reward, terminated, self._steps >= self.max_steps, info

    def _frame(self, action: int) -> float:
        if not (self.sticky_actions and self.np_random.random() < self.sticky_actions):
            self._last_action = action
        return self.ale.act(self._actions[self._last_action])

    def take_state(self, other: "Atari") -> None:
        """Go on from where `other` is now. The screen is stale until the next step."""
        self.ale.restoreState(other.ale.cloneState(include_rng=True))
        self._steps, self._last_action = other._steps, other._last_action
        self.np_random = copy.deepcopy(other.np_random)

    def render(self) -> Any:
        return self.ale.getScreenRGB()


def evaluation_starts(env: gym.Env[Any, Any], episodes: int, rng: np.random.Generator) -> list[Any]:
    """`reset`'s options for each episode: 0 to 29 no-op steps, each used once before any twice."""
    if not (isinstance(game := env.unwrapped, Atari) and game.max_noop_frames):
        return [None] * episodes
    starts = np.resize(rng.permutation(EVALUATION_STARTS), episodes)
    return [{"noop_frames": steps * FRAMES_PER_STEP} for steps in starts.tolist()]
